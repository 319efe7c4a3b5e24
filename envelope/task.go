package envelope

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// maxTaskID bounds the only text of the caller's that reaches the ledger.
const maxTaskID = 1024

// Task is one piece of work with one deadline.
type Task struct {
	// ID stays the same on every delivery of the task. It is written to the ledger.
	ID string
	// Intake is when the task first entered the system, before any queue.
	Intake time.Time
	// Offline gives the task the configuration's OfflineDeadline, if it has one.
	// Like ID and Intake, it stays the same on every delivery.
	Offline bool
	// Input is not modified. Its model, ceiling and tier may be left out; if
	// they are set, they must be the route's, though the ceiling may be lower.
	Input *bedrockruntime.ConverseInput
	// InputTokens is the size of Input, cache writes included. If it is zero,
	// the size is counted (see [Options]) or conservatively estimated.
	InputTokens int64
	// Check is the application's content check, run after the charter's. It also
	// runs on a late reply, to tell late from rejected. It may be nil.
	Check func(ctx context.Context, answer Answer) error
	// Next builds the following call from a reply, and gives its size as
	// InputTokens does. It is needed when the configuration has several calls,
	// and must return when ctx ends.
	Next func(ctx context.Context, previous Answer) (input *bedrockruntime.ConverseInput, inputTokens int64, err error)
}

// Answer is a successful reply.
type Answer struct {
	// Text is the reply's text blocks joined or, if it stopped to use a tool, the
	// input of its first call for the client, as JSON. It is never a server tool's.
	Text   string
	Output *bedrockruntime.ConverseOutput
	// Fallback is set if the reply came from the fallback route.
	Fallback bool
	// Call says which of the task's calls this answers, from 1. A task that is
	// tried again begins again at its first call.
	Call int
}

// Result is how a task stood when its caller was answered. A late reply may
// still refine the disposition in the ledger.
type Result struct {
	// Answer is empty unless this call released it.
	Answer
	Disposition ledger.Disposition
	Reason      ledger.Reason
	// Attempts counts the task's sends, over all its deliveries to this Envelope.
	Attempts int
}

// Error is returned by [Envelope.Do] for a task that it did not release.
type Error struct {
	Task        string
	Disposition ledger.Disposition
	Reason      ledger.Reason
	// Cause wraps the SDK's last error if there was one, so [errors.As] finds the native type.
	Cause error
}

func (e *Error) Error() string {
	if e.Reason == "" {
		return fmt.Sprintf("envelope: task %q: %v", e.Task, e.Cause)
	}
	return fmt.Sprintf("envelope: task %q %s (%s): %v", e.Task, e.Disposition, e.Reason, e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }

// ErrAlreadyReleased is the cause of the error for a task that an earlier
// delivery has released. A queue consumer should acknowledge the message.
var ErrAlreadyReleased = errors.New("an earlier delivery released it")

// Do runs a task and returns by its cutoff. The error is nil exactly when this
// call releases the answer. Otherwise it is an [*Error].
//
// A task given again under its ID keeps its first intake and its attempt
// count, and waits for any delivery of it that is still running.
func (e *Envelope) Do(ctx context.Context, task Task) (Result, error) {
	if err := task.validate(); err != nil {
		return Result{Disposition: ledger.Declined, Reason: ledger.ReasonError},
			&Error{Task: task.ID, Disposition: ledger.Declined, Reason: ledger.ReasonError, Cause: err}
	}
	r := e.begin(ctx, &task)
	defer r.leave()
	if !r.awaitTurn(ctx) {
		return Result{Disposition: ledger.Unresolved, Reason: ledger.ReasonCanceled},
			&Error{Task: task.ID, Disposition: ledger.Unresolved, Reason: ledger.ReasonCanceled, Cause: ctx.Err()}
	}
	defer r.passTurn()
	return r.answer(r.deliver())
}

func (t *Task) validate() error {
	switch {
	case t.ID == "" || len(t.ID) > maxTaskID:
		return fmt.Errorf("the ID must have 1 to %d bytes", maxTaskID)
	case t.Intake.IsZero():
		return errors.New("the intake time is not set")
	case t.InputTokens < 0:
		return errors.New("the count of input tokens is negative")
	}
	return nil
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

// begin registers a delivery, and the task itself if it is new.
func (e *Envelope) begin(ctx context.Context, task *Task) *run {
	now := time.Now()
	settings := e.settings.Load()
	r := &run{settings: settings, envelope: e, task: task, route: settings.primary}

	e.mu.Lock()
	defer e.mu.Unlock()
	if r.state = e.tasks.get(task.ID, now); r.state == nil {
		// Rebasing on now puts the intake on the monotonic clock, and caps a skewed one.
		intake := now.Add(-max(now.Sub(task.Intake), 0))
		r.state = &taskState{
			id: task.ID, intake: intake, offline: task.Offline, deadline: r.config.deadline(task.Offline),
			turn: make(chan struct{}, 1),
		}
		e.tasks.put(task.ID, r.state, intake, r.config.memory(task.Offline))
		r.first = true
		r.state.turn <- struct{}{}
	}
	r.cutoff = r.state.intake.Add(r.state.deadline)
	r.gate = r.cutoff.Add(-r.config.reserve())
	r.ctx, r.cancel = context.WithDeadline(ctx, r.cutoff)
	r.stopped.Store(e.stopped || e.closed)
	if !e.closed {
		r.registered = true
		e.running[r] = struct{}{}
		e.busy.Add(1)
	}
	return r
}

// awaitTurn need not watch the cutoff or Stop: they end the delivery ahead of it.
func (r *run) awaitTurn(caller context.Context) bool {
	if r.first {
		r.record(ledger.Event{Kind: ledger.Intake, Time: r.state.intake})
	} else {
		select {
		case r.state.turn <- struct{}{}:
		case <-caller.Done():
			return false
		}
	}
	r.state.sends = extend(r.state.sends, r.config.Calls)
	r.record(ledger.Event{Kind: ledger.Start, Terms: r.ownTerms()})
	return true
}

// ownTerms are the configuration's, with the task's deadline.
func (r *run) ownTerms() *ledger.Terms {
	if r.state.deadline == r.terms.Deadline {
		return r.terms
	}
	terms := *r.terms
	terms.Deadline = r.state.deadline
	return &terms
}

func (r *run) passTurn() { <-r.state.turn }

func (r *run) leave() {
	r.cancel()
	if r.answered != nil {
		close(r.answered)
	}
	if r.registered {
		e := r.envelope
		e.mu.Lock()
		delete(e.running, r)
		e.mu.Unlock()
		e.busy.Done()
	}
}

// answer records the end of a delivery and builds what the caller gets.
func (r *run) answer(released *Answer) (Result, error) {
	event := ledger.Event{Kind: ledger.Answer}
	if released == nil {
		event.Reason, event.Wait = r.ending.reason, r.ending.wait
		if r.stopped.Load() && r.ending.reason != "" {
			// Stop answers every caller that it finds waiting, whatever else was about to.
			event.Reason, event.Wait = ledger.ReasonStop, 0
		}
	}
	s := r.state
	s.mu.Lock()
	s.history.Apply(&event)
	result := Result{Attempts: len(s.history.Attempts)}
	result.Disposition, result.Reason = s.history.Disposition()
	if released == nil && errors.Is(r.ending.cause, ErrAlreadyReleased) {
		result.Disposition, result.Reason = ledger.Accepted, ""
	}
	event.Disposition = result.Disposition
	_ = r.write(&event) // see record
	s.mu.Unlock()

	if released != nil {
		if r.withhold() {
			return r.answer(nil)
		}
		result.Answer = *released
		return result, nil
	}
	cause := r.ending.cause
	if r.failure.err != nil && !errors.Is(cause, r.failure.err) {
		cause = fmt.Errorf("%w, after: %w", cause, r.failure.err)
	}
	return result, &Error{Task: s.id, Disposition: result.Disposition, Reason: result.Reason, Cause: cause}
}

// record logs something that has already happened. A ledger failure cannot
// undo it, and takes effect at the next dispatch or release.
func (r *run) record(event ledger.Event) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.state.history.Apply(&event)
	_ = r.write(&event)
}

// commit logs something that may happen only if it is on record.
func (r *run) commit(event ledger.Event) error {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	if err := r.write(&event); err != nil {
		return err
	}
	r.state.history.Apply(&event)
	return nil
}

func (r *run) write(event *ledger.Event) error {
	if r.envelope.options.Ledger == nil {
		return nil
	}
	if event.Time.IsZero() {
		event.Time = time.Now()
	}
	event.Task, event.Elapsed = r.state.id, event.Time.Sub(r.state.intake)
	return r.envelope.append(event)
}
