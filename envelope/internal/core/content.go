package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Content is what the content rule needs of a successful reply.
type Content struct {
	StopReason, Text string
	// Check is the application's own, and may be nil.
	Check func(context.Context) error
}

// applyRule applies the charter's content rule. A reply that only leads to
// the next call is judged on its stop reason alone, and may ask for a tool.
func (c *Call) applyRule(content Content) (ledger.Reason, error) {
	accept := &c.task.Config.Accept
	switch stop := content.StopReason; {
	case slices.Contains(accept.StopReasons, stop):
	case stop == "tool_use" && !c.Final():
	case stop == "max_tokens", stop == "model_context_window_exceeded":
		return ledger.ReasonTruncated, fmt.Errorf("the answer was cut short (%s)", stop)
	default:
		return ledger.ReasonContent, fmt.Errorf("stop reason %q is not accepted", stop)
	}
	if !c.Final() {
		return "", nil
	}
	if strings.TrimSpace(content.Text) == "" {
		return ledger.ReasonContent, errors.New("the answer is empty")
	}
	for _, want := range accept.Contains {
		if !strings.Contains(content.Text, want) {
			return ledger.ReasonContent, fmt.Errorf("the answer does not contain %q", want)
		}
	}
	if pattern := c.task.pattern; pattern != nil && !pattern.MatchString(content.Text) {
		return ledger.ReasonContent, fmt.Errorf("the answer does not match %q", accept.Pattern)
	}
	return "", nil
}

// runCheck turns a panic into a rejection, since the caller cannot recover one on this goroutine.
func runCheck(ctx context.Context, check func(context.Context) error) (reason ledger.Reason, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the check panicked: %v", p)
		}
		if err != nil {
			reason = ledger.ReasonContent
		}
	}()
	return "", check(ctx)
}

// Validate reports whether the reply may lead to the next call or, if it is to the last, be released.
func (a *Attempt) Validate(content Content) bool {
	t := a.Call.task
	final := a.Call.Final()
	reason, err := a.Call.applyRule(content)
	if err == nil && final && content.Check != nil {
		reason, err = a.awaitCheck(content.Check)
	}
	switch {
	case t.ending != nil:
	case err != nil:
		a.Reject(reason, err)
	case final:
		t.record(a.event(ledger.Validate, ""))
	}
	return t.ending == nil
}

// Reject ends the task for the content of this attempt's reply.
func (a *Attempt) Reject(reason ledger.Reason, cause error) {
	a.Call.task.record(a.event(ledger.Validate, reason))
	a.Call.task.End(reason, cause)
}

func (a *Attempt) validateLate(ctx context.Context, content Content) {
	final := a.Call.Final()
	reason, err := a.Call.applyRule(content)
	if err == nil && final && content.Check != nil {
		reason, err = runCheck(ctx, content.Check)
		if over(ctx, time.Now()) {
			return
		}
	}
	if final || err != nil {
		a.Call.task.record(a.event(ledger.Validate, reason))
	}
}

// awaitCheck runs the application's check aside, so that a slow one cannot
// hold the caller past the cutoff. One that ends late still goes on record.
func (a *Attempt) awaitCheck(check func(context.Context) error) (ledger.Reason, error) {
	type verdict struct {
		reason ledger.Reason
		err    error
	}
	t := a.Call.task
	verdicts := make(chan verdict)
	left := make(chan struct{})
	t.left = left
	t.engine.busy.Go(func() {
		lingerEnds := t.cutoff.Add(t.Config.Retry.Linger.Duration)
		ctx, cancel := context.WithDeadline(withValues{t.engine.lifetime, t.ctx}, lingerEnds)
		defer cancel()
		reason, err := runCheck(ctx, check)
		now := time.Now()
		if over(ctx, now) {
			return
		}
		inTime := verdicts
		if !now.Before(t.cutoff) {
			inTime = nil
		}
		select {
		case inTime <- verdict{reason, err}:
		case <-left:
			t.record(a.event(ledger.Validate, reason))
		}
	})
	select {
	case v := <-verdicts:
		return v.reason, v.err
	case <-t.ctx.Done():
		t.Interrupted()
		return "", nil
	}
}

// over lets the clock decide at the instant of a deadline, when ctx may not have heard yet.
func over(ctx context.Context, now time.Time) bool {
	deadline, _ := ctx.Deadline()
	return ctx.Err() != nil || !now.Before(deadline)
}

// withValues ends with one context, and also carries the values of another.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
