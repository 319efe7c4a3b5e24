package envelope

import (
	"context"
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

// pacer queues attempts for the SDK's adaptive rate limiter. The limiter's own
// wait wakes all attempts at once, so that any may starve, and never ends on a
// virtual clock, where it rounds down to nothing.
type pacer struct {
	turn slots
	// limiting is set by the first 429, before which the limiter lets all through.
	limiting atomic.Bool
}

func newPacer(settings SDKRetry) *pacer {
	if settings.Mode != "adaptive" {
		return nil
	}
	return &pacer{turn: slots{free: 1, places: math.MaxInt}}
}

// pace waits for the limiter's leave to make an attempt, but not past the gate.
func (r *run) pace(ctx context.Context, p *pacer) (release func(error) error, err error) {
	if p.limiting.Load() {
		r.pause(1 + r.jitter(paceSpread, 0))
	}
	if taken, _ := p.turn.acquire(r.ctx, r.gate); taken {
		defer p.turn.release()
	}
	for r.mayAttempt(time.Now(), 0) {
		if release, err = r.route.retryer.GetAttemptToken(ctx); err == nil {
			return release, nil
		}
		r.pause(pacePoll)
	}
	return nil, r.ending
}

// pause sleeps for d, or until the gate closes or the delivery is interrupted.
func (r *run) pause(d time.Duration) {
	timer := time.NewTimer(min(d, time.Until(r.gate)))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-r.ctx.Done():
	}
}
