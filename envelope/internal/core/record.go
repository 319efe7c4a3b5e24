package core

import (
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// record logs something that has already happened. A ledger failure cannot
// undo it, and takes effect at the next dispatch or release.
func (t *Task) record(event ledger.Event) {
	t.state.mu.Lock()
	defer t.state.mu.Unlock()
	t.state.history.Apply(&event)
	_ = t.write(&event)
}

// commit logs something that may happen only if it is on record.
func (t *Task) commit(event ledger.Event) error {
	t.state.mu.Lock()
	defer t.state.mu.Unlock()
	if err := t.write(&event); err != nil {
		return err
	}
	t.state.history.Apply(&event)
	return nil
}

func (t *Task) write(event *ledger.Event) error {
	if t.engine.options.Ledger == nil {
		return nil
	}
	if event.Time.IsZero() {
		event.Time = time.Now()
	}
	event.Task = t.state.id
	event.Elapsed = event.Time.Sub(t.state.intake)
	return t.engine.append(event)
}

// event is one about the attempt.
func (a *Attempt) event(kind ledger.Kind, reason ledger.Reason) ledger.Event {
	return ledger.Event{Kind: kind, Call: a.Call.Number, Attempt: a.grant.Attempt, Reason: reason}
}
