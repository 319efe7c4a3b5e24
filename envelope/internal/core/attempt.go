package core

import (
	"context"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Attempt is one send that was dispatched. Its transport can outlive the task's wait for it.
type Attempt struct {
	Call  *Call
	Route *NamedRoute

	grant Grant
	// until is when the task stops waiting for it.
	until  time.Time
	done   chan struct{}
	hangUp context.CancelFunc

	// pieces brings a stream's frames to the task, until unheeded is closed.
	pieces   chan string
	unheeded chan struct{}
}

// Detach gives the transport its context, which has the values of ctx and ends only at a hang-up.
func (a *Attempt) Detach(ctx context.Context) context.Context {
	ctx, a.hangUp = context.WithCancel(context.WithoutCancel(ctx))
	return ctx
}

// HangUp ends that context.
func (a *Attempt) HangUp() { a.hangUp() }

// Transport is an adapter's side of an attempt.
type Transport interface {
	// Exchange sends the request and reads the reply, under the context from Detach.
	// It calls Heard for each frame of a stream.
	Exchange()
	// HearLate is for an exchange that ended after the wait for it. It should call SettleLate.
	HearLate(ctx context.Context)
}

// Await runs the exchange aside, and returns nil if it ended in time. The adapter must then
// call Settle. Otherwise the reservation stays held, and the reply is listened for through linger.
func (a *Attempt) Await(transport Transport) error {
	t := a.Call.task
	t.engine.busy.Go(func() {
		defer close(a.done)
		defer a.hangUp()
		transport.Exchange()
	})

	var timeout <-chan time.Time
	if a.until.Before(t.cutoff) {
		timer := time.NewTimer(time.Until(a.until))
		defer timer.Stop()
		timeout = timer.C
	}
	if a.pieces == nil {
		select {
		case <-a.done:
		case <-timeout:
		case <-t.ctx.Done():
		}
	} else if silent := a.relay(timeout, transport); silent {
		// A stream that has stalled is not worth listening to.
		a.giveUp(ledger.ReasonTime)
		a.hangUp()
		a.Call.failed(errIdle, true)
		return errIdle
	}

	// The clock decides, not the select: a reply at the instant of a timeout is late.
	now := time.Now()
	switch {
	case t.interruptedAt(now):
		a.abandon(t.ending.reason, transport)
		return t.ending
	case now.Before(a.until):
		return nil
	}
	a.abandon(ledger.ReasonTime, transport)
	a.Call.failed(errAttemptTimeout, true)
	return errAttemptTimeout
}

func (a *Attempt) giveUp(reason ledger.Reason) {
	t := a.Call.task
	t.record(a.event(ledger.Abandon, reason))
	t.account(Settlement{Grant: a.grant, Units: a.grant.Units, Unknown: true})
}

func (a *Attempt) abandon(reason ledger.Reason, transport Transport) {
	t := a.Call.task
	a.giveUp(reason)
	linger := t.Config.Retry.Linger.Duration
	if linger == 0 {
		a.hangUp()
		return
	}
	ctx, cancel := context.WithTimeout(t.engine.lifetime, linger)
	t.engine.busy.Go(func() {
		defer cancel()
		select {
		case <-a.done:
			transport.HearLate(ctx)
		case <-ctx.Done():
			a.hangUp()
		}
	})
}

// Settle records a reply that came in time, and replaces the reservation if its usage is known.
func (a *Attempt) Settle(reply Reply) {
	t := a.Call.task
	event := a.event(ledger.Reply, "")
	event.Response = a.describe(reply)
	settlement := a.settlement(event.Response)
	if delay := event.Response.RetryAfter; delay > 0 {
		event.Time = time.Now()
		t.state.notBefore = event.Time.Add(delay)
		settlement.NotBefore = t.state.notBefore
	}
	t.record(event)
	t.account(settlement)

	t.lastErr = nil
	if reply.Err != nil {
		a.Call.failed(reply.Err, isRetryable(event.Response))
	}
}

// SettleLate settles a reply that came too late, and checks its content only to name the disposition.
func (a *Attempt) SettleLate(ctx context.Context, reply Reply, content Content) {
	t := a.Call.task
	event := a.event(ledger.Reply, "")
	event.Response = a.describe(reply)
	event.Response.Late = true
	t.record(event)
	if event.Response.Usage != nil {
		t.account(a.settlement(event.Response))
	}
	if reply.Err == nil {
		a.validateLate(ctx, content)
	}
}

func (a *Attempt) settlement(response *ledger.Response) Settlement {
	if response.Usage == nil {
		return Settlement{Grant: a.grant, Units: a.grant.Units, Unknown: true}
	}
	return Settlement{Grant: a.grant, Units: response.Usage.Units, Late: response.Late}
}

// account ignores a store's failure, which leaves the whole reservation held: the
// safe side. A slow store keeps no caller waiting past the cutoff or Stop.
func (t *Task) account(s Settlement) { _ = t.engine.options.Store.Settle(t.ctx, s) }
