package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// maxTaskID bounds the only text of the caller's that reaches the ledger.
const maxTaskID = 1024

// Work is what stays the same on every delivery of a task.
type Work struct {
	ID      string
	Intake  time.Time
	Offline bool
}

// Task is one delivery of a piece of work. It belongs to the goroutine that began it.
// A method that reports false has ended it, unless it says otherwise.
type Task struct {
	*Settings
	engine *Engine
	state  *taskState

	// ctx ends at the cutoff, at Stop, or when the caller gives up.
	ctx    context.Context
	cancel context.CancelFunc
	// stopped is never cleared, so nothing begun before a Stop survives a resumption.
	stopped atomic.Bool
	// An attempt must go strictly before gate, and a release before cutoff.
	gate, cutoff time.Time

	first, registered bool
	// left is closed by Leave. It exists only while a check runs.
	left chan struct{}

	// layer is the one that makes the next try of the first call.
	layer ledger.Layer
	// attempts is the number of the latest, and failures how many have failed.
	attempts, failures int
	// lastErr is that of the latest attempt.
	lastErr error

	// emitted is set once text has gone to the caller, after which nothing is tried again.
	emitted  bool
	released *Attempt
	// ending is set, once, by whatever decides that nothing more will be sent.
	ending *ending
}

// taskState is what all deliveries of one task share.
type taskState struct {
	id       string
	intake   time.Time
	offline  bool
	deadline time.Duration
	// turn holds a token while a delivery runs. That delivery owns sends and notBefore.
	turn chan struct{}
	// sends counts attempts by call.
	sends []int
	// notBefore is the end of the longest delay that the service has asked for.
	notBefore time.Time

	// mu orders the task's events, which lingering attempts also write.
	mu      sync.Mutex
	history ledger.Task
}

// Begin takes a task in, or takes it again under its first intake once any running
// delivery of it has left. The caller must Leave the result.
func (e *Engine) Begin(ctx context.Context, settings *Settings, work Work) (*Task, *Error) {
	if work.ID == "" || len(work.ID) > maxTaskID {
		return nil, Invalid(work.ID, fmt.Errorf("the ID must have 1 to %d bytes", maxTaskID))
	}
	if work.Intake.IsZero() {
		return nil, Invalid(work.ID, errors.New("the intake time is not set"))
	}
	t := e.register(ctx, settings, work)
	if !t.awaitTurn(ctx) {
		t.unregister()
		return nil, &Error{
			Task:        work.ID,
			Disposition: ledger.Unresolved,
			Reason:      ledger.ReasonCanceled,
			Cause:       ctx.Err(),
		}
	}
	return t, nil
}

func (e *Engine) register(ctx context.Context, settings *Settings, work Work) *Task {
	now := time.Now()
	config := &settings.Config
	t := &Task{Settings: settings, engine: e}

	e.mu.Lock()
	defer e.mu.Unlock()
	t.state = e.tasks.get(work.ID, now)
	if t.state == nil {
		// Rebasing on now puts the intake on the monotonic clock, and caps a skewed one.
		intake := now.Add(-max(now.Sub(work.Intake), 0))
		t.state = &taskState{
			id:       work.ID,
			intake:   intake,
			offline:  work.Offline,
			deadline: config.deadline(work.Offline),
			turn:     make(chan struct{}, 1),
		}
		e.tasks.put(work.ID, t.state, intake, config.memory(work.Offline))
		t.first = true
		t.state.turn <- struct{}{}
	}
	t.cutoff = t.state.intake.Add(t.state.deadline)
	t.gate = t.cutoff.Add(-config.reserve())
	t.ctx, t.cancel = context.WithDeadline(ctx, t.cutoff)
	t.stopped.Store(e.stopped || e.closed)
	if !e.closed {
		t.registered = true
		e.running[t] = struct{}{}
		e.busy.Add(1)
	}
	return t
}

// awaitTurn need not watch the cutoff or Stop: they end the delivery ahead of it.
func (t *Task) awaitTurn(caller context.Context) bool {
	if t.first {
		t.record(ledger.Event{Kind: ledger.Intake, Time: t.state.intake})
	} else {
		select {
		case t.state.turn <- struct{}{}:
		case <-caller.Done():
			return false
		}
	}
	t.state.sends = extend(t.state.sends, t.Config.Calls)
	t.record(ledger.Event{Kind: ledger.Start, Terms: t.ownTerms()})
	return true
}

// ownTerms are the configuration's, with the task's deadline.
func (t *Task) ownTerms() *ledger.Terms {
	if t.state.deadline == t.terms.Deadline {
		return t.terms
	}
	terms := *t.terms
	terms.Deadline = t.state.deadline
	return &terms
}

// Leave lets the task's next delivery have its turn.
func (t *Task) Leave() {
	<-t.state.turn
	t.unregister()
}

func (t *Task) unregister() {
	t.cancel()
	if t.left != nil {
		close(t.left)
	}
	if !t.registered {
		return
	}
	e := t.engine
	e.mu.Lock()
	delete(e.running, t)
	e.mu.Unlock()
	e.busy.Done()
}

// Context ends at the cutoff, at Stop, or when the caller gives up.
func (t *Task) Context() context.Context { return t.ctx }

// Gate is when it becomes too late to begin an attempt.
func (t *Task) Gate() time.Time { return t.gate }

// Admit reports whether the task may make its first call. unfit, if set, is why the adapter cannot run it.
func (t *Task) Admit(unfit error) bool {
	t.state.mu.Lock()
	released := t.state.history.Released
	sent := len(t.state.history.Attempts) > 0
	t.state.mu.Unlock()

	t.layer = ledger.LayerFirst
	if sent {
		t.layer = ledger.LayerWorker
	}
	if released {
		t.End("", ErrAlreadyReleased)
	}
	if unfit != nil {
		t.End(ledger.ReasonBinding, unfit)
	}

	// A redelivery still owes the delay that the service asked of the last one.
	now := time.Now()
	wait := max(t.state.notBefore.Sub(now), 0)
	if !t.mayAttempt(1, now, wait) {
		return false
	}
	if wait == 0 {
		return true
	}
	t.record(ledger.Event{Kind: ledger.Retry, Layer: t.layer, Wait: wait})
	return t.sleep(wait)
}

// End ends the delivery with no result, unless it has ended already.
func (t *Task) End(reason ledger.Reason, cause error) {
	if t.ending == nil {
		t.ending = &ending{reason: reason, cause: cause}
	}
}

// Err is nil until the delivery has ended.
func (t *Task) Err() error {
	if t.ending == nil {
		return nil
	}
	return t.ending
}

// Interrupted reports whether the delivery is over, and ends it if Stop, the cutoff or the caller says so.
func (t *Task) Interrupted() bool { return t.interruptedAt(time.Now()) }

func (t *Task) interruptedAt(now time.Time) bool {
	switch {
	case t.ending != nil:
	case t.stopped.Load():
		t.End(ledger.ReasonStop, errStopped)
	case !now.Before(t.cutoff):
		t.End(ledger.ReasonTime, errCutoff)
	case t.ctx.Err() != nil:
		t.End(ledger.ReasonCanceled, t.ctx.Err())
	}
	return t.ending != nil
}

// mayAttempt checks Stop, attempts and then time, for a send of the numbered call after wait.
func (t *Task) mayAttempt(call int, now time.Time, wait time.Duration) bool {
	// There is no point in making a call again if a later one cannot follow.
	mostSends := slices.Max(t.state.sends[call-1 : t.Config.Calls])
	switch {
	case t.ending != nil:
	case !t.stopped.Load() && mostSends >= t.Config.Retry.MaxAttempts:
		t.End(ledger.ReasonAttempts, errAttempts)
	case t.interruptedAt(now):
	case wait >= t.gate.Sub(now):
		t.ending = &ending{reason: ledger.ReasonTime, cause: errTimeGate, wait: wait}
	}
	return t.ending == nil
}

// refused ends the delivery for an error from the store.
func (t *Task) refused(err error) {
	var refusal Refusal
	switch {
	case errors.Is(err, ErrAlreadyReleased):
		t.End("", err)
	case errors.As(err, &refusal):
		t.End(ledger.Reason(refusal), err)
	case !t.Interrupted():
		t.End(ledger.ReasonError, err)
	}
}
