package envelope

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/cutoff/cutoff/envelope/ledger"
)

const (
	errorReset = "reset"
	// maxLabel bounds text from the service that reaches the ledger.
	maxLabel = 128
	// maxRetryAfter keeps an absurd header from overflowing a duration.
	maxRetryAfter = 365 * 24 * time.Hour
)

// describe turns the SDK's result for an attempt into its ledger form.
func (a *attempt) describe(output *bedrockruntime.ConverseOutput, err error) *ledger.Response {
	raw := a.exchange.response
	if raw == nil {
		return &ledger.Response{Error: errorReset}
	}
	response := &ledger.Response{Status: raw.StatusCode, RequestID: label(raw.Header.Get("X-Amzn-Requestid"))}
	if err == nil {
		response.StopReason, response.Usage, response.Final = label(string(output.StopReason)), a.route.usage(output.Usage), a.final
		return response
	}

	response.RetryAfter = retryAfter(raw.Header)
	var native smithy.APIError
	switch {
	case errors.As(err, &native) && native.ErrorCode() != "UnknownError":
		response.Error = label(native.ErrorCode())
	case raw.StatusCode < http.StatusMultipleChoices:
		response.Error = "DeserializationError"
	default:
		response.Error = strconv.Itoa(raw.StatusCode)
	}
	switch response.Error {
	case "ThrottlingException", "ModelNotReadyException", "ValidationException", "ResourceNotFoundException",
		"AccessDeniedException", "UnrecognizedClientException", "ExpiredTokenException",
		"InvalidSignatureException", "IncompleteSignatureException", "MissingAuthenticationTokenException":
		// Only these are known to come before inference. Anything else may have been paid for.
		response.Usage = &ledger.Usage{}
	}
	return response
}

func label(text string) string { return text[:min(len(text), maxLabel)] }

func isRetryable(r *ledger.Response) bool {
	if r.Error == "ModelTimeoutException" {
		return false
	}
	return r.Error == errorReset || r.Status == http.StatusTooManyRequests || r.Status >= http.StatusInternalServerError
}

// usage is nil, for UNKNOWN, unless the reply gives both counts.
func (b *boundRoute) usage(u *types.TokenUsage) *ledger.Usage {
	if u == nil || u.InputTokens == nil || u.OutputTokens == nil {
		return nil
	}
	usage := &ledger.Usage{
		Input:      int64(*u.InputTokens),
		Output:     int64(*u.OutputTokens),
		CacheRead:  int64(aws.ToInt32(u.CacheReadInputTokens)),
		CacheWrite: int64(aws.ToInt32(u.CacheWriteInputTokens)),
	}
	if min(usage.Input, usage.Output, usage.CacheRead, usage.CacheWrite) < 0 {
		return nil
	}
	usage.Units = usage.Input + usage.CacheWrite + usage.Output*b.Burndown
	return usage
}

// retryAfter is the longer of Retry-After (seconds or a date), which the SDK
// never reads, and x-amz-retry-after (milliseconds), which it caps.
func retryAfter(header http.Header) (wait time.Duration) {
	number := func(text string, unit time.Duration) time.Duration {
		if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
			return time.Duration(min(n*float64(unit), float64(maxRetryAfter)) + 0.5)
		}
		return 0
	}
	if text := header.Get("Retry-After"); text != "" {
		wait = number(text, time.Second)
		if date, err := http.ParseTime(text); err == nil {
			wait = min(time.Until(date), maxRetryAfter)
		}
	}
	if text := header.Get("X-Amz-Retry-After"); text != "" {
		wait = max(wait, number(text, time.Millisecond))
	}
	return max(wait, 0)
}

// settle records a reply, and replaces the reservation if its usage is known.
func (r *run) settle(a *attempt, response *ledger.Response) {
	r.record(ledger.Event{Kind: ledger.Reply, Attempt: a.grant.Attempt, Response: response})
	settlement := Settlement{Grant: a.grant, Units: a.grant.Units, Unknown: response.Usage == nil, Late: response.Late}
	switch {
	case response.Usage != nil:
		settlement.Units = response.Usage.Units
	case response.Late:
		return
	}
	if !response.Late && response.RetryAfter > 0 {
		settlement.NotBefore = r.state.notBefore
	}
	r.account(settlement)
}

// account ignores a store's failure, which leaves the whole reservation held: the
// safe side. A slow store keeps no caller waiting past the cutoff or Stop.
func (r *run) account(s Settlement) { _ = r.envelope.options.Store.Settle(r.ctx, s) }

// abandon ends the wait for an attempt. Its reservation stays held, and it is
// listened to for the linger period.
func (r *run) abandon(a *attempt, reason ledger.Reason) {
	e := r.envelope
	a.abandoned = true
	r.record(ledger.Event{Kind: ledger.Abandon, Attempt: a.grant.Attempt, Reason: reason})
	r.account(Settlement{Grant: a.grant, Units: a.grant.Units, Unknown: true})
	if r.config.Retry.Linger.Duration == 0 {
		a.hangUp()
		return
	}

	ctx, cancel := context.WithTimeout(e.lifetime, r.config.Retry.Linger.Duration)
	e.busy.Go(func() {
		defer cancel()
		select {
		case <-a.done:
			r.hearLate(ctx, a)
		case <-ctx.Done():
			a.hangUp()
		}
	})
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

// hearLate settles a late reply, and checks its content only to name the disposition.
func (r *run) hearLate(ctx context.Context, a *attempt) {
	output, err := decoder().Converse(context.Background(), &bedrockruntime.ConverseInput{ModelId: &a.route.Model},
		func(o *bedrockruntime.Options) { o.HTTPClient = a.exchange })
	response := a.describe(output, err)
	response.Late = true
	r.settle(a, response)
	if err != nil {
		return
	}

	answer := r.newAnswer(a, output)
	reason, err := r.checkContent(answer, a.final)
	if err == nil && a.final && r.task.Check != nil {
		reason, err = r.runCheck(ctx, answer)
		if over(ctx, time.Now()) {
			return
		}
	}
	if a.final || err != nil {
		r.record(ledger.Event{Kind: ledger.Validate, Attempt: a.grant.Attempt, Reason: reason})
	}
}
