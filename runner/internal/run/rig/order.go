package rig

import (
	"context"
	"slices"
	"time"

	"github.com/aws/smithy-go/middleware"

	"github.com/cutoff/cutoff/runner/internal/run/clock"
)

// Stages names the points on an attempt's way at which it can be deferred, in their order.
var Stages = []string{"failure", "reply", "send", "attempt"}

func stageNamed(name string) clock.Stage {
	return clock.Failure + clock.Stage(slices.Index(Stages, name))
}

// Defer makes a task, or any if it is [bedrock.AnyTask], wait at one of [Stages] from now on,
// each time until the clock is about to move. It reports false on a clock that cannot.
func (r *Rig) Defer(task, stage string) bool {
	return r.time.Defer(task, stageNamed(stage))
}

// Deferred reports whether some task is waiting at a stage now.
func (r *Rig) Deferred(stage string) bool { return r.time.Deferred(stageNamed(stage)) }

// orderAnswer keeps the answers to one task's deliveries, if they come together, in the order of delivery.
func (r *Rig) orderAnswer(t *task, number int) {
	r.mu.Lock()
	several := t.deliveries > 1
	r.mu.Unlock()
	if several {
		r.time.Park("", clock.Answer, t.order<<20+number)
	}
}

// checkTimer ends a slow check after the subject's own timers of that instant, and not among them.
func (r *Rig) checkTimer(t *task) func(time.Duration) <-chan struct{} {
	return func(d time.Duration) <-chan struct{} {
		ended := make(chan struct{})
		r.time.Schedule(d, clock.Check, t.order, func() { close(ended) })
		return ended
	}
}

func (r *Rig) park(ctx context.Context, stage clock.Stage) {
	t := deliveryOf(ctx)
	r.time.Park(t.ID, stage, t.order)
}

// addParking is an APIOption. Operations that have no retry loop are left alone.
func (r *Rig) addParking(stack *middleware.Stack) error {
	if _, retried := stack.Finalize.Get("Retry"); !retried {
		return nil
	}
	if err := stack.Finalize.Insert(attemptParking{r}, "Retry", middleware.After); err != nil {
		return err
	}
	return stack.Finalize.Add(sendParking{r}, middleware.After)
}

type attemptParking struct{ *Rig }

func (attemptParking) ID() string { return "CutoffParkAttempt" }

func (p attemptParking) HandleFinalize(
	ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (middleware.FinalizeOutput, middleware.Metadata, error) {
	p.park(ctx, clock.Attempt)
	out, metadata, err := next.HandleFinalize(ctx, in)
	if err != nil {
		// Attempts that time out together draw on one retry bucket.
		p.park(ctx, clock.Failure)
	}
	return out, metadata, err
}

type sendParking struct{ *Rig }

func (sendParking) ID() string { return "CutoffParkSend" }

func (p sendParking) HandleFinalize(
	ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (middleware.FinalizeOutput, middleware.Metadata, error) {
	p.park(ctx, clock.Send)
	return next.HandleFinalize(ctx, in)
}
