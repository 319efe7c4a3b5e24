package script

import (
	"cmp"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/schema"
)

// What the charter says of an application binds it only where time leaves room.
// These work out the longest that a sound one can take, with every wait at its full length.

func promisesRetry(c *schema.Charter) bool {
	return c.DeclaresRetries() && measure(c).leavesRoom(longestWaits(c, 1))
}

func timesOut(c *schema.Charter) bool {
	timeout := c.Retry.AttemptTimeout.Duration
	return timeout > 0 && timeout < c.Task.Deadline.Duration*9/10
}

func promisesRetryAfterTimeout(c *schema.Charter) bool {
	return timesOut(c) && c.DeclaresRetries() &&
		measure(c).leavesRoom(c.Retry.AttemptTimeout.Duration+longestWaits(c, 1))
}

func promisesFallback(c *schema.Charter) bool {
	if !c.ReachesFallback() {
		return false
	}
	// Only the application and the worker change routes, so the layers below them use up their attempts first.
	inner := c.Retry.SDK.Attempts * c.Retry.Gateway.Attempts
	failures := (c.Route.Fallback.After + inner - 1) / inner * inner
	return failures < c.Retry.MaxAttempts &&
		measure(c).leavesRoom(longestWaits(c, failures)*time.Duration(c.Task.Calls))
}

// longestWaits bounds the time that so many prompt failures take, with the waits after them.
func longestWaits(c *schema.Charter, failures int) (total time.Duration) {
	const (
		sdkBackoff      = time.Second
		adaptiveBackoff = 4 * time.Second
		longestBackoff  = 20 * time.Second
	)
	r := c.Retry
	var wait time.Duration
	if r.SDK.Attempts > 1 {
		wait = sdkBackoff
	}
	if r.SDK.Mode == "adaptive" {
		wait = adaptiveBackoff
	}
	for _, layer := range []envelope.Layer{r.App, r.Gateway.Layer, r.Worker} {
		if layer.Attempts > 1 {
			wait = max(wait, layer.Backoff.Duration)
		}
	}
	instant := measure(c).instant()
	for range failures {
		total += instant + wait
		wait = max(wait, min(2*wait, longestBackoff))
	}
	return total
}

// leavesRoom reports whether every call can still start, with time to spare, after a delay.
func (m *measures) leavesRoom(delay time.Duration) bool {
	limit := min(m.gate, cmp.Or(m.charter.Task.FirstToken.Duration, m.gate))
	return delay+time.Duration(m.calls)*m.instant() < limit*9/10
}
