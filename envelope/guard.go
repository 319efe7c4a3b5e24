package envelope

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// install puts the call into the SDK's stack.
func (c *call) install(o *bedrockruntime.Options) {
	o.Retryer = sdkLayer{c}
	o.HTTPClient = guard{c}
	o.APIOptions = append(o.APIOptions, c.addMiddleware)
}

func (c *call) addMiddleware(stack *middleware.Stack) error {
	if gateway := c.delivery.Config.Retry.Gateway; gateway.Guarded && gateway.Attempts > 1 {
		if err := stack.Finalize.Insert(gatewayLayer{c}, "Retry", middleware.After); err != nil {
			return err
		}
	}
	if c.Emit != nil {
		// The attempt reads the frames itself. Left in, this step would only find none.
		_, _ = stack.Deserialize.Remove("OperationEventStreamDeserializer")
	}
	return stack.Finalize.Insert(attemptStep{c}, "ResolveAuthScheme", middleware.Before)
}

// attemptStep brackets each attempt: it waits for a slot before the request is
// signed, and settles the reply once the SDK has decoded it.
type attemptStep struct{ *call }

func (attemptStep) ID() string { return "EnvelopeAttempt" }

func (s attemptStep) HandleFinalize(
	ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (out middleware.FinalizeOutput, metadata middleware.Metadata, err error) {
	request := in.Request.(*smithyhttp.Request)
	s.attempt = nil
	s.body = request.GetStream()
	err = s.InTurn(func(again bool) (err error) {
		if again && !s.rewind(request) {
			return s.delivery.Err()
		}
		if s.delivery.Config.Allocation.Queue > 0 {
			// A queued attempt may have to be signed again.
			in.Request = request.Clone()
		}
		out, metadata, err = next.HandleFinalize(ctx, in)
		if s.attempt != nil {
			output, _ := out.Result.(*bedrockruntime.ConverseOutput)
			err = s.attempt.settle(output, err)
		}
		return err
	})
	return out, metadata, err
}

func (c *call) rewind(request *smithyhttp.Request) bool {
	err := request.RewindStream()
	if err != nil {
		c.delivery.End(ledger.ReasonError, err)
	}
	return err == nil
}

// guard is the SDK's HTTP client, so it is the last step before the transport
// and sees every retry.
type guard struct{ *call }

func (g guard) Do(request *http.Request) (*http.Response, error) {
	body, err := g.ownBody(request)
	if err != nil {
		g.delivery.End(ledger.ReasonError, err)
		return nil, g.delivery.Err()
	}
	dispatched, err := g.Dispatch()
	if err != nil {
		return nil, err
	}

	a := &attempt{Attempt: dispatched, delivery: g.delivery, client: g.client, dialect: g.dialect}
	a.request = request.WithContext(dispatched.Detach(request.Context()))
	a.request.Body = io.NopCloser(body)
	if err := a.Await(a); err != nil {
		return nil, err
	}
	g.attempt = a
	return a.exchange.Do(request)
}

// ownBody gives an attempt a reader of its own. The SDK closes and rewinds the
// call's reader while an abandoned attempt may still be uploading.
func (c *call) ownBody(request *http.Request) (*bytes.Reader, error) {
	if shared, ok := c.body.(*bytes.Reader); ok && int64(shared.Len()) == request.ContentLength {
		return new(*shared), nil
	}
	data, err := readAll(request.Body, request.ContentLength)
	return bytes.NewReader(data), err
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
