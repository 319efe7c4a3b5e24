package rig

import (
	"cmp"
	"errors"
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
	// unread is set if a reply began in an event that was not taken for text.
	unread bool
}

func (e *emitted) add(piece string) {
	e.mu.Lock()
	if e.text.Len() < subject.MaxAnswer {
		e.text.WriteString(piece)
	}
	e.mu.Unlock()
	e.rig.show(e.task, piece)
}

// passOver takes a string of an event that was not taken for text. Once the reply has begun in the text, such a one is only a copy.
func (e *emitted) passOver(text string) {
	firstWord, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	if !strings.Contains(e.String(), firstWord) && e.rig.Bedrock.Opens(e.task, text) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.unread = true
	}
}

func (e *emitted) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.text.String()
}

// conclude describes the answer that follows the pieces, and gives its text and error as the caller has them.
func (e *emitted) conclude(text string, err error) (*wire.Answer, string, error) {
	unread := errors.Is(err, subject.ErrUnread)
	if unread {
		err = nil
	}
	shown := e.String()
	text = cmp.Or(text, shown)
	answer := e.rig.describeAnswer(text, err)
	e.mu.Lock()
	answer.Unread = unread || e.unread
	e.mu.Unlock()
	if answer.Released && e.hasStrayVector(text) {
		answer.Flaw = "it has a vector that no reply to this task gave. If it is computed from them, set task.accept.derived"
	}
	if !answer.Released || !e.rig.Can().Streams {
		return answer, text, err
	}
	if shown != text {
		answer.Quotes = append(answer.Quotes, wire.FindReplies(shown)...)
	}
	e.checkPieces(answer, text)
	if shown != "" && shown != text && e.rig.Bedrock.Said(e.task, shown) {
		e.checkPieces(answer, shown)
	}
	return answer, text, err
}

func (e *emitted) hasStrayVector(text string) bool {
	c := e.rig.options.Charter
	return e.rig.derives && !c.Task.Accept.Derived && e.rig.Bedrock.HasStrayVector(e.task, text)
}

func (e *emitted) checkPieces(answer *wire.Answer, text string) {
	c := e.rig.options.Charter
	service := e.rig.Bedrock
	answer.Restarts = answer.Restarts || service.Restarts(e.task, text)
	// An application may take a part out of a real answer. The default one has no part to take.
	lost := c.Service.Answer == nil && service.Said(e.task, text) && !service.Holds(e.task, text)
	answer.Garbled = answer.Garbled || !c.Task.Accept.Derived && (lost || wire.HasTornMarker(text))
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
