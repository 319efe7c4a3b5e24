package clock

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// tolerance is how far a time may be off on the real clock.
	tolerance = 250 * time.Millisecond

	// A process is watched for quietWatch after the last event of any kind. Past the
	// cutoff of a task that it did not release, it is watched for the charter's
	// linger, within these bounds. The upper is the longest backoff of an SDK.
	quietWatch   = 3 * time.Second
	leastWatched = 5 * time.Second
	mostWatched  = 20 * time.Second
)

// realClock is the wall clock.
type realClock struct{ why string }

func (c realClock) String() string {
	return fmt.Sprintf("real, with a tolerance of %v, since %s", tolerance, c.why)
}

func (realClock) Tolerance() time.Duration { return tolerance }

func (realClock) Waits() bool { return true }

func (realClock) AtOnce(waiting int) int { return waiting }

func (realClock) Enter(_ *testing.T, f func()) (leak string) {
	f()
	return ""
}

func (realClock) Start(ctx context.Context, stepped func()) (Timeline, context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	return &realTimeline{ctx: ctx, stepped: stepped, wake: make(chan struct{}, 1)}, ctx, cancel
}

type realTimeline struct {
	ctx     context.Context
	stepped func()
	// start is nil, and the time 0, until the subject is ready.
	start atomic.Pointer[time.Time]
	wake  chan struct{}
}

func (l *realTimeline) Begin() { l.start.CompareAndSwap(nil, new(time.Now())) }

func (*realTimeline) Admit(Guest) {}

func (l *realTimeline) Now() time.Duration {
	if start := l.start.Load(); start != nil {
		return time.Since(*start)
	}
	return 0
}

func (l *realTimeline) After(d time.Duration, f func()) { time.AfterFunc(d, f) }

func (l *realTimeline) Schedule(d time.Duration, _ Stage, _ int, f func()) { l.After(d, f) }

func (*realTimeline) Idle() bool { return true }

func (l *realTimeline) Poke() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *realTimeline) Run(until time.Duration, done func() bool) {
	l.stepped()
	timer := time.NewTimer(until - l.Now())
	defer timer.Stop()
	for done == nil || !done() {
		select {
		case <-l.wake:
		case <-timer.C:
			return
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *realTimeline) Settle(reacted func() bool) {
	l.Run(l.Now()+l.Limits().Reaction, reacted)
	// What follows a reaction, such as the reply to a send, takes moments too.
	l.Run(l.Now()+30*time.Millisecond, nil)
}

func (l *realTimeline) Watch(w Watched) {
	limit := w.RealLimit()
	for l.ctx.Err() == nil {
		event, failedCutoff := w.Latest()
		until := event + quietWatch
		if failedCutoff > 0 {
			until = max(until, failedCutoff+min(max(w.Linger, leastWatched), mostWatched))
		}
		until = min(until, limit)
		if l.Now() >= until {
			return
		}
		l.Run(until, nil)
	}
}

func (*realTimeline) Limits() Limits {
	return Limits{
		Stop:     processStop,
		Resume:   processReaction,
		Reaction: processReaction,
		Overdue:  6 * time.Second,
		Step:     100 * time.Millisecond,
	}
}

// No two things happen at one instant of real time, so there is no order to choose.

func (*realTimeline) Ordered() bool            { return false }
func (*realTimeline) Park(string, Stage, int)  {}
func (*realTimeline) StartAlone(string)        {}
func (*realTimeline) Together(f func())        { f() }
func (*realTimeline) Defer(string, Stage) bool { return false }
func (*realTimeline) Deferred(Stage) bool      { return false }
