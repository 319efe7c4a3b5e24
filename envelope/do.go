package envelope

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope/internal/core"
	"github.com/cutoff/cutoff/envelope/internal/dialect"
	"github.com/cutoff/cutoff/envelope/ledger"
)

// Do runs a task and returns by its cutoff. The error is nil exactly when this
// call releases the answer. Otherwise it is an [*Error].
//
// A task given again under its ID keeps its first intake and its attempt
// count, and waits for any delivery of it that is still running.
func (e *Envelope) Do(ctx context.Context, task Task) (Result, error) {
	d, refusal := e.begin(ctx, &task)
	if refusal != nil {
		return Result{Disposition: refusal.Disposition, Reason: refusal.Reason}, refusal
	}
	defer d.Leave()

	answer := d.run()
	outcome, err := d.Answer()
	result := Result{Disposition: outcome.Disposition, Reason: outcome.Reason, Attempts: outcome.Attempts}
	if err == nil {
		result.Answer = *answer
	}
	return result, err
}

// delivery makes a task's calls.
type delivery struct {
	*core.Task
	given            *Task
	settings         *settings
	countTokensModel string
}

func (e *Envelope) begin(ctx context.Context, task *Task) (*delivery, *Error) {
	if task.InputTokens < 0 {
		return nil, core.Invalid(task.ID, errors.New("the count of input tokens is negative"))
	}
	settings := e.settings.Load()
	work := core.Work{ID: task.ID, Intake: task.Intake, Offline: task.Offline}
	begun, refusal := e.engine.Begin(ctx, settings.Settings, work)
	if refusal != nil {
		return nil, refusal
	}
	return &delivery{Task: begun, given: task, settings: settings, countTokensModel: e.countTokensModel}, nil
}

// run returns the answer if it was released.
func (d *delivery) run() *Answer {
	if !d.Admit(d.given.unfit(&d.Config)) {
		return nil
	}
	for try := 1; ; try++ {
		answer := d.makeCalls()
		if answer != nil || !d.Retry(try) {
			return answer
		}
	}
}

// makeCalls makes each of the task's calls in turn, and releases the reply to the last.
func (d *delivery) makeCalls() *Answer {
	q := d.given.first()
	tokens := d.given.InputTokens
	for number := 1; ; number++ {
		c := &call{Call: d.BeginCall(number), delivery: d}
		c.Emit = d.given.Emit
		answer := c.ask(q, tokens)
		if answer == nil || !c.attempt.Validate(d.content(answer)) {
			return nil
		}
		if c.Final() {
			if !c.attempt.Release() {
				return nil
			}
			return answer
		}

		var err error
		q, tokens, err = d.given.next(d.Context(), answer)
		if d.Interrupted() {
			return nil
		}
		if err != nil {
			c.attempt.Reject(ledger.ReasonContent, err)
			return nil
		}
	}
}

func (d *delivery) content(answer *Answer) core.Content {
	content := core.Content{StopReason: string(answer.Output.StopReason), Text: answer.Text}
	if check := d.given.Check; check != nil {
		content.Check = func(ctx context.Context) error { return check(ctx, *answer) }
	}
	return content
}

// question is what a call asks, in the form of its operation.
type question interface {
	// bind makes it ready for the call's route, and gives its ceiling.
	bind(c *call) (ceiling int32, err error)
	// forCounting and estimate tell the size of what was bound.
	forCounting() types.CountTokensInput
	estimate(e *estimate)
	// send makes one SDK call. The output is nil unless the SDK has read the reply.
	send(c *call) (*bedrockruntime.ConverseOutput, error)
}

// call is one call, through the SDK.
type call struct {
	*core.Call
	delivery *delivery
	client   *routeClient
	// dialect reads the replies, and is nil where the SDK does.
	dialect *dialect.Dialect
	// attempt is the latest, and nil if that was not sent or not waited for to its end.
	attempt *attempt

	// The SDK's count of attempts in this try, its next wait, and the request's body.
	sdkAttempts int
	sdkWait     time.Duration
	body        io.Reader
}

// ask is the application layer. It returns nil, without ending the task, if its tries run out.
func (c *call) ask(q question, tokens int64) *Answer {
	d := c.delivery
	for try := 1; ; try++ {
		err := c.prepare(q)
		if err == nil && try == 1 {
			err = c.measure(q, tokens)
		}
		if err != nil {
			d.End(ledger.ReasonBinding, err)
			return nil
		}

		growStack(0)
		output, err := q.send(c)
		if err == nil {
			return c.attempt.answer(output)
		}
		if c.GiveUp(err) || !c.Retry(ledger.LayerApp, d.Config.Retry.App, try) {
			return nil
		}
	}
}

// prepare binds the question to the route of the next try.
func (c *call) prepare(q question) (err error) {
	c.ChooseRoute()
	c.client = c.delivery.settings.clients[c.Route.Name]
	c.sdkAttempts = 0
	c.Size.MaxTokens, err = q.bind(c)
	return err
}
