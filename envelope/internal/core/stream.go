package core

import (
	"fmt"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Heard takes each frame of a stream, with its text for the caller, if it has any. It waits
// until the task has taken that, so a slow caller slows the stream and nothing piles up.
func (a *Attempt) Heard(text string) {
	if text == "" && a.Call.task.Config.Retry.IdleTimeout.Duration == 0 {
		return
	}
	select {
	case a.pieces <- text:
	case <-a.unheeded:
	}
}

// relay passes a stream's text on until the wait for it ends, and reports whether silence ended it.
func (a *Attempt) relay(timeout <-chan time.Time, transport Transport) (silent bool) {
	returned := false
	defer func() {
		close(a.unheeded)
		if !returned {
			// Emit has panicked, as a handler does to break its connection. The panic goes on.
			a.Call.task.End(ledger.ReasonCanceled, errEmitPanicked)
			a.abandon(ledger.ReasonCanceled, transport)
			_, _ = a.Call.task.Answer()
		}
	}()
	silent = a.passOn(timeout)
	returned = true
	return silent
}

func (a *Attempt) passOn(timeout <-chan time.Time) (silent bool) {
	t := a.Call.task
	watch := newIdleWatch(t.Config.Retry.IdleTimeout.Duration)
	defer watch.stop()
	for {
		var text string
		heard := false
		select {
		case text = <-a.pieces:
			heard = true
		case <-a.done:
		case <-timeout:
		case <-watch.alarm:
		case <-t.ctx.Done():
		}

		// The clock decides here too.
		now := time.Now()
		switch {
		case t.interruptedAt(now) || !now.Before(a.until):
			return false
		case watch.over(now):
			return true
		case !heard || !a.emit(text):
			return false
		}
		watch.restart()
	}
}

func (a *Attempt) emit(text string) bool {
	t := a.Call.task
	if text == "" || !a.Call.Final() {
		return true
	}
	if !t.emitted {
		if err := t.commit(a.event(ledger.Emit, "")); err != nil {
			t.End(ledger.ReasonError, err)
		}
		t.emitted = true
		// The ledger may have been slow.
		if t.Interrupted() {
			return false
		}
	}
	if err := a.Call.Emit(t.ctx, text); err != nil && !t.Interrupted() {
		t.End(ledger.ReasonCanceled, fmt.Errorf("the caller took no more text: %w", err))
	}
	return t.ending == nil
}

// idleWatch times a stream's silences. With no limit, it never ends one.
type idleWatch struct {
	limit time.Duration
	until time.Time
	timer *time.Timer
	alarm <-chan time.Time
}

func newIdleWatch(limit time.Duration) idleWatch {
	w := idleWatch{limit: limit}
	if limit > 0 {
		w.until = time.Now().Add(limit)
		w.timer = time.NewTimer(limit)
		w.alarm = w.timer.C
	}
	return w
}

func (w *idleWatch) over(now time.Time) bool { return w.limit > 0 && !now.Before(w.until) }

func (w *idleWatch) restart() {
	if w.limit > 0 {
		w.until = time.Now().Add(w.limit)
		w.timer.Reset(w.limit)
	}
}

func (w *idleWatch) stop() {
	if w.limit > 0 {
		w.timer.Stop()
	}
}
