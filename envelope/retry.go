package envelope

import (
	"context"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cutoff/cutoff/envelope/ledger"
)

const (
	maxBackoff = 20 * time.Second
	// The first waits of the SDK's standard retryer.
	sdkThrottleBackoff  = time.Second
	sdkTransientBackoff = 50 * time.Millisecond
)

// backoff is the wait after a layer's try-th failure. Jitter depends only on
// the seed, the task and its attempts, so that a run can be repeated.
func (r *run) backoff(first time.Duration, try int, jitter bool) time.Duration {
	wait, limit := first, max(first, maxBackoff)
	for ; try > 1 && wait > 0 && wait < limit; try-- {
		wait = min(2*wait, limit)
	}
	if !jitter || wait == 0 {
		return wait
	}
	return r.jitter(wait, r.attempt.grant.Attempt)
}

func (r *run) jitter(limit time.Duration, attempt int) time.Duration {
	id := fnv.New64a()
	_, _ = id.Write([]byte(r.state.id))
	source := rand.NewPCG(r.envelope.options.Seed+uint64(attempt), id.Sum64())
	return time.Duration(rand.New(source).Int64N(int64(limit)))
}

// planRetry decides, before any sleep, whether another attempt may follow backoff.
func (r *run) planRetry(backoff time.Duration) (wait time.Duration, ok bool) {
	now := time.Now()
	wait = max(backoff, r.state.notBefore.Sub(now))
	return wait, r.mayAttempt(now, wait)
}

// backOff sleeps before a layer's next try, and reports whether to make it.
func (r *run) backOff(name ledger.Layer, layer Layer, try int) bool {
	if r.ending != nil {
		return false
	}
	wait, ok := r.planRetry(r.backoff(layer.Backoff.Duration, try, layer.Jitter == "full"))
	return ok && r.sleep(name, wait)
}

func (r *run) schedule(layer ledger.Layer, wait time.Duration) {
	r.layer = layer
	r.record(ledger.Event{Kind: ledger.Retry, Layer: layer, Wait: wait})
}

func (r *run) sleep(layer ledger.Layer, wait time.Duration) bool {
	r.schedule(layer, wait)
	r.pause(wait)
	return !r.interrupted(time.Now())
}

func newRetryer(settings SDKRetry) aws.RetryerV2 {
	attempts := func(o *retry.StandardOptions) { o.MaxAttempts = settings.Attempts }
	if settings.Mode == "adaptive" {
		return retry.NewAdaptiveMode(func(o *retry.AdaptiveModeOptions) {
			// The pacer does the waiting.
			o.StandardOptions, o.FailOnNoAttemptTokens = append(o.StandardOptions, attempts), true
		})
	}
	return retry.NewStandard(attempts)
}

// sdkLayer is the retryer of one call. The route's real retryer keeps its say
// on errors, its retry bucket and its rate limiter; this adds the task's gates.
type sdkLayer struct{ *run }

var _ aws.RetryerV2 = sdkLayer{}

func (s sdkLayer) MaxAttempts() int { return s.route.retryer.MaxAttempts() }

// GetInitialToken is never called on a retryer that has GetAttemptToken.
func (sdkLayer) GetInitialToken() func(error) error { return func(error) error { return nil } }

func (s sdkLayer) GetAttemptToken(ctx context.Context) (func(error) error, error) {
	s.sdkAttempts++
	if pacer := s.route.pacer; pacer != nil {
		return s.pace(ctx, pacer)
	}
	return s.route.retryer.GetAttemptToken(ctx)
}

// IsErrorRetryable applies the gates. Refusing later, in RetryDelay, would lose
// the typed error and drain the retry bucket.
func (s sdkLayer) IsErrorRetryable(err error) bool {
	if s.ending != nil || !s.failure.retryable || s.sdkAttempts >= s.MaxAttempts() || !s.route.retryer.IsErrorRetryable(err) {
		return false
	}
	first := sdkTransientBackoff
	if retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool() {
		first = sdkThrottleBackoff
	}
	var ok bool
	s.sdkWait, ok = s.planRetry(s.backoff(first, s.sdkAttempts, true))
	return ok
}

func (s sdkLayer) GetRetryToken(ctx context.Context, cause error) (func(error) error, error) {
	release, err := s.route.retryer.GetRetryToken(ctx, cause)
	if err != nil {
		s.record(ledger.Event{Kind: ledger.Retry, Layer: ledger.LayerSDK, Reason: ledger.ReasonRetryQuota})
	}
	return release, err
}

func (s sdkLayer) RetryDelay(int, error) (time.Duration, error) {
	s.schedule(ledger.LayerSDK, s.sdkWait)
	return s.sdkWait, nil
}

// gatewayLayer resends inside one SDK attempt, through the guard.
type gatewayLayer struct{ *run }

func (gatewayLayer) ID() string { return "EnvelopeGateway" }

func (g gatewayLayer) HandleFinalize(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	gateway := g.config.Retry.Gateway.Layer
	request := in.Request.(*smithyhttp.Request)
	for try := 1; ; try++ {
		out, metadata, err := next.HandleFinalize(ctx, middleware.FinalizeInput{Request: request.Clone()})
		if err == nil || !g.failure.retryable || try == gateway.Attempts || !g.backOff(ledger.LayerGateway, gateway, try) {
			return out, metadata, err
		}
		if err := request.RewindStream(); err != nil {
			g.end(ledger.ReasonError, err)
			return out, metadata, g.ending
		}
	}
}
