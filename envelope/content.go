package envelope

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// checkContent applies the charter's content rule. A reply that only leads to
// the next call is judged on its stop reason alone, and may ask for a tool.
func (r *run) checkContent(answer *Answer, final bool) (ledger.Reason, error) {
	accept := &r.config.Accept
	switch stop := answer.Output.StopReason; {
	case slices.Contains(accept.StopReasons, string(stop)), !final && stop == types.StopReasonToolUse:
	case stop == types.StopReasonMaxTokens, stop == types.StopReasonModelContextWindowExceeded:
		return ledger.ReasonTruncated, fmt.Errorf("the answer was cut short (%s)", stop)
	default:
		return ledger.ReasonContent, fmt.Errorf("stop reason %q is not accepted", stop)
	}
	if !final {
		return "", nil
	}

	if strings.TrimSpace(answer.Text) == "" {
		return ledger.ReasonContent, errors.New("the answer is empty")
	}
	for _, want := range accept.Contains {
		if !strings.Contains(answer.Text, want) {
			return ledger.ReasonContent, fmt.Errorf("the answer does not contain %q", want)
		}
	}
	if r.pattern != nil && !r.pattern.MatchString(answer.Text) {
		return ledger.ReasonContent, fmt.Errorf("the answer does not match %q", accept.Pattern)
	}
	return "", nil
}

// runCheck turns a panic into a rejection, since the caller cannot recover one
// on this goroutine.
func (r *run) runCheck(ctx context.Context, answer *Answer) (reason ledger.Reason, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the check panicked: %v", p)
		}
		if err != nil {
			reason = ledger.ReasonContent
		}
	}()
	return "", r.task.Check(ctx, *answer)
}

// validate reports whether the answer passed both content checks in time.
func (r *run) validate(answer *Answer) bool {
	reason, err := r.checkContent(answer, true)
	if err == nil && r.task.Check != nil {
		reason, err = r.awaitCheck(answer)
	}
	switch {
	case r.ending != nil:
	case err != nil:
		r.reject(reason, err)
	default:
		r.record(ledger.Event{Kind: ledger.Validate, Attempt: r.attempt.grant.Attempt})
	}
	return r.ending == nil
}

func (r *run) reject(reason ledger.Reason, cause error) {
	r.record(ledger.Event{Kind: ledger.Validate, Attempt: r.attempt.grant.Attempt, Reason: reason})
	r.end(reason, cause)
}

// awaitCheck runs the application's check aside, so that a slow one cannot
// hold the caller past the cutoff. One that ends late still goes on record.
func (r *run) awaitCheck(answer *Answer) (ledger.Reason, error) {
	type verdict struct {
		reason ledger.Reason
		err    error
	}
	e, number := r.envelope, r.attempt.grant.Attempt
	verdicts, answered := make(chan verdict), make(chan struct{})
	r.answered = answered
	e.busy.Go(func() {
		ctx, cancel := context.WithDeadline(withValues{e.lifetime, r.ctx}, r.cutoff.Add(r.config.Retry.Linger.Duration))
		defer cancel()
		reason, err := r.runCheck(ctx, answer)
		now := time.Now()
		if over(ctx, now) {
			return
		}
		inTime := verdicts
		if !now.Before(r.cutoff) {
			inTime = nil
		}
		select {
		case inTime <- verdict{reason, err}:
		case <-answered:
			r.record(ledger.Event{Kind: ledger.Validate, Attempt: number, Reason: reason})
		}
	})

	select {
	case v := <-verdicts:
		return v.reason, v.err
	case <-r.ctx.Done():
		r.interrupted(time.Now())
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
