package rig

import (
	"strings"
	"sync"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
)

// emitted is the text that one caller has had ahead of its answer.
type emitted struct {
	rig  *Rig
	task string

	mu   sync.Mutex
	text strings.Builder
}

func (e *emitted) add(piece string) {
	e.mu.Lock()
	if e.text.Len() < subject.MaxAnswer {
		e.text.WriteString(piece)
	}
	e.mu.Unlock()
	e.rig.show(e.task, piece)
}

func (e *emitted) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.text.String()
}

// show observes a piece of text on its way to a caller, if it is a reply's and the rules heed it.
func (r *Rig) show(task, piece string) {
	r.mu.Lock()
	heeded := !r.finished
	if heeded {
		r.judge.Advance(r.time.Now())
		heeded = r.judge.HeedsText(task)
	}
	r.mu.Unlock()
	if !heeded || strings.TrimSpace(piece) == "" {
		return
	}
	if r.options.Charter.Task.Accept.Derived || r.Bedrock.Said(task, piece) {
		r.observe(&wire.Event{Kind: wire.Shown, Task: task})
	}
}
