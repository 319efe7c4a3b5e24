package core

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// pacePoll is how often the attempt whose turn it is asks the limiter again.
	pacePoll = 10 * time.Millisecond
	// paceSpread separates attempts that fall due together, so that the seed decides their order.
	paceSpread = 10 * time.Microsecond
)

// Pacer queues attempts for an adaptive rate limiter. The SDK's own wait wakes all attempts
// at once, so that any may starve, and never ends on a virtual clock, where it rounds down to nothing.
type Pacer struct {
	turn slots
	// limiting is set by the first 429, before which the limiter lets all through.
	limiting atomic.Bool
}

// NewPacer returns one that has seen no throttle.
func NewPacer() *Pacer { return &Pacer{turn: slots{free: 1, places: math.MaxInt}} }

// Throttled tells it of a 429.
func (p *Pacer) Throttled() { p.limiting.Store(true) }

// Await asks until the limiter allows the call's next attempt, but not past the gate.
func (p *Pacer) Await(c *Call, allows func() bool) bool {
	t := c.task
	if p.limiting.Load() {
		t.pause(1 + t.jitter(paceSpread, 0))
	}
	taken, _ := p.turn.acquire(t.ctx, t.gate)
	if taken {
		defer p.turn.release()
	}
	for c.mayAttempt(time.Now()) {
		if allows() {
			return true
		}
		t.pause(pacePoll)
	}
	return false
}
