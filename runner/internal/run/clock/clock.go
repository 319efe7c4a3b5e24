// Package clock holds all that differs between virtual and real time.
package clock

import (
	"context"
	"testing"
	"time"
)

// Clock is how time passes for a subject.
type Clock interface {
	// String says so in a report.
	String() string
	// Tolerance is how far a time may be off before it counts.
	Tolerance() time.Duration
	// Waits reports whether time on it costs real time.
	Waits() bool
	// AtOnce is how many runs to make side by side, if that many are enough for runs that mostly wait.
	AtOnce(waiting int) int

	// Enter runs f, in which one timeline may be started. It describes any
	// goroutines that f leaves behind, if it can tell, and never fails t.
	Enter(t *testing.T, f func()) (leak string)
	// Start begins a timeline, which calls stepped whenever what has happened so far is final.
	// The context ends with the run. ctx can cut short only a process's.
	Start(ctx context.Context, stepped func()) (Timeline, context.Context, context.CancelFunc)
}

// For gives a subject its clock. A process keeps real time if there is a reason for it.
func For(process bool, whyReal string) Clock {
	switch {
	case !process:
		return virtualClock{}
	case whyReal == "":
		return tracedClock{}
	}
	return realClock{whyReal}
}

// A process gets this long to confirm a Stop, and to act on anything else.
const (
	processStop     = time.Second
	processReaction = 2 * time.Second
)

// Timeline is the time of one run. One goroutine drives it, and any may schedule on it.
type Timeline interface {
	// Begin says that the subject is ready. Until then the time may stay at 0.
	Begin()
	// Admit makes a process keep a virtual timeline's time, in place of any before it.
	Admit(Guest)
	Now() time.Duration
	// After is Schedule for a reply of the service.
	After(d time.Duration, f func())
	// Schedule calls f once d has passed. At one instant, what is due goes by stage and then by key.
	Schedule(d time.Duration, stage Stage, key int, f func())
	// Idle reports that nothing is scheduled, as far as the timeline can tell.
	Idle() bool

	// Run lets time pass until the given time, or until done, which may be nil. Poke says that done may have changed.
	Run(until time.Duration, done func() bool)
	Poke()
	// Settle lets all happen that can at this instant. reacted says whether the subject has done what it should.
	Settle(reacted func() bool)
	// Watch lets as much time pass as can be spared for what a subject does after it has answered.
	Watch(Watched)
	Limits() Limits

	// Ordered reports whether things can happen at one instant, in an order that the timeline
	// chooses. If not, the rest of these do nothing but call their functions.
	Ordered() bool
	// Park holds a task's goroutine at a stage until its turn.
	Park(task string, stage Stage, key int)
	// StartAlone says that a delivery which is about to start uses no goroutine but its own.
	StartAlone(task string)
	// Together runs f with all that is due at one stage let go at once, onto real threads.
	Together(f func())
	// Defer keeps a task, or any if it is "*", at a stage from now on, each time until time is about to move.
	// It reports false if the timeline cannot.
	Defer(task string, stage Stage) bool
	// Deferred reports whether some task is kept at that stage now.
	Deferred(stage Stage) bool
}

// Stage orders what falls due at one instant, after the subject's own cutoffs and timeouts.
type Stage int

// The stages, in order.
const (
	Answer  Stage = iota // one of a task's several deliveries returns
	Check                // a slow content check ends
	Failure              // a failed attempt returns to the SDK's retryer
	Reply                // the service replies
	Send                 // an attempt goes on to the guard
	Attempt              // an attempt begins
	Arrival              // a task is delivered
)

// Watched is a run whose callers have been answered.
type Watched struct {
	LastCutoff, Linger time.Duration
	// Latest gives the time of the last event, and the last cutoff of a task that was not released, or 0.
	Latest func() (event, failedCutoff time.Duration)
}

// RealLimit is the latest that a run in real time would be watched until.
func (w Watched) RealLimit() time.Duration { return w.LastCutoff + w.Linger + leastWatched }

// Spent is the real time that a subject has taken, and that a virtual clock has not seen.
type Spent struct{ Computing, Waiting time.Duration }

// Limits are how long a run is patient for, in its own time.
type Limits struct {
	// Stop and Resume are how long a subject gets to confirm them. At 0, they take no time.
	Stop, Resume time.Duration
	// Reaction is how long it gets to act on a task or a reply.
	Reaction time.Duration
	// Overdue is how long past its cutoff a caller is waited for, if waiting has a cost.
	Overdue time.Duration
	// Step is the longest that time should run with no look for an interrupt.
	Step time.Duration
}
