package clock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// tracedTolerance is there because runtimes round a timer up to a whole millisecond.
const tracedTolerance = 2 * time.Millisecond

// Guest is a process that keeps the time of a virtual timeline.
type Guest interface {
	// Run lets it go on for d, or until it has said something, and gives the time that passed for it.
	Run(d time.Duration) time.Duration
	// Deliver wakes the goroutines that wait for what it said, and reports whether there were any.
	Deliver() bool
	// Finishing says that it will be given no more work.
	Finishing()
}

// tracedClock is a bubble's, shared with a process under the tracer.
type tracedClock struct{ virtualClock }

func (tracedClock) Tolerance() time.Duration { return tracedTolerance }

func (c tracedClock) Enter(t *testing.T, f func()) (leak string) {
	// None of the subject's goroutines is in the bubble.
	c.virtualClock.Enter(t, func() {
		f()
		// Package http keeps some connections for a moment after their end.
		time.Sleep(time.Minute)
	})
	return ""
}

func (tracedClock) Start(outer context.Context, stepped func()) (Timeline, context.Context, context.CancelFunc) {
	inner, ctx, cancel := virtualClock{}.Start(outer, stepped)
	l := &tracedTimeline{virtualTimeline: inner.(*virtualTimeline), outer: outer, ctx: ctx, cancel: cancel}
	return l, ctx, cancel
}

// tracedTimeline takes turns between the bubble's goroutines and the guest. It does the next thing
// that is due only when both are idle, so one event's consequences are over before the next.
type tracedTimeline struct {
	*virtualTimeline
	// outer belongs outside the bubble, and so may only be asked, never waited on.
	outer, ctx context.Context
	cancel     context.CancelFunc
	guest      Guest
	// begun is set once the subject is ready, and origin is the bubble's time then.
	begun  bool
	origin time.Duration
}

func (l *tracedTimeline) Admit(guest Guest) { l.guest = guest }

func (l *tracedTimeline) Begin() {
	if !l.begun {
		l.origin = l.virtualTimeline.Now()
		l.begun = true
	}
}

func (l *tracedTimeline) Now() time.Duration {
	if !l.begun {
		return 0
	}
	return l.virtualTimeline.Now() - l.origin
}

func (*tracedTimeline) Limits() Limits {
	return Limits{Stop: processStop, Resume: processReaction, Step: time.Minute}
}

func (l *tracedTimeline) Settle(func() bool) { l.Run(l.Now(), nil) }

func (l *tracedTimeline) Watch(w Watched) {
	l.guest.Finishing()
	l.Run(max(w.LastCutoff, l.Now())+LongWatch, nil)
}

func (l *tracedTimeline) Together(f func()) {
	l.Settle(nil)
	l.together = true
	defer func() { l.together = false }()
	f()
}

// Defer does nothing, since nothing inside a process can be held back.
func (*tracedTimeline) Defer(string, Stage) bool { return false }

func (l *tracedTimeline) Run(until time.Duration, done func() bool) {
	end := l.virtualTimeline.Now() + until - l.Now()
	for {
		if l.outer.Err() != nil {
			l.cancel()
		}
		synctest.Wait()
		l.stepped()
		if l.ctx.Err() != nil {
			return
		}
		if l.pass(0) {
			continue
		}
		now := l.virtualTimeline.Now()
		next, acted := l.act(now, false)
		if acted {
			continue
		}
		if now >= end || done != nil && done() {
			return
		}
		l.pass(min(next, end) - now)
	}
}

// pass gives the guest its turn, and reports whether anything came of it.
func (l *tracedTimeline) pass(d time.Duration) bool {
	passed := l.guest.Run(d)
	time.Sleep(passed)
	return l.guest.Deliver() || passed > 0
}
