package process

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"sync"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
)

// message is any line of the protocol that a program prints.
type message struct {
	Ready   bool `json:"ready"`
	Stop    bool `json:"stop"`
	Resume  bool `json:"resume"`
	Stopped bool `json:"stopped"`
	Resumed bool `json:"resumed"`

	Task     string          `json:"task"`
	OK       *bool           `json:"ok"`
	Text     json.RawMessage `json:"text"`
	Delta    *string         `json:"delta"`
	Reason   string          `json:"reason"`
	Degraded bool            `json:"degraded"`
	Attempts []struct {
		Error string `json:"error"`
		// Usage is as Converse returns it.
		Usage *struct {
			InputTokens, OutputTokens, CacheReadInputTokens, CacheWriteInputTokens int64
		} `json:"usage"`
	} `json:"attempts"`
}

// text is the released text, or the JSON of whatever stands in its place.
func (m *message) text() string {
	var text string
	if json.Unmarshal(m.Text, &text) != nil {
		return string(m.Text)
	}
	return text
}

// lines speaks JSON lines with a program. As a Writer, it takes the program's standard output.
type lines struct {
	app     *App
	partial []byte
	isReady bool

	writing sync.Mutex

	stopped, resumed chan struct{}

	mu       sync.Mutex
	waiting  map[string][]caller
	accounts map[string][]subject.Attempt
}

// caller is a delivery that waits for its answer.
type caller struct {
	emit    func(text string)
	answers chan *message
}

func (a *App) speakLines(command *exec.Cmd) {
	l := &lines{
		app: a, stopped: make(chan struct{}, 1), resumed: make(chan struct{}, 1),
		waiting: map[string][]caller{}, accounts: map[string][]subject.Attempt{},
	}
	command.Stdout = l
	a.Do = l.do
	a.Account = l.account
	a.KnowsIntake = true
}

func (l *lines) send(v any) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return json.NewEncoder(l.app.process.stdin).Encode(v)
}

func (l *lines) do(ctx context.Context, task subject.Task) (string, error) {
	answers := make(chan *message, 1)
	l.mu.Lock()
	l.waiting[task.ID] = append(l.waiting[task.ID], caller{task.Emit, answers})
	l.mu.Unlock()
	// A program that has stopped reading is one that does not answer, which the rules see.
	_ = l.send(task.Fields())

	select {
	case m := <-answers:
		switch {
		case *m.OK:
			return m.text(), nil
		case m.Degraded:
			return "", subject.ErrDegraded
		}
		return "", &subject.Failure{Reason: m.Reason, Message: cmp.Or(m.Reason, "no reason given")}
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (l *lines) command(name string, confirmed chan struct{}) func() {
	return func() {
		if l.send(map[string]bool{name: true}) == nil {
			select {
			case <-confirmed:
			case <-l.app.process.done:
			}
		}
	}
}

func (l *lines) account(task string) []subject.Attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accounts[task]
}

func (l *lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		l.partial = append(l.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(l.partial) > subject.MaxAnswer {
			if !l.read(l.partial) {
				_, _ = l.app.log.Write(l.partial)
			}
			l.partial = l.partial[:0]
		}
	}
	return len(p), nil
}

// read reports whether a line was part of the protocol. Any other is the program's log.
func (l *lines) read(line []byte) bool {
	m := new(message)
	// Output without a newline, such as a progress mark, may stand before the object.
	start := bytes.IndexByte(line, '{')
	if start < 0 || !json.Valid(line[start:]) {
		return false
	}
	if err := json.Unmarshal(line[start:], m); err != nil {
		if m.Task != "" && m.OK != nil {
			l.app.options.Failed(fmt.Errorf("the app's answer for task %s cannot be read: %w", m.Task, err))
		}
		return false
	}

	switch {
	case m.Task != "" && m.OK != nil:
		l.emit(m)
		l.answer(m)
	case m.Task != "" && m.Delta != nil:
		l.emit(m)
	case m.Ready && !l.isReady:
		l.isReady = true
		if m.Stop {
			l.app.Stop = l.command("stop", l.stopped)
		}
		if m.Resume {
			l.app.Resume = l.command("resume", l.resumed)
		}
		l.app.becomeReady()
	case m.Stopped:
		signal(l.stopped)
	case m.Resumed:
		signal(l.resumed)
	default:
		return false
	}
	return true
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *lines) emit(m *message) {
	if m.Delta == nil {
		return
	}
	l.mu.Lock()
	queue := l.waiting[m.Task]
	l.mu.Unlock()
	if len(queue) > 0 {
		queue[0].emit(*m.Delta)
	} else {
		l.app.options.Emitted(m.Task, *m.Delta)
	}
}

func (l *lines) answer(m *message) {
	l.mu.Lock()
	if m.Attempts != nil {
		account := make([]subject.Attempt, len(m.Attempts))
		for i, a := range m.Attempts {
			account[i].Error = a.Error
			if u := a.Usage; u != nil {
				account[i].Usage = &ledger.Usage{
					Input:      u.InputTokens,
					Output:     u.OutputTokens,
					CacheRead:  u.CacheReadInputTokens,
					CacheWrite: u.CacheWriteInputTokens,
				}
			}
		}
		l.accounts[m.Task] = account
	}
	queue := l.waiting[m.Task]
	if len(queue) > 1 {
		l.waiting[m.Task] = queue[1:]
	} else {
		delete(l.waiting, m.Task)
	}
	l.mu.Unlock()

	if len(queue) > 0 {
		queue[0].answers <- m
	} else if *m.OK {
		l.app.options.Unasked(m.Task, m.text())
	}
}
