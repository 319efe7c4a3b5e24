package core

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

const maxBackoff = 20 * time.Second

// backoff is the wait after a layer's try-th failure.
func (t *Task) backoff(layer Layer, try int) time.Duration {
	wait := layer.Backoff.Duration
	limit := max(wait, maxBackoff)
	for ; try > 1 && wait > 0 && wait < limit; try-- {
		wait = min(2*wait, limit)
	}
	if layer.Jitter != "full" || wait == 0 {
		return wait
	}
	return t.jitter(wait, t.attempts)
}

// jitter depends only on the seed, the task and its attempts, so that a run can be repeated.
func (t *Task) jitter(limit time.Duration, attempt int) time.Duration {
	id := fnv.New64a()
	_, _ = id.Write([]byte(t.state.id))
	source := rand.NewPCG(t.engine.options.Seed+uint64(attempt), id.Sum64())
	return time.Duration(rand.New(source).Int64N(int64(limit)))
}

// planRetry decides, before any sleep, whether the numbered call may follow a layer's try-th failure.
func (t *Task) planRetry(call int, layer Layer, try int) (wait time.Duration, ok bool) {
	now := time.Now()
	wait = max(t.backoff(layer, try), t.state.notBefore.Sub(now))
	return wait, t.mayAttempt(call, now, wait)
}

// pause sleeps for d, or until the gate closes or the delivery is interrupted.
func (t *Task) pause(d time.Duration) {
	timer := time.NewTimer(min(d, time.Until(t.gate)))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-t.ctx.Done():
	}
}

func (t *Task) sleep(wait time.Duration) bool {
	t.pause(wait)
	return !t.Interrupted()
}

// Retry is the worker layer. It sleeps after a try in which some call got no reply,
// and reports whether to begin again with the first call.
func (t *Task) Retry(try int) bool {
	worker := t.Config.Retry.Worker
	if try == worker.Attempts {
		t.End(ledger.ReasonAttempts, errAttempts)
	}
	wait, ok := t.planRetry(1, worker, try)
	if !ok {
		return false
	}
	t.layer = ledger.LayerWorker
	t.record(ledger.Event{Kind: ledger.Retry, Layer: t.layer, Wait: wait})
	return t.sleep(wait)
}

func (c *Call) failed(err error, retryable bool) {
	c.retryable = retryable
	c.task.lastErr = err
	c.task.failures++
	if c.task.emitted {
		c.task.End(ledger.ReasonError, fmt.Errorf("part of the answer had gone to the caller: %w", err))
	}
}

// GiveUp takes the error with which a try of the application layer ended, and reports whether that ends the task.
func (c *Call) GiveUp(err error) bool {
	t := c.task
	if t.Interrupted() {
		return true
	}
	t.lastErr = err
	if !c.retryable {
		t.End(ledger.ReasonError, err)
	}
	return t.ending != nil
}

// PlanRetry is for a layer that does its own sleeping, and then calls Retrying.
// If it is only that layer which has no try left, the task goes on.
func (c *Call) PlanRetry(layer Layer, try int) (wait time.Duration, ok bool) {
	if c.task.ending != nil || !c.retryable || try >= layer.Attempts {
		return 0, false
	}
	return c.task.planRetry(c.Number, layer, try)
}

// Retrying records that a layer will make the next attempt after wait.
func (c *Call) Retrying(name ledger.Layer, wait time.Duration) {
	c.layer = name
	c.task.record(ledger.Event{Kind: ledger.Retry, Call: c.Number, Layer: name, Wait: wait})
}

// NotRetrying records that a layer had its own reason not to.
func (c *Call) NotRetrying(name ledger.Layer, reason ledger.Reason) {
	c.task.record(ledger.Event{Kind: ledger.Retry, Call: c.Number, Layer: name, Reason: reason})
}

// Retry plans, records and sleeps out the wait after a layer's try-th failure, and reports whether to try again.
func (c *Call) Retry(name ledger.Layer, layer Layer, try int) bool {
	wait, ok := c.PlanRetry(layer, try)
	if !ok {
		return false
	}
	c.Retrying(name, wait)
	return c.task.sleep(wait)
}
