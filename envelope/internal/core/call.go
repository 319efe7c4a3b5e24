package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Call is one question to a model, over all the attempts that it takes.
type Call struct {
	// Number counts the task's calls from 1. A task that is tried again begins again at 1.
	Number int
	// Route and Size are those of the next attempt. ChooseRoute sets the one, and the adapter the other.
	Route *NamedRoute
	Size  Size
	// Emit is set if replies come as streams. It is given the text of the task's last call.
	Emit func(ctx context.Context, text string) error

	task  *Task
	layer ledger.Layer
	// retryable is set while the latest attempt has failed in a way that another may mend.
	retryable bool
	// parked is set while the attempt in hand is queued for a shared store's slot.
	parked bool
}

// Size is the most that an attempt can use.
type Size struct {
	Input       int64
	InputSource ledger.InputSource
	MaxTokens   int32
}

// BeginCall begins the numbered call.
func (t *Task) BeginCall(number int) *Call {
	c := &Call{Number: number, task: t, layer: ledger.LayerFirst}
	if number == 1 {
		c.layer = t.layer
	}
	return c
}

// Final reports whether the reply to this call is the task's result.
func (c *Call) Final() bool { return c.Number == c.task.Config.Calls }

// ChooseRoute begins a try of the application layer, which is where a task may move to its fallback.
func (c *Call) ChooseRoute() {
	c.retryable = false
	for _, route := range c.task.Routes {
		if c.task.failures >= route.after {
			c.Route = route
		}
	}
}

func (c *Call) mayAttempt(now time.Time) bool { return c.task.mayAttempt(c.Number, now, 0) }

// InTurn holds a slot around send, which prepares, dispatches and settles one attempt.
// It runs send again, for a fresh signature, for as long as that is queued behind other
// workers. The pause is outside Dispatch, so Stop never waits for it.
func (c *Call) InTurn(send func(again bool) error) error {
	t := c.task
	c.retryable = false
	if t.slots != nil {
		if !c.awaitSlot() {
			return t.ending
		}
		defer t.slots.release()
	}
	defer c.unpark()
	for again := false; ; again = true {
		err := send(again)
		if !c.parked || !errors.Is(err, ErrSlotsTaken) {
			return err
		}
		t.pause(t.slots.pause())
		if !c.mayAttempt(time.Now()) {
			return t.ending
		}
	}
}

func (c *Call) awaitSlot() bool {
	t := c.task
	if !c.mayAttempt(time.Now()) {
		return false
	}
	taken, queueFull := t.slots.acquire(t.ctx, t.gate)
	if queueFull {
		t.End(ledger.ReasonAllocation, errNoSlot)
		return false
	}
	allowed := c.mayAttempt(time.Now())
	if !taken {
		t.End(ledger.ReasonTime, errTimeGate)
		return false
	}
	if !allowed {
		t.slots.release()
	}
	return allowed
}

func (c *Call) park() bool {
	if !c.parked && c.task.slots != nil {
		c.parked = c.task.slots.park()
	}
	return c.parked
}

func (c *Call) unpark() {
	if c.parked {
		c.parked = false
		c.task.slots.unpark()
	}
}

// Dispatch takes every decision on one send, in one order with Stop. It must come
// just before the transport. On an error nothing may be sent, and the error goes to InTurn.
func (c *Call) Dispatch() (*Attempt, error) {
	t := c.task
	if authority := t.engine.options.Authority; authority != nil {
		if err := authority(t.ctx); err != nil && !t.Interrupted() {
			t.End(ledger.ReasonBinding, fmt.Errorf("authority: %w", err))
		}
	}
	a := c.cross()
	if a == nil && t.ending == nil {
		return nil, ErrSlotsTaken
	}
	c.unpark()
	if a == nil {
		return nil, t.ending
	}
	t.attempts = a.grant.Attempt
	t.state.sends[c.Number-1] = a.grant.Sends
	return a, nil
}

// cross returns nil if the attempt must not go, with the delivery ended or the call parked.
func (c *Call) cross() *Attempt {
	t := c.task
	t.engine.boundary.RLock()
	defer t.engine.boundary.RUnlock()
	now := time.Now()
	if !c.mayAttempt(now) {
		return nil
	}

	a := &Attempt{Call: c, Route: c.Route, until: t.cutoff, done: make(chan struct{})}
	if c.Emit != nil {
		a.pieces = make(chan string)
		a.unheeded = make(chan struct{})
	}
	if timeout := t.Config.Retry.AttemptTimeout.Duration; timeout > 0 && timeout < t.cutoff.Sub(now) {
		a.until = now.Add(timeout)
	}
	grant, err := t.engine.options.Store.Dispatch(t.ctx, Claim{
		Task:    t.state.id,
		Call:    c.Number - 1,
		Route:   c.Route.Name,
		Intake:  t.state.intake,
		Offline: t.state.offline,
		Now:     now,
		Until:   a.until,
		// Burndown is at least 1, so this also covers the service's first hold of input + maxTokens.
		Units: c.Route.Units(c.Size.Input, int64(c.Size.MaxTokens)),
	})
	if errors.Is(err, ErrSlotsTaken) && c.park() {
		return nil
	}
	if err != nil {
		t.refused(err)
		return nil
	}
	a.grant = grant
	if !c.putOnRecord(a) {
		t.account(Settlement{Grant: grant})
		return nil
	}
	return a
}

// putOnRecord asks again after the store and after the ledger, since either may have been slow.
func (c *Call) putOnRecord(a *Attempt) bool {
	t := c.task
	event := a.event(ledger.Dispatch, "")
	event.Time = time.Now()
	if !c.mayAttempt(event.Time) {
		return false
	}
	event.Layer = c.layer
	event.Request = &ledger.Request{
		Revision:    t.Config.Revision,
		Route:       c.Route.Name,
		MaxTokens:   c.Size.MaxTokens,
		InputTokens: c.Size.Input,
		InputSource: c.Size.InputSource,
		Reserved:    a.grant.Units,
	}
	if err := t.commit(event); err != nil {
		t.End(ledger.ReasonError, err)
		return false
	}
	if t.engine.options.Ledger == nil || c.mayAttempt(time.Now()) {
		return true
	}
	// A crash before this is on record leaves the attempt unknown, the safe side.
	t.record(a.event(ledger.Unsent, t.ending.reason))
	return false
}
