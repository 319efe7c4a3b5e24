package envelope

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/cutoff/cutoff/envelope/internal/core"
	"github.com/cutoff/cutoff/envelope/internal/dialect"
	"github.com/cutoff/cutoff/envelope/ledger"
)

// Task is one piece of work with one deadline.
type Task struct {
	// ID stays the same on every delivery of the task. It is written to the ledger.
	ID string
	// Intake is when the task first entered the system, before any queue.
	Intake time.Time
	// Offline gives the task the configuration's OfflineDeadline, if it has one.
	// Like ID and Intake, it stays the same on every delivery.
	Offline bool
	// Input is not modified. Its model, ceiling and tier may be left out; if
	// they are set, they must be the route's, though the ceiling may be lower.
	Input *bedrockruntime.ConverseInput
	// Invoke takes the place of Input for InvokeModel, and is bound in the same way. Its body is in
	// the format of Anthropic Messages, Nova, Llama, OpenAI chat, or Titan or Cohere embeddings.
	Invoke *bedrockruntime.InvokeModelInput
	// Emit, if set, makes each call a stream, and is given the last call's text as it comes. It runs on
	// the goroutine of Do, and must return when ctx ends. An error from it ends the task.
	//
	// It has had all the text only if Do returns no error, and nothing is retried once it has had any.
	// Reasoning and a tool's input are not passed on.
	Emit func(ctx context.Context, text string) error
	// InputTokens is the size of the input, cache writes included. If it is zero,
	// the size is counted (see [Options]) or conservatively estimated.
	InputTokens int64
	// Check is the application's content check, run after the charter's. It also
	// runs on a late reply, to tell late from rejected. It may be nil.
	Check func(ctx context.Context, answer Answer) error
	// Next builds the following call from a reply, and gives its size as
	// InputTokens does. It is needed when the configuration has several calls,
	// and must return when ctx ends.
	Next func(ctx context.Context, previous Answer) (input *bedrockruntime.ConverseInput, inputTokens int64, err error)
	// NextInvoke takes the place of Next for a task that has Invoke.
	NextInvoke func(ctx context.Context, previous Answer) (*bedrockruntime.InvokeModelInput, int64, error)
}

// Answer is a successful reply.
type Answer struct {
	// Text is the reply's text blocks joined or, if it stopped to use a tool, the
	// input of its first call for the client, as JSON. It is never a server tool's.
	Text string
	// Output is the SDK's own for Converse. For the other operations it is put together from
	// the reply's text, reasoning, tool calls, stop reason and usage.
	Output *bedrockruntime.ConverseOutput
	// Body is the model's own JSON, after an InvokeModel call with no stream.
	Body []byte
	// Fallback is set if the reply came from the fallback route.
	Fallback bool
	// Call says which of the task's calls this answers, from 1. A task that is
	// tried again begins again at its first call.
	Call int
}

// Result is how a task stood when its caller was answered. A late reply may
// still refine the disposition in the ledger.
type Result struct {
	// Answer is empty unless this call released it.
	Answer
	Disposition ledger.Disposition
	Reason      ledger.Reason
	// Attempts counts the task's sends, over all its deliveries to this Envelope.
	Attempts int
}

// Error is returned by [Envelope.Do] for a task that it did not release. It has the Task's ID, its
// Disposition and Reason, and a Cause in which [errors.As] finds the SDK's last error, if there was one.
type Error = core.Error

// ErrAlreadyReleased is the cause of the error for a task that an earlier
// delivery has released. A queue consumer should acknowledge the message.
var ErrAlreadyReleased = core.ErrAlreadyReleased

// ErrIncomplete is the cause of the error for a stream that ended, or was cut, before its stop event.
var ErrIncomplete = core.ErrIncomplete

// ErrNotModelled is the cause of the error for an InvokeModel body in a format that is not known.
var ErrNotModelled = dialect.ErrNotModelled

// unfit says what the task lacks that the configuration needs, if anything.
func (t *Task) unfit(config *Config) error {
	if config.Accept.NeedsCheck && t.Check == nil {
		return errors.New("the charter has a shape for the answer, so the task needs a Check")
	}
	switch {
	case t.Input != nil && t.Invoke != nil:
		return errors.New("the task has both Input and Invoke")
	case config.Calls > 1 && t.Invoke == nil && t.Next == nil:
		return errors.New("the charter has several calls a task, so the task needs a Next")
	case config.Calls > 1 && t.Invoke != nil && t.NextInvoke == nil:
		return errors.New("the charter has several calls a task, so the task needs a NextInvoke")
	}
	return nil
}

func (t *Task) first() question {
	if t.Invoke != nil {
		return &invocation{input: t.Invoke}
	}
	return &conversation{input: t.Input}
}

func (t *Task) next(ctx context.Context, previous *Answer) (q question, tokens int64, err error) {
	if t.Invoke != nil {
		input, tokens, err := t.NextInvoke(ctx, *previous)
		return &invocation{input: input}, tokens, err
	}
	input, tokens, err := t.Next(ctx, *previous)
	return &conversation{input: input}, tokens, err
}
