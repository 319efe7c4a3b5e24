package envelope

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cutoff/cutoff/envelope/ledger"
)

var errAttemptTimeout = errors.New("no reply within retry.attemptTimeout")

// attempt is one send that crossed the guard.
type attempt struct {
	grant Grant
	route *boundRoute
	call  int
	// final is set if this is the task's last call.
	final bool
	// until is when the task stops waiting for it.
	until time.Time
	// exchange is the transport's result, set before done is closed.
	exchange  exchange
	done      chan struct{}
	hangUp    context.CancelFunc
	abandoned bool
}

// exchange is a response with its body in memory, or the error in its place.
type exchange struct {
	response *http.Response
	err      error
}

// Do replays the exchange, which lets a second SDK client decode a late reply.
func (x exchange) Do(*http.Request) (*http.Response, error) { return x.response, x.err }

// install puts the run into the SDK's stack for one call.
func (r *run) install(o *bedrockruntime.Options) {
	o.Retryer, o.HTTPClient = sdkLayer{r}, guard{r}
	o.APIOptions = append(o.APIOptions, r.addMiddleware)
}

func (r *run) addMiddleware(stack *middleware.Stack) error {
	if gateway := r.config.Retry.Gateway; gateway.Guarded && gateway.Attempts > 1 {
		if err := stack.Finalize.Insert(gatewayLayer{r}, "Retry", middleware.After); err != nil {
			return err
		}
	}
	return stack.Finalize.Insert(attemptStep{r}, "ResolveAuthScheme", middleware.Before)
}

// attemptStep brackets each attempt: it waits for a slot before the request is
// signed, and settles the reply once the SDK has decoded it.
type attemptStep struct{ *run }

func (attemptStep) ID() string { return "EnvelopeAttempt" }

func (s attemptStep) HandleFinalize(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (out middleware.FinalizeOutput, metadata middleware.Metadata, err error) {
	s.attempt, s.failure.retryable, s.stream = nil, false, in.Request.(*smithyhttp.Request).GetStream()
	if slots := s.slots; slots != nil {
		if !s.awaitSlot(slots) {
			return out, metadata, s.ending
		}
		defer slots.release()
	}

	out, metadata, err = s.try(ctx, in, next)
	if a := s.attempt; a != nil && !a.abandoned {
		output, _ := out.Result.(*bedrockruntime.ConverseOutput)
		response := a.describe(output, err)
		if response.RetryAfter > 0 {
			s.state.notBefore = time.Now().Add(response.RetryAfter)
		}
		if pacer := a.route.pacer; pacer != nil && response.Status == http.StatusTooManyRequests {
			pacer.limiting.Store(true)
		}
		s.settle(a, response)
		if err != nil {
			s.failed(err, isRetryable(response))
		}
	}
	return out, metadata, err
}

func (r *run) failed(err error, retryable bool) {
	r.failure = failure{err: err, retryable: retryable}
	r.failures++
}

func (r *run) awaitSlot(slots *slots) bool {
	if !r.mayAttempt(time.Now(), 0) {
		return false
	}
	taken, full := slots.acquire(r.ctx, r.gate)
	switch {
	case full:
		r.end(ledger.ReasonAllocation, errNoSlot)
	case !r.mayAttempt(time.Now(), 0) && taken:
		slots.release()
	case !taken:
		r.end(ledger.ReasonTime, errTimeGate)
	}
	return r.ending == nil
}

// try takes an attempt to the guard, and again, signed afresh, for as long as it
// is queued behind other workers. The pause is outside the guard, so Stop never waits for it.
func (r *run) try(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	if r.config.Allocation.Queue == 0 {
		return next.HandleFinalize(ctx, in)
	}
	defer r.unpark()
	request := in.Request.(*smithyhttp.Request)
	for {
		out, metadata, err := next.HandleFinalize(ctx, middleware.FinalizeInput{Request: request.Clone()})
		if !r.parked || !errors.Is(err, ErrSlotsTaken) {
			return out, metadata, err
		}
		select {
		case <-time.After(min(r.slots.pause(), time.Until(r.gate))):
		case <-r.ctx.Done():
		}
		if err := request.RewindStream(); err != nil {
			r.end(ledger.ReasonError, err)
		}
		if !r.mayAttempt(time.Now(), 0) {
			return out, metadata, r.ending
		}
	}
}

func (r *run) park() bool {
	r.parked = r.parked || r.slots != nil && r.slots.park()
	return r.parked
}

func (r *run) unpark() {
	if r.parked {
		r.parked = false
		r.slots.unpark()
	}
}

// guard is the SDK's HTTP client, so it is the last step before the transport
// and sees every retry.
type guard struct{ *run }

func (g guard) Do(request *http.Request) (*http.Response, error) {
	body, err := g.ownBody(request)
	if err != nil {
		g.end(ledger.ReasonError, err)
		return nil, g.ending
	}
	a := g.dispatch()
	if a == nil && g.ending == nil {
		return nil, ErrSlotsTaken
	}
	g.unpark()
	if a == nil {
		return nil, g.ending
	}
	g.attempt = a
	g.send(a, request, body)

	var timeout <-chan time.Time
	if a.until.Before(g.cutoff) {
		timer := time.NewTimer(time.Until(a.until))
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-a.done:
	case <-timeout:
	case <-g.ctx.Done():
	}

	// The clock decides, not the select: a reply at the instant of a timeout is late.
	now := time.Now()
	if !g.interrupted(now) && now.Before(a.until) {
		return a.exchange.response, a.exchange.err
	}
	if g.ending != nil {
		g.abandon(a, g.ending.reason)
		return nil, g.ending
	}
	g.abandon(a, ledger.ReasonTime)
	g.failed(errAttemptTimeout, true)
	return nil, errAttemptTimeout
}

// ownBody gives an attempt a reader of its own. The SDK closes and rewinds the
// call's reader while an abandoned attempt may still be uploading.
func (r *run) ownBody(request *http.Request) (*bytes.Reader, error) {
	if shared, ok := r.stream.(*bytes.Reader); ok && int64(shared.Len()) == request.ContentLength {
		return new(*shared), nil
	}
	data, err := readAll(request.Body, request.ContentLength)
	return bytes.NewReader(data), err
}

// dispatch takes every decision on one send, in one order with Stop. It
// returns nil if the attempt must not go, with the delivery ended or parked.
func (r *run) dispatch() *attempt {
	e := r.envelope
	if authority := e.options.Authority; authority != nil {
		if err := authority(r.ctx); err != nil && !r.interrupted(time.Now()) {
			r.end(ledger.ReasonBinding, fmt.Errorf("authority: %w", err))
		}
	}

	e.boundary.RLock()
	defer e.boundary.RUnlock()
	now := time.Now()
	if !r.mayAttempt(now, 0) {
		return nil
	}
	a := &attempt{route: r.route, call: r.call, final: r.call == r.config.Calls-1, until: r.cutoff, done: make(chan struct{})}
	if timeout := r.config.Retry.AttemptTimeout.Duration; timeout > 0 && timeout < r.cutoff.Sub(now) {
		a.until = now.Add(timeout)
	}
	var err error
	a.grant, err = e.options.Store.Dispatch(r.ctx, Claim{
		Task: r.state.id, Call: r.call, Intake: r.state.intake, Offline: r.state.offline,
		Now: now, Until: a.until, Units: r.route.reservation(r.inputTokens, r.ceiling),
	})
	if err != nil {
		if !errors.Is(err, ErrSlotsTaken) || !r.park() {
			r.refused(err)
		}
		return nil
	}

	// The store may have been slow.
	if now = time.Now(); r.mayAttempt(now, 0) {
		err = r.commit(ledger.Event{Kind: ledger.Dispatch, Time: now, Attempt: a.grant.Attempt, Layer: r.layer, Request: &ledger.Request{
			Revision: r.config.Revision, Fallback: r.route == r.fallback, Call: r.call + 1, MaxTokens: r.ceiling,
			InputTokens: r.inputTokens, InputSource: r.inputSource, Reserved: a.grant.Units,
		}})
		switch {
		case err != nil:
			r.end(ledger.ReasonError, err)
		case e.options.Ledger == nil || r.mayAttempt(time.Now(), 0):
			r.state.sends[r.call] = a.grant.Sends
			return a
		default:
			// The ledger was slow. A crash before this is on record leaves the attempt unknown, the safe side.
			r.record(ledger.Event{Kind: ledger.Unsent, Attempt: a.grant.Attempt, Reason: r.ending.reason})
		}
	}
	r.account(Settlement{Grant: a.grant})
	return nil
}

// send runs the transport on a goroutine that can outlive the task's wait.
func (r *run) send(a *attempt, request *http.Request, body io.Reader) {
	var ctx context.Context
	ctx, a.hangUp = context.WithCancel(context.WithoutCancel(request.Context()))
	request = request.WithContext(ctx)
	request.Body = io.NopCloser(body)

	r.envelope.busy.Go(func() {
		growStackForSend(0)
		defer close(a.done)
		defer a.hangUp()
		response, err := a.route.transport.Do(request)
		if err != nil {
			a.exchange.err = err
			return
		}
		defer func(body io.Closer) { _ = body.Close() }(response.Body)
		reply, err := readAll(response.Body, response.ContentLength)
		if err != nil {
			a.exchange.err = err
			return
		}
		response.Body = io.NopCloser(bytes.NewReader(reply))
		a.exchange.response = response
	})
}

// readAll reads r into one allocation when its size is known and believable.
func readAll(r io.Reader, size int64) ([]byte, error) {
	const believable = 32 << 20
	if size <= 0 || size > believable {
		return io.ReadAll(r)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}
