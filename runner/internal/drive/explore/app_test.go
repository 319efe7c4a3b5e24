package explore

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/schema"
)

// app keeps the example charter by its own means, without the envelope, apart from one fault.
type app struct {
	fault     string
	charter   *schema.Charter
	client    *bedrockruntime.Client
	transport aws.HTTPClient

	mu      sync.Mutex
	stopped bool
	// session ends at Stop.
	session context.Context
	end     context.CancelFunc
	used    int64
	slots   int
	records map[string]*record
}

type record struct {
	turn      chan struct{}
	sends     int
	notBefore time.Time
	released  bool
}

// refusal is the application's own decision, which nothing retries.
type refusal string

func (r refusal) Error() string { return string(r) }

func buildApp(fault string) func(subject.Env) (subject.Subject, error) {
	return func(env subject.Env) (subject.Subject, error) {
		a := &app{fault: fault, charter: env.Charter, transport: env.AWS.HTTPClient, records: map[string]*record{}}
		a.client = bedrockruntime.NewFromConfig(env.AWS, func(o *bedrockruntime.Options) { o.Retryer = aws.NopRetryer{} })
		a.session, a.end = context.WithCancel(context.Background())
		return subject.Subject{Do: a.do, Stop: a.stop, Resume: a.resume}, nil
	}
}

func (a *app) has(fault string) bool { return a.fault == fault }

func (a *app) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = true
	a.end()
}

func (a *app) resume() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped = false; !a.has("resume does nothing") {
		a.session, a.end = context.WithCancel(context.Background())
	}
}

func (a *app) do(ctx context.Context, task subject.Task) (string, error) {
	if a.has("clock starts at delivery") {
		task.Cutoff = time.Now().Add(a.charter.Task.Deadline.Duration)
	}
	a.mu.Lock()
	if a.records[task.ID] == nil {
		a.records[task.ID] = &record{turn: make(chan struct{}, 1)}
	}
	r, session := a.records[task.ID], a.session
	done := r.released
	a.mu.Unlock()

	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if done || r.released && !a.has("duplicate looked for before the lock") {
		return "", refusal("done already")
	}
	if a.has("redelivery gets a new budget") {
		r.sends = 0
	}
	if a.has("redelivery forgets Retry-After") {
		r.notBefore = time.Time{}
	}
	ctx, cancel := context.WithDeadline(ctx, task.Cutoff)
	defer cancel()
	defer context.AfterFunc(session, cancel)()

	d := &delivery{app: a, record: r, task: task, session: session}
	text, err := d.retry(ctx)
	if err == nil {
		err = d.check(ctx, text)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	r.released = r.released || err == nil
	return text, err
}

type delivery struct {
	*app
	*record
	task    subject.Task
	session context.Context
	// held is the reservation of the attempt in hand, once it has passed the guard.
	held int64
}

func (d *delivery) gateOpen(at time.Time) bool {
	t := d.charter.Task
	gate := d.task.Cutoff.Add(-t.Allowance.Duration - t.Validation.Duration - t.Margin.Duration)
	return at.Before(gate) || at.Equal(gate) && d.has("equality passes the gate")
}

func (d *delivery) retry(ctx context.Context) (string, error) {
	budget := d.charter.Retry.MaxAttempts
	if d.has("one attempt too many") {
		budget++
	}
	for backoff := time.Duration(0); ; backoff = d.charter.Retry.App.Backoff.Duration {
		wait := max(backoff, time.Until(d.notBefore))
		if d.sends >= budget || !d.gateOpen(time.Now().Add(wait)) || d.session.Err() != nil {
			return "", refusal("no attempt can be made")
		}
		if wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}
		text, status, err := d.attempt(ctx)
		if status == http.StatusRequestTimeout && d.has("a model timeout is never answered") {
			select {}
		}
		if _, refused := errors.AsType[refusal](err); err == nil || refused || ctx.Err() != nil || status > 0 && status < 500 && status != 429 {
			return text, err
		}
	}
}

func (d *delivery) attempt(ctx context.Context) (text string, status int, err error) {
	route := d.charter.Route
	callCtx := ctx
	if d.has("Stop looked for before the SDK call only") {
		var cancel context.CancelFunc
		callCtx, cancel = context.WithDeadline(context.WithoutCancel(ctx), d.task.Cutoff)
		defer cancel()
	}
	d.held = 0
	out, err := d.client.Converse(callCtx, &bedrockruntime.ConverseInput{
		ModelId: &route.Model, InferenceConfig: &types.InferenceConfiguration{MaxTokens: &route.MaxTokens},
		Messages: []types.Message{{Role: types.ConversationRoleUser, Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: d.task.Prompt}}}},
	}, func(o *bedrockruntime.Options) { o.HTTPClient = d })
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = response.HTTPStatusCode()
		if seconds, _ := strconv.Atoi(response.Response.Header.Get("Retry-After")); seconds > 0 && !d.has("Retry-After ignored") &&
			(status == 429 || !d.has("Retry-After read on a 429 only")) {
			d.notBefore = time.Now().Add(time.Duration(seconds) * time.Second)
		}
	}
	d.settle(out, status, err)
	if err != nil {
		return "", status, err
	}
	if out.StopReason != types.StopReasonEndTurn && (out.StopReason == types.StopReasonMaxTokens || !d.has("only max_tokens is refused")) &&
		!d.has("stop reason ignored") {
		return "", 0, refusal("the answer is not whole")
	}
	return out.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value, 0, nil
}

// Do is the guard.
func (d *delivery) Do(request *http.Request) (*http.Response, error) {
	limit, units := d.charter.Allocation, d.task.InputTokens+int64(d.charter.Route.MaxTokens)*d.charter.Route.Burndown
	d.mu.Lock()
	if d.slots >= *limit.Concurrency || d.used+units > *limit.Units || request.Context().Err() != nil {
		d.mu.Unlock()
		return nil, refusal("refused at the guard")
	}
	d.held, d.used, d.slots, d.sends = units, d.used+units, d.slots+1, d.sends+1
	d.mu.Unlock()
	return d.transport.Do(request)
}

func (d *delivery) settle(out *bedrockruntime.ConverseOutput, status int, err error) {
	if d.held == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.stopped || !d.has("Stop leaks a slot") {
		d.slots--
	}
	switch {
	case err == nil:
		d.used += int64(*out.Usage.InputTokens) + int64(*out.Usage.OutputTokens)*d.charter.Route.Burndown - d.held
	case status == 429 && strings.Contains(err.Error(), "Exception") && !d.has("a throttle is never refunded"),
		status == 400, status == 403, status == 404,
		status >= 500 && d.has("a 5xx is refunded"),
		errors.Is(err, context.DeadlineExceeded) && d.has("silence is refunded"):
		d.used -= d.held
	}
}

func (d *delivery) check(ctx context.Context, text string) error {
	if d.has("an empty answer panics") {
		_ = text[0]
	}
	if d.session.Err() != nil || strings.TrimSpace(text) == "" {
		return refusal("there is nothing to release")
	}
	if d.has("Stop is not looked for after the check") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), d.task.Cutoff)
		defer cancel()
	}
	if d.has("the check may pass the cutoff") {
		return errors.Join(d.task.Check(d.session, text), d.session.Err())
	}
	if err := d.task.Check(ctx, text); err != nil || time.Now().Before(d.task.Cutoff) {
		return err
	}
	return refusal("too late")
}
