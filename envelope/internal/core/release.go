package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Release hands the attempt's answer over, in one order with Stop.
func (a *Attempt) Release() bool {
	t := a.Call.task
	e := t.engine
	e.boundary.RLock()
	defer e.boundary.RUnlock()
	now := time.Now()
	if t.interruptedAt(now) {
		return false
	}
	if err := e.options.Store.Release(t.ctx, a.grant, now); err != nil {
		t.refused(err)
		return false
	}

	// The store may have been slow. It put this release before any Stop, and will
	// tell later deliveries that it was made, so only the cutoff may still drop it.
	event := a.event(ledger.Release, "")
	event.Time = time.Now()
	if !event.Time.Before(t.cutoff) {
		t.End(ledger.ReasonTime, errCutoff)
		return false
	}
	if err := t.commit(event); err != nil {
		t.End(ledger.ReasonError, err)
		return false
	}
	t.released = a
	return !t.withhold()
}

// withhold takes a release back if the cutoff came while the ledger was being written.
func (t *Task) withhold() bool {
	if t.engine.options.Ledger == nil || time.Now().Before(t.cutoff) {
		return false
	}
	t.record(t.released.event(ledger.Withheld, ledger.ReasonTime))
	t.released = nil
	t.End(ledger.ReasonTime, errCutoff)
	return true
}

// Outcome is how a task stood when its caller was answered.
type Outcome struct {
	Disposition ledger.Disposition
	Reason      ledger.Reason
	Attempts    int
}

// Answer records the end of a delivery that has released or ended. The error
// is nil exactly when the caller may be given the result, and otherwise an [*Error].
func (t *Task) Answer() (Outcome, error) {
	if t.released != nil {
		outcome := t.recordAnswer(ledger.Event{Kind: ledger.Answer})
		if !t.withhold() {
			return outcome, nil
		}
	}

	event := ledger.Event{Kind: ledger.Answer, Reason: t.ending.reason, Wait: t.ending.wait}
	if t.stopped.Load() && t.ending.reason != "" {
		// Stop answers every caller that it finds waiting, whatever else was about to.
		event = ledger.Event{Kind: ledger.Answer, Reason: ledger.ReasonStop}
	}
	outcome := t.recordAnswer(event)
	cause := t.ending.cause
	if t.lastErr != nil && !errors.Is(cause, t.lastErr) {
		cause = fmt.Errorf("%w, after: %w", cause, t.lastErr)
	}
	return outcome, &Error{Task: t.state.id, Disposition: outcome.Disposition, Reason: outcome.Reason, Cause: cause}
}

func (t *Task) recordAnswer(event ledger.Event) Outcome {
	s := t.state
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.Apply(&event)
	outcome := Outcome{Attempts: len(s.history.Attempts)}
	outcome.Disposition, outcome.Reason = s.history.Disposition()
	if t.ending != nil && errors.Is(t.ending.cause, ErrAlreadyReleased) {
		outcome.Disposition = ledger.Accepted
		outcome.Reason = ""
	}
	event.Disposition = outcome.Disposition
	_ = t.write(&event) // see record
	return outcome
}
