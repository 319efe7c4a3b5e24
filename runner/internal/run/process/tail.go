package process

import (
	"strings"
	"sync"
)

// tail is a Writer that keeps the end of what it is given. It is safe for concurrent use.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 16 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	if len(t.data) > 2*keep {
		t.data = append(t.data[:0], t.data[len(t.data)-keep:]...)
	}
	return len(p), nil
}

// String gives the last lines, each cut short if it is long.
func (t *tail) String() string {
	const lineCount, lineLength = 15, 300
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(string(t.data)), "\n")
	lines = lines[max(len(lines)-lineCount, 0):]
	for i, line := range lines {
		lines[i] = strings.ToValidUTF8(strings.TrimRight(line[:min(len(line), lineLength)], "\r"), "")
	}
	return strings.Join(lines, "\n")
}
