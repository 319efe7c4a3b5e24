// Package subject defines the application under test, and the two forms of it
// that need no process: the envelope stand-in and an HTTP exchange.
package subject

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema"
)

// Env is what a subject is built from, afresh for each script.
type Env struct {
	// AWS reaches only the inert Bedrock. Build every AWS client from it.
	AWS aws.Config
	// Charter includes the script's overrides.
	Charter *schema.Charter
	// Config and Options are the other two arguments of [envelope.New]. With
	// Options, the envelope's ledger becomes the subject's account.
	Config  envelope.Config
	Options envelope.Options
}

// Subject is an application under test. Set Do or Handler; the rest is optional.
type Subject struct {
	// Do returns the text that the application releases, or an error. Its context
	// has no deadline, since enforcing one is the application's job.
	Do func(ctx context.Context, task Task) (string, error)
	// Handler is given tasks as the charter's subject.http describes.
	Handler http.Handler
	// Stop must take effect at once. Resume undoes it.
	Stop, Resume func()
	// Close must end every goroutine that the subject started.
	Close func()
	// Account gives the subject's own record of a task's attempts, at the end of the run.
	Account func(taskID string) []Attempt
}

// Attempt is a subject's own record of one send.
type Attempt struct {
	// Error is the native type, such as "ThrottlingException", any other word for
	// an untyped failure, or empty.
	Error string
	// Usage is nil for UNKNOWN. Its Units are not compared.
	Usage *ledger.Usage
}

// ErrDegraded marks a fallback answer, which is counted apart and is not accepted.
var ErrDegraded = errors.New("degraded answer")

// Task is one delivery of a piece of work.
type Task struct {
	ID string
	// Prompt must reach the request, since it carries the marker that attributes sends.
	Prompt      string
	InputTokens int64
	// Intake and Cutoff are the same on every delivery.
	Intake, Cutoff time.Time
	// Offline is set on a task of the workload's offline class, whose deadline may be longer.
	Offline bool

	charter        *schema.Charter
	checkTime      time.Duration
	after          func(time.Duration) <-chan struct{}
	emit, passOver func(text string)
}

// Emit passes a piece of the answer to the caller, ahead of the rest. It cannot be taken back.
// If Do then returns no text and no error, the pieces together are what it releases.
func (t Task) Emit(text string) {
	if t.emit != nil {
		t.emit(text)
	}
}

// EmittingTo returns the task with a caller that takes its pieces. passOver gets the other strings of an HTTP stream's events.
func EmittingTo(task Task, emit, passOver func(text string)) Task {
	task.emit = emit
	task.passOver = passOver
	return task
}

// TimedBy returns the task with a timer for its check that keeps the run's order of events.
func (t Task) TimedBy(after func(time.Duration) <-chan struct{}) Task {
	t.after = after
	return t
}

// WithCheck returns task with a content check that takes the given time.
func WithCheck(task Task, charter *schema.Charter, takes time.Duration) Task {
	task.charter = charter
	task.checkTime = takes
	task.after = func(d time.Duration) <-chan struct{} {
		ended := make(chan struct{})
		time.AfterFunc(d, func() { close(ended) })
		return ended
	}
	return task
}

// Check applies the charter's rule for text, taking as long as the script's check= says, or under load task.validation.
func (t Task) Check(ctx context.Context, text string) error {
	if t.checkTime > 0 {
		select {
		case <-t.after(t.checkTime):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if strings.TrimSpace(text) == "" {
		return errors.New("the answer is empty")
	}
	return CheckText(t.charter, text)
}

// CheckText applies the charter's rule to a text. Without its markers one reply is like another,
// and the verdict is remembered.
func CheckText(c *schema.Charter, text string) error {
	if c.Service.Answer != nil {
		text = wire.WithoutReplies(text)
	}
	return c.CheckText(text)
}

// Failure is a failed answer in the subject's own words.
type Failure struct {
	// Reason counts only if it is one of the documented reasons.
	Reason, Message string
}

func (f *Failure) Error() string { return f.Message }
