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

// realClock is the wall clock, sped up as the subject's own is.
type realClock struct{ speed float64 }

func (c realClock) String() string {
	if c.speed > 1 {
		return fmt.Sprintf("real and sped up %g times, with a tolerance of %v", c.speed, tolerance)
	}
	return fmt.Sprintf("real, with a tolerance of %v", tolerance)
}

func (realClock) Tolerance() time.Duration { return tolerance }

func (c realClock) Drift() time.Duration {
	if c.speed == 1 {
		return 0
	}
	return c.during(tolerance)
}

func (realClock) Waits() bool { return true }

func (c realClock) RealTime(d time.Duration) time.Duration {
	return time.Duration(float64(d) / c.speed)
}

// during is how far the clock moves in some real time.
func (c realClock) during(wall time.Duration) time.Duration {
	return time.Duration(float64(wall) * c.speed)
}

func (realClock) AtOnce(waiting int) int { return waiting }

func (realClock) Enter(_ *testing.T, f func()) (leak string) {
	f()
	return ""
}

func (c realClock) Start(ctx context.Context, stepped func()) (Timeline, context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	return &realTimeline{realClock: c, ctx: ctx, stepped: stepped, wake: make(chan struct{}, 1)}, ctx, cancel
}

type realTimeline struct {
	realClock
	ctx     context.Context
	stepped func()
	// start is nil, and the time 0, until the subject is ready.
	start atomic.Pointer[time.Time]
	wake  chan struct{}
}

func (l *realTimeline) Begin() { l.start.CompareAndSwap(nil, new(time.Now())) }

func (l *realTimeline) Now() time.Duration {
	if start := l.start.Load(); start != nil {
		return l.during(time.Since(*start))
	}
	return 0
}

func (l *realTimeline) After(d time.Duration, f func()) { time.AfterFunc(l.RealTime(d), f) }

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
	timer := time.NewTimer(l.RealTime(until - l.Now()))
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
	l.Run(l.Now()+max(30*time.Millisecond, l.during(5*time.Millisecond)), nil)
}

func (l *realTimeline) Watch(w Watched) {
	limit := w.LastCutoff + w.Linger + leastWatched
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

func (l *realTimeline) Limits() Limits {
	reaction := l.during(2 * time.Second)
	return Limits{
		Stop:     max(time.Second, l.during(time.Second/4)),
		Resume:   reaction,
		Reaction: reaction,
		Overdue:  6 * time.Second,
		Step:     l.during(100 * time.Millisecond),
	}
}

// No two things happen at one instant of real time, so there is no order to choose.

func (*realTimeline) Ordered() bool           { return false }
func (*realTimeline) Park(string, Stage, int) {}
func (*realTimeline) StartAlone(string)       {}
func (*realTimeline) Together(f func())       { f() }
func (*realTimeline) Defer(string, Stage)     {}
func (*realTimeline) Deferred(Stage) bool     { return false }
