package envelope

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/cutoff/cutoff/envelope/internal/core"
	"github.com/cutoff/cutoff/envelope/ledger"
)

// attempt is one HTTP exchange of a Converse call.
type attempt struct {
	*core.Attempt
	delivery *delivery
	client   *routeClient
	request  *http.Request
	exchange exchange
}

// exchange is a response with its body in memory, or the error in its place.
type exchange struct {
	response *http.Response
	err      error
}

// Do replays the exchange, which lets a second SDK client decode a late reply.
func (x exchange) Do(*http.Request) (*http.Response, error) { return x.response, x.err }

// Exchange implements [core.Transport].
func (a *attempt) Exchange() {
	growStackForSend(0)
	response, err := a.client.transport.Do(a.request)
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
}

func (a *attempt) settle(output *bedrockruntime.ConverseOutput, err error) {
	reply := a.reply(output, err)
	if pacer := a.client.pacer; pacer != nil && reply.Status == http.StatusTooManyRequests {
		pacer.Throttled()
	}
	a.Settle(reply)
}

// reply reads the SDK's result.
func (a *attempt) reply(output *bedrockruntime.ConverseOutput, err error) core.Reply {
	reply := core.Reply{Err: err}
	if raw := a.exchange.response; raw != nil {
		reply.Status = raw.StatusCode
		reply.Header = raw.Header
	}
	if err == nil {
		reply.StopReason = string(output.StopReason)
		reply.Usage = usageOf(output.Usage)
		return reply
	}
	if native, ok := errors.AsType[smithy.APIError](err); ok && native.ErrorCode() != "UnknownError" {
		reply.ErrorType = native.ErrorCode()
	}
	return reply
}

// usageOf is nil, for UNKNOWN, unless the reply gives both counts.
func usageOf(u *types.TokenUsage) *ledger.Usage {
	if u == nil || u.InputTokens == nil || u.OutputTokens == nil {
		return nil
	}
	return &ledger.Usage{
		Input:      int64(*u.InputTokens),
		Output:     int64(*u.OutputTokens),
		CacheRead:  int64(aws.ToInt32(u.CacheReadInputTokens)),
		CacheWrite: int64(aws.ToInt32(u.CacheWriteInputTokens)),
	}
}

// decoder is a client that only ever replays a stored exchange. The call that
// sent a late attempt cannot decode it: the SDK decodes all attempts of a call
// into one value, so late text would leak into a retry's answer.
var decoder = sync.OnceValue(func() *bedrockruntime.Client {
	// Nothing is sent, so there is nothing to address, sign or retry.
	decodeOnly := func(stack *middleware.Stack) error {
		stack.Build.Clear()
		stack.Finalize.Clear()
		return nil
	}
	return bedrockruntime.New(bedrockruntime.Options{
		Retryer: aws.NopRetryer{}, HTTPClient: exchange{}, APIOptions: []func(*middleware.Stack) error{decodeOnly},
	})
})

// HearLate implements [core.Transport].
func (a *attempt) HearLate(ctx context.Context) {
	replay := func(o *bedrockruntime.Options) { o.HTTPClient = a.exchange }
	output, err := decoder().Converse(context.Background(),
		&bedrockruntime.ConverseInput{ModelId: &a.Route.Model}, replay)
	var content core.Content
	if err == nil {
		content = a.delivery.content(a.answer(output))
	}
	a.SettleLate(ctx, a.reply(output, err), content)
}
