package rig

import (
	"context"
	"sync/atomic"
	"time"
)

// realClock is the wall clock, sped up as the subject's own is.
type realClock struct {
	ctx   context.Context
	speed float64
	// start is nil, and the time 0, until the subject is ready.
	start atomic.Pointer[time.Time]
	wake  chan struct{}
}

func newRealClock(ctx context.Context, speed float64) *realClock {
	return &realClock{ctx: ctx, speed: speed, wake: make(chan struct{}, 1)}
}

func (c *realClock) begin() { c.start.CompareAndSwap(nil, new(time.Now())) }

func (c *realClock) Now() time.Duration {
	if start := c.start.Load(); start != nil {
		return time.Duration(float64(time.Since(*start)) * c.speed)
	}
	return 0
}

func (c *realClock) real(d time.Duration) time.Duration { return time.Duration(float64(d) / c.speed) }

func (c *realClock) After(d time.Duration, f func()) { time.AfterFunc(c.real(d), f) }

func (c *realClock) schedule(d time.Duration, _, _ int, f func()) { c.After(d, f) }

func (c *realClock) idle() bool { return true }

func (c *realClock) poke() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *realClock) run(until time.Duration, done func() bool) {
	timer := time.NewTimer(c.real(until - c.Now()))
	defer timer.Stop()
	for done == nil || !done() {
		select {
		case <-c.wake:
		case <-timer.C:
			return
		case <-c.ctx.Done():
			return
		}
	}
}
