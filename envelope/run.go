package envelope

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/cutoff/cutoff/envelope/ledger"
)

var (
	errStopped  = errors.New("stopped")
	errCutoff   = errors.New("the cutoff came")
	errTimeGate = errors.New("too little time is left for an attempt")
	errAttempts = errors.New("no attempts are left")
	errNoSlot   = errors.New("every slot and place in the queue is taken")
)

// run is one delivery of a task. Its fields belong to the caller's goroutine,
// apart from those set in begin, which do not change.
type run struct {
	*settings
	envelope *Envelope
	task     *Task
	state    *taskState
	// ctx ends at the cutoff, at Stop, or when the caller gives up.
	ctx    context.Context
	cancel context.CancelFunc
	// stopped is never cleared, so nothing begun before a Stop survives a resumption.
	stopped atomic.Bool
	// An attempt must go strictly before gate, and a release before cutoff.
	gate, cutoff      time.Time
	first, registered bool
	// answered is closed when Do returns. It exists only while a check runs.
	answered chan struct{}

	// The call in hand.
	call        int
	route       *boundRoute
	ceiling     int32
	inputTokens int64
	inputSource ledger.InputSource
	layer       ledger.Layer
	sdkAttempts int
	sdkWait     time.Duration
	stream      io.Reader

	// parked is set while the attempt in hand is queued for a shared store's slot.
	parked bool

	attempt  *attempt
	failure  failure
	failures int
	// ending is set, once, by whatever decides that nothing more will be sent.
	ending *ending
}

// failure is what the retry layers need to know of the latest failed attempt.
type failure struct {
	err       error
	retryable bool
}

// ending is why a delivery ended without a release. As an error, it tells the SDK not to retry.
type ending struct {
	reason ledger.Reason
	cause  error
	// wait is the delay that the time gate refused.
	wait time.Duration
}

func (e *ending) Error() string        { return e.cause.Error() }
func (e *ending) RetryableError() bool { return false }

func (r *run) end(reason ledger.Reason, cause error) {
	if r.ending == nil {
		r.ending = &ending{reason: reason, cause: cause}
	}
}

// interrupted reports whether the delivery is over, and ends it if Stop, the
// cutoff or the caller says so.
func (r *run) interrupted(now time.Time) bool {
	switch {
	case r.ending != nil:
	case r.stopped.Load():
		r.end(ledger.ReasonStop, errStopped)
	case !now.Before(r.cutoff):
		r.end(ledger.ReasonTime, errCutoff)
	case r.ctx.Err() != nil:
		r.end(ledger.ReasonCanceled, r.ctx.Err())
	}
	return r.ending != nil
}

// mayAttempt checks Stop, attempts and then time for a send after wait, and
// ends the delivery if one refuses.
func (r *run) mayAttempt(now time.Time, wait time.Duration) bool {
	switch {
	case r.ending != nil:
	case !r.stopped.Load() && slices.Max(r.state.sends[r.call:r.config.Calls]) >= r.config.Retry.MaxAttempts:
		// There is no point in making a call again if a later one cannot follow.
		r.end(ledger.ReasonAttempts, errAttempts)
	case r.interrupted(now):
	case wait >= r.gate.Sub(now):
		r.ending = &ending{reason: ledger.ReasonTime, cause: errTimeGate, wait: wait}
	}
	return r.ending == nil
}

// deliver runs the worker layer, and returns the answer if it is released.
func (r *run) deliver() *Answer {
	if !r.admit() {
		return nil
	}
	worker := r.config.Retry.Worker
	for try := 1; ; try++ {
		if answer := r.makeCalls(); answer != nil {
			if r.validate(answer) && r.release() {
				return answer
			}
			return nil
		}
		if try == worker.Attempts {
			r.end(ledger.ReasonAttempts, errAttempts)
		}
		// The next try begins with the first call, so that one needs an attempt left too.
		if r.call = 0; !r.backOff(ledger.LayerWorker, worker, try) {
			return nil
		}
	}
}

func (r *run) admit() bool {
	config := &r.config
	r.state.mu.Lock()
	released, sent := r.state.history.Released, len(r.state.history.Attempts) > 0
	r.state.mu.Unlock()

	r.layer = ledger.LayerFirst
	if sent {
		r.layer = ledger.LayerWorker
	}
	switch {
	case released:
		r.end("", ErrAlreadyReleased)
	case config.Accept.NeedsCheck && r.task.Check == nil:
		r.end(ledger.ReasonBinding, errors.New("the charter has a shape for the answer, so the task needs a Check"))
	case config.Calls > 1 && r.task.Next == nil:
		r.end(ledger.ReasonBinding, errors.New("the charter has several calls a task, so the task needs a Next"))
	}
	// A redelivery still owes the delay that the service asked of the last one.
	now := time.Now()
	wait := max(r.state.notBefore.Sub(now), 0)
	return r.mayAttempt(now, wait) && (wait == 0 || r.sleep(r.layer, wait))
}

// makeCalls makes each of the task's calls in turn, and returns the last reply.
func (r *run) makeCalls() *Answer {
	input, tokens := r.task.Input, r.task.InputTokens
	for r.call = 0; ; r.call++ {
		answer := r.converse(input, tokens)
		if answer == nil || r.attempt.final {
			return answer
		}
		if reason, err := r.checkContent(answer, false); err != nil {
			r.reject(reason, err)
			return nil
		}
		var err error
		if input, tokens, err = r.task.Next(r.ctx, *answer); r.interrupted(time.Now()) {
			return nil
		} else if err != nil {
			r.reject(ledger.ReasonContent, err)
			return nil
		}
		r.layer = ledger.LayerFirst
	}
}

// converse runs the application layer for one call. It returns nil, without
// ending the delivery, if that layer's tries run out.
func (r *run) converse(input *bedrockruntime.ConverseInput, tokens int64) *Answer {
	app := r.config.Retry.App
	for try := 1; ; try++ {
		if r.fallback != nil && r.failures >= r.config.Fallback.After {
			r.route = r.fallback
		}
		bound, err := r.route.bind(input, r.primary)
		if err == nil && try == 1 {
			err = r.measure(bound, tokens)
		}
		if err != nil {
			r.end(ledger.ReasonBinding, err)
			return nil
		}

		r.ceiling = *bound.InferenceConfig.MaxTokens
		r.sdkAttempts, r.failure.retryable = 0, false
		growStack(0)
		output, err := r.route.client.Converse(r.ctx, bound, r.install)
		if err == nil {
			r.failure = failure{}
			return r.newAnswer(r.attempt, output)
		}
		if r.interrupted(time.Now()) {
			return nil
		}
		if r.failure.err = err; !r.failure.retryable {
			r.end(ledger.ReasonError, err)
			return nil
		}
		if try == app.Attempts || !r.backOff(ledger.LayerApp, app, try) {
			return nil
		}
	}
}

// release hands the answer over, in one order with Stop.
func (r *run) release() bool {
	e := r.envelope
	e.boundary.RLock()
	defer e.boundary.RUnlock()
	now := time.Now()
	if r.interrupted(now) {
		return false
	}
	if err := e.options.Store.Release(r.ctx, r.attempt.grant, now); err != nil {
		r.refused(err)
		return false
	}
	// The store may have been slow. It put this release before any Stop, and will
	// tell later deliveries that it was made, so only the cutoff may still drop it.
	if now = time.Now(); !now.Before(r.cutoff) {
		r.end(ledger.ReasonTime, errCutoff)
		return false
	}
	if err := r.commit(ledger.Event{Kind: ledger.Release, Time: now, Attempt: r.attempt.grant.Attempt}); err != nil {
		r.end(ledger.ReasonError, err)
		return false
	}
	return !r.withhold()
}

// withhold takes a release back if the cutoff came while the ledger was being written.
func (r *run) withhold() bool {
	if r.envelope.options.Ledger == nil || time.Now().Before(r.cutoff) {
		return false
	}
	r.record(ledger.Event{Kind: ledger.Withheld, Attempt: r.attempt.grant.Attempt, Reason: ledger.ReasonTime})
	r.end(ledger.ReasonTime, errCutoff)
	return true
}

// refused ends the delivery for an error from the store.
func (r *run) refused(err error) {
	var refusal Refusal
	switch {
	case errors.Is(err, ErrAlreadyReleased):
		r.end("", err)
	case errors.As(err, &refusal):
		r.end(ledger.Reason(refusal), err)
	case !r.interrupted(time.Now()):
		r.end(ledger.ReasonError, err)
	}
}
