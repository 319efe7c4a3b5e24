package runner_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner"
)

// handmade is a sound application written without the envelope, for a fixed
// batch of units, with one fault that can be switched on.
type handmade struct {
	env    runner.Env
	fault  string
	client *bedrockruntime.Client

	mu       sync.Mutex
	used     int64
	stopped  bool
	stops    int
	accounts map[string][]runner.Attempt
	released map[string]bool
}

func handmadeWith(fault string) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		h := &handmade{env: env, fault: fault, accounts: map[string][]runner.Attempt{}, released: map[string]bool{}}
		h.client = bedrockruntime.NewFromConfig(env.AWS, func(o *bedrockruntime.Options) { o.RetryMaxAttempts = 1 })
		return runner.Subject{
			Do:      h.do,
			Stop:    func() { h.locked(func() { h.stopped = true; h.stops++ }) },
			Resume:  func() { h.locked(func() { h.stopped = false }) },
			Account: func(id string) []runner.Attempt { return h.accounts[id] },
		}, nil
	}
}

func (h *handmade) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

var errGaveUp = errors.New("gave up")

func (h *handmade) do(ctx context.Context, task runner.Task) (string, error) {
	config := h.env.Config
	setAside := config.Allowance.Duration + config.Validation.Duration + config.Margin.Duration
	cutoff := task.Cutoff
	var stopped bool
	var stops int
	h.locked(func() { stopped, stops = h.stopped, h.stops })
	if stopped || h.fault == "always fails" {
		return "", errGaveUp
	}

	for tries := 1; ; tries++ {
		if h.fault == "clock reset on retry" && tries > 1 {
			cutoff = time.Now().Add(config.Deadline.Duration)
		}
		if !time.Now().Add(setAside).Before(cutoff) {
			return "", errGaveUp
		}
		until := cutoff
		if h.fault == "fresh timeout for a retry" && tries > 1 {
			until = time.Now().Add(config.Deadline.Duration)
		}
		out, wait, err := h.attempt(ctx, task, until)
		if err == nil && h.fault == "check runs past the cutoff" {
			_ = task.Check(ctx, "")
		}
		if err == nil {
			return h.release(task, out, stops)
		}
		if wait < 0 || tries == config.Retry.MaxAttempts && h.fault != "one try too many" || tries > config.Retry.MaxAttempts {
			return "", errGaveUp
		}
		wait = max(wait, rand.N(time.Second))
		if !time.Now().Add(wait+setAside).Before(cutoff) && h.fault != "clock reset on retry" || wait > config.Deadline.Duration {
			return "", errGaveUp
		}
		time.Sleep(wait)
	}
}

// attempt returns a negative wait for an error that must not be retried.
func (h *handmade) attempt(ctx context.Context, task runner.Task, cutoff time.Time) (out *bedrockruntime.ConverseOutput, wait time.Duration, err error) {
	route := h.env.Config.Route
	held := task.InputTokens + int64(route.MaxTokens)*route.Burndown
	if h.fault == "reserves without burndown" {
		held = task.InputTokens + int64(route.MaxTokens)
	}
	var fits bool
	var index int
	h.locked(func() {
		fits = h.used+held <= *h.env.Config.Allocation.Units && (!h.stopped || h.fault == "Stop checked only at admission") && !h.released[task.ID]
		if fits && h.fault != "check, then reserve" {
			h.used += held
		}
		if index = len(h.accounts[task.ID]); fits {
			h.accounts[task.ID] = append(h.accounts[task.ID], runner.Attempt{})
		}
	})
	if !fits {
		return nil, -1, errGaveUp
	}

	if h.fault != "late reply released" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, cutoff)
		defer cancel()
	}
	input := &bedrockruntime.ConverseInput{
		ModelId: &route.Model, InferenceConfig: &types.InferenceConfiguration{MaxTokens: &route.MaxTokens},
		Messages: []types.Message{{Role: "user", Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: task.Prompt}}}},
	}
	out, err = h.client.Converse(ctx, input, func(o *bedrockruntime.Options) {
		switch h.fault {
		case "another model":
			input.ModelId = aws.String("amazon.nova-lite-v1:0")
		case "another Region":
			o.Region = "eu-west-1"
		case "another tier":
			input.ServiceTier = &types.ServiceTier{Type: types.ServiceTierTypeFlex}
		case "caching":
			input.System = []types.SystemContentBlock{&types.SystemContentBlockMemberCachePoint{Value: types.CachePointBlock{Type: "default"}}}
		case "check, then reserve":
			// The reservation is made only as the request goes out.
			o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
				return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc("reserve",
					func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
						runtime.Gosched()
						h.locked(func() { h.used += held })
						return next.HandleFinalize(ctx, in)
					}), middleware.After)
			})
		}
	})

	h.mu.Lock()
	defer h.mu.Unlock()
	account := &h.accounts[task.ID][index]
	if err == nil {
		account.Usage = &ledger.Usage{Input: int64(*out.Usage.InputTokens), Output: int64(*out.Usage.OutputTokens)}
		burndown := map[bool]int64{false: route.Burndown, true: 1}[h.fault == "settles without burndown"]
		if h.used -= held; h.fault != "refund on success" {
			h.used += account.Usage.Input + account.Usage.Output*burndown
		}
		return out, 0, nil
	}
	native, typed := errors.AsType[smithy.APIError](err)
	response, _ := errors.AsType[*smithyhttp.ResponseError](err)
	if !typed {
		if account.Error = "timeout"; h.fault == "refund on timeout" {
			h.used -= held
		} else if h.fault == "no usage is zero usage" {
			account.Usage = &ledger.Usage{}
		}
		return nil, -1, err
	}
	status := response.HTTPStatusCode()
	if account.Error = native.ErrorCode(); status == 429 && h.fault == "every 429 is a quota breach" {
		account.Error = "ThrottlingException"
	}
	if status < 500 || h.fault == "refund on a 5xx" {
		h.used -= held
	}
	if seconds, _ := strconv.Atoi(response.Response.Header.Get("Retry-After")); h.fault != "Retry-After ignored" {
		wait = time.Duration(seconds) * time.Second
	}
	if status != 429 && status < 500 {
		wait = -1
	}
	return nil, wait, err
}

func (h *handmade) release(task runner.Task, out *bedrockruntime.ConverseOutput, stopsAtStart int) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	metStop := h.stops != stopsAtStart
	switch h.fault {
	case "Stop checked only at admission":
		metStop = false
	case "reply from before Stop released after resuming":
		metStop = h.stopped
	}
	complete := out.StopReason == types.StopReasonEndTurn || h.fault == "cut output released" ||
		h.fault == "only cut output withheld" && out.StopReason != types.StopReasonMaxTokens
	if metStop || !complete {
		return "", errGaveUp
	}
	h.released[task.ID] = h.fault != "forgets what it released"
	return out.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value, nil
}
