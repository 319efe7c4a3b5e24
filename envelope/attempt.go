package envelope

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/cutoff/cutoff/envelope/internal/core"
	"github.com/cutoff/cutoff/envelope/internal/dialect"
	"github.com/cutoff/cutoff/envelope/ledger"
)

// attempt is one HTTP exchange of a call.
type attempt struct {
	*core.Attempt
	delivery *delivery
	client   *routeClient
	request  *http.Request
	exchange exchange

	// dialect is nil if the SDK reads the reply. Otherwise read is what it made of a good status, and body its bytes.
	dialect *dialect.Dialect
	read    *dialect.Reply
	body    []byte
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
	var sent time.Time
	if a.dialect != nil {
		sent = time.Now()
	}
	response, err := a.client.transport.Do(a.request)
	if err != nil {
		a.exchange.err = err
		return
	}
	defer func(body io.Closer) { _ = body.Close() }(response.Body)
	readsItself := a.dialect != nil && response.StatusCode/100 == 2
	if readsItself && a.Call.Emit != nil {
		a.read = a.dialect.ReadStream(response.Body, sent, a.Attempt)
		response.Body = http.NoBody
		a.exchange.response = response
		return
	}

	reply, err := readAll(response.Body, response.ContentLength)
	if err != nil {
		a.exchange.err = err
		return
	}
	response.Body = io.NopCloser(bytes.NewReader(reply))
	a.exchange.response = response
	if readsItself {
		a.read = a.dialect.Read(response.Header, reply)
		a.body = reply
	}
}

// settle takes the SDK's result, and returns the attempt's error, which may have come within a stream.
func (a *attempt) settle(output *bedrockruntime.ConverseOutput, err error) error {
	reply := a.reply(output, err)
	throttled := reply.Status == http.StatusTooManyRequests || reply.ErrorType == "ThrottlingException"
	if pacer := a.client.pacer; pacer != nil && throttled {
		pacer.Throttled()
	}
	a.Settle(reply)
	return reply.Err
}

// reply reads the SDK's result.
func (a *attempt) reply(output *bedrockruntime.ConverseOutput, err error) core.Reply {
	reply := core.Reply{Err: err}
	if raw := a.exchange.response; raw != nil {
		reply.Status = raw.StatusCode
		reply.Header = raw.Header
	}
	switch read := a.read; {
	case read != nil:
		reply.Err = cmp.Or(typed(read.Err), err)
		reply.StopReason = read.StopReason
		reply.Usage = read.Usage
		reply.FirstToken = read.FirstToken
		reply.LongestGap = read.LongestGap
	case err == nil:
		reply.StopReason = string(output.StopReason)
		reply.Usage = usageOf(output.Usage)
	}
	if reply.Err == nil {
		return reply
	}
	if native, ok := errors.AsType[smithy.APIError](reply.Err); ok && native.ErrorCode() != "UnknownError" {
		reply.ErrorType = native.ErrorCode()
	}
	return reply
}

// typed gives an exception within a stream the type that the SDK would.
func typed(err error) error {
	e, ok := errors.AsType[*dialect.Exception](err)
	if !ok {
		return err
	}
	for _, native := range []smithy.APIError{
		&types.ThrottlingException{Message: &e.Message},
		&types.ServiceUnavailableException{Message: &e.Message},
		&types.InternalServerException{Message: &e.Message},
		&types.ValidationException{Message: &e.Message},
		&types.ModelStreamErrorException{Message: &e.Message},
		&types.ModelTimeoutException{Message: &e.Message},
	} {
		if native.ErrorCode() == e.Type {
			return native
		}
	}
	return &smithy.GenericAPIError{Code: e.Type, Message: e.Message}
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
	var output *bedrockruntime.ConverseOutput
	var err error
	if a.read == nil {
		// Every operation has the errors of Converse.
		replay := func(o *bedrockruntime.Options) { o.HTTPClient = a.exchange }
		output, err = decoder().Converse(context.Background(),
			&bedrockruntime.ConverseInput{ModelId: &a.Route.Model}, replay)
	}
	reply := a.reply(output, err)
	var content core.Content
	if reply.Err == nil {
		content = a.delivery.content(a.answer(output))
	}
	a.SettleLate(ctx, reply, content)
}
