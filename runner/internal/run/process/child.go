package process

import (
	"crypto/rand"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// child is a running program and all that it starts.
type child struct {
	// Done is closed when the program has ended and its output has been read.
	Done chan struct{}

	command *exec.Cmd
	// tag is in the environment of every descendant.
	tag     string
	release func()
}

// commandOf is a shell command line if words has one element, and otherwise the
// words themselves, with $NAME replaced for the given variables only.
func commandOf(words []string, variables map[string]string) *exec.Cmd {
	if len(words) == 1 {
		return shell(words[0])
	}
	var pairs []string
	for name, value := range variables {
		pairs = append(pairs, "${"+name+"}", value, "$"+name, value)
	}
	replacer := strings.NewReplacer(pairs...)
	args := make([]string, len(words)-1)
	for i, word := range words[1:] {
		args[i] = replacer.Replace(word)
	}
	return exec.Command(words[0], args...)
}

// startChild runs command, whose Env must be set. The caller must Kill the result.
func startChild(command *exec.Cmd) (*child, error) {
	p := &child{Done: make(chan struct{}), command: command, tag: "CUTOFF_RUN_" + rand.Text() + "=1"}
	command.Env = append(command.Env, p.tag)
	// A descendant may keep the output open after the program has ended.
	command.WaitDelay = 200 * time.Millisecond
	if err := p.start(); err != nil {
		return nil, err
	}
	go func() {
		_ = command.Wait() // Status has the result
		close(p.Done)
	}()
	return p, nil
}

// Status says how the program ended. Call it after Done.
func (p *child) Status() string { return p.command.ProcessState.String() }

// Kill ends the program and its descendants, and waits for the program.
func (p *child) Kill() {
	p.release()
	<-p.Done
}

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
