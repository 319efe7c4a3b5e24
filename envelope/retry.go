package envelope

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// The first waits of the SDK's standard retryer.
const (
	sdkThrottleBackoff  = time.Second
	sdkTransientBackoff = 50 * time.Millisecond
)

func newRetryer(settings SDKRetry) aws.RetryerV2 {
	attempts := func(o *retry.StandardOptions) { o.MaxAttempts = settings.Attempts }
	if settings.Mode == "adaptive" {
		return retry.NewAdaptiveMode(func(o *retry.AdaptiveModeOptions) {
			// The pacer does the waiting.
			o.StandardOptions = append(o.StandardOptions, attempts)
			o.FailOnNoAttemptTokens = true
		})
	}
	return retry.NewStandard(attempts)
}

// sdkLayer is the retryer of one call. The route's real retryer keeps its say
// on errors, its retry bucket and its rate limiter; this adds the task's gates.
type sdkLayer struct{ *call }

var _ aws.RetryerV2 = sdkLayer{}

func (s sdkLayer) MaxAttempts() int { return s.client.retryer.MaxAttempts() }

// GetInitialToken is never called on a retryer that has GetAttemptToken.
func (sdkLayer) GetInitialToken() func(error) error { return func(error) error { return nil } }

func (s sdkLayer) GetAttemptToken(ctx context.Context) (release func(error) error, err error) {
	s.sdkAttempts++
	if s.client.pacer == nil {
		return s.client.retryer.GetAttemptToken(ctx)
	}
	allowed := s.client.pacer.Await(s.Call, func() bool {
		release, err = s.client.retryer.GetAttemptToken(ctx)
		return err == nil
	})
	if !allowed {
		return nil, s.delivery.Err()
	}
	return release, nil
}

// IsErrorRetryable applies the gates. Refusing later, in RetryDelay, would lose
// the typed error and drain the retry bucket.
func (s sdkLayer) IsErrorRetryable(err error) (ok bool) {
	// The SDK comes to the same answer for a throttle, but only after a dozen searches of the error.
	_, throttled := errors.AsType[*types.ThrottlingException](err)
	// It would take any error within a stream for a final one, by the status.
	inStream := s.attempt != nil && s.attempt.read != nil
	if !throttled && !inStream && !s.client.retryer.IsErrorRetryable(err) {
		return false
	}
	layer := Layer{Attempts: s.MaxAttempts(), Backoff: Duration{Duration: sdkTransientBackoff}, Jitter: "full"}
	if throttled || retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool() {
		layer.Backoff.Duration = sdkThrottleBackoff
	}
	s.sdkWait, ok = s.PlanRetry(layer, s.sdkAttempts)
	return ok
}

func (s sdkLayer) GetRetryToken(ctx context.Context, cause error) (func(error) error, error) {
	release, err := s.client.retryer.GetRetryToken(ctx, cause)
	if err != nil {
		s.NotRetrying(ledger.LayerSDK, ledger.ReasonRetryQuota)
	}
	return release, err
}

func (s sdkLayer) RetryDelay(int, error) (time.Duration, error) {
	s.Retrying(ledger.LayerSDK, s.sdkWait)
	return s.sdkWait, nil
}

// gatewayLayer resends inside one SDK attempt, through the guard.
type gatewayLayer struct{ *call }

func (gatewayLayer) ID() string { return "EnvelopeGateway" }

func (g gatewayLayer) HandleFinalize(
	ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (middleware.FinalizeOutput, middleware.Metadata, error) {
	gateway := g.delivery.Config.Retry.Gateway.Layer
	request := in.Request.(*smithyhttp.Request)
	for try := 1; ; try++ {
		out, metadata, err := next.HandleFinalize(ctx, middleware.FinalizeInput{Request: request.Clone()})
		if err == nil || !g.Retry(ledger.LayerGateway, gateway, try) {
			return out, metadata, err
		}
		if !g.rewind(request) {
			return out, metadata, g.delivery.Err()
		}
	}
}
