// Package process runs a program in any language as the subject, with its AWS
// endpoints pointed at loopback.
package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/schema"
)

// ErrNotReady is in the error for a program that ran and never said that it was ready.
var ErrNotReady = errors.New("the app was not ready")

// Ended is the error for a program that ended before its run did.
type Ended struct {
	status string
	// Clean is set if the program said that all was well.
	Clean bool
}

func (e *Ended) Error() string { return "the app ended during the run (" + e.status + ")" }

// NeedsRealTime is the error for a program that the virtual clock cannot follow.
type NeedsRealTime struct {
	Cause string
	// Untraced is set if it cannot work under the tracer at all.
	Untraced bool
	// TooLate is set if the clock had gone wrong before this was noticed.
	TooLate bool
}

func (e *NeedsRealTime) Error() string { return "the app cannot keep a virtual clock: " + e.Cause }

// Options describe one start of a program.
type Options struct {
	Charter *schema.Charter
	App     *schema.Subject
	Dir     string
	// Time is the run's. If Virtual is set, the program keeps it.
	Time    clock.Timeline
	Virtual bool
	// Untraced runs it with no tracer, in real time.
	Untraced bool
	// Interrupted may be asked from any goroutine.
	Interrupted func() error
	// SingleAttempt asks the program's SDK not to retry.
	SingleAttempt bool
	// Bedrock serves the program's Bedrock calls.
	Bedrock http.Handler
	// Called is told of every other call to AWS, which is refused.
	Called func(what string)
	// Unasked is told of a release that no task was waiting for.
	Unasked func(task, text string)
	// Emitted takes a piece of text that no delivery was waiting for.
	Emitted func(task, text string)
	// Failed is told why the run cannot go on.
	Failed func(error)
}

// App is a running program. Its Close kills the program and all that it started.
type App struct {
	subject.Subject
	KnowsIntake bool

	options Options
	log     tail
	host    host
	process *child
	fence   *Fence
	// port is the one that an HTTP service is to listen on.
	port int
	// ready is set by whichever protocol the program speaks.
	ready atomic.Bool
	// started is set once it may be given tasks.
	started, closing atomic.Bool
	// answered is set at each answer, and cleared by whoever takes note.
	answered atomic.Bool
	cleanup  []func()

	mu sync.Mutex
	// refused has the first places that the tracer kept the program from.
	refused []string
}

// Spent is nothing in real time.
func (a *App) Spent() clock.Spent { return a.host.spent() }

func (a *App) becomeReady() {
	a.ready.Store(true)
	a.options.Time.Poke()
}

const allowAdvice = "if the app needs it, list it in subject.env.NO_PROXY"

func (a *App) refuse(what string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	line := fmt.Sprintf("cutoff refused a connection to %s: %s", what, allowAdvice)
	if len(a.refused) < mostRefusals && !slices.Contains(a.refused, line) {
		a.refused = append(a.refused, line)
	}
}

// Refusals has a line for each of the first places that the program was kept from.
func (a *App) Refusals() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fence == nil {
		return nil
	}
	return append(a.fence.Refusals(allowAdvice), a.refused...)
}

// Output gives the program's last lines.
func (a *App) Output() string { return a.log.String() }

// Start runs the program and waits until it is ready.
func Start(ctx context.Context, options Options) (*App, error) {
	a := &App{options: options}
	a.Close = sync.OnceFunc(a.close)
	var err error
	if options.Virtual {
		err = a.start(ctx)
	} else {
		done := starting.begin()
		err = a.start(ctx)
		done()
	}
	if err != nil {
		a.Close()
		last := strings.Join(append([]string{a.Output()}, a.Refusals()...), "\n")
		if last = strings.TrimSpace(last); last != "" {
			err = fmt.Errorf("%w. Its last output:\n%s", err, last)
		}
		return nil, err
	}
	if !options.Virtual {
		starting.await(ctx)
	}

	do := a.Do
	a.Do = func(ctx context.Context, task subject.Task) (string, error) {
		defer a.answered.Store(true)
		return do(ctx, task)
	}
	go func() {
		<-a.process.done
		if !a.closing.Load() {
			options.Failed(a.process.ended())
		}
	}()
	return a, nil
}

func (a *App) start(ctx context.Context) (err error) {
	o := &a.options
	a.host, err = newHost(a)
	if err != nil {
		return err
	}
	variables, err := a.prepare()
	if err != nil {
		return err
	}
	command := commandOf(o.App.Command, map[string]string{"PORT": variables["PORT"]})
	command.Dir = o.Dir
	command.Env = Environment(o.Charter.Route.Region, variables)
	command.Stdout = &a.log
	command.Stderr = &a.log

	speaksLines := o.App.Kind != "http"
	if speaksLines {
		a.speakLines(command)
	}
	a.process, err = a.host.start(command, speaksLines)
	if err != nil {
		return fmt.Errorf("the app could not be started: %w", err)
	}
	hint := `it must print {"ready": true} on a line of its own, and flush`
	if !speaksLines {
		hint = "it must listen on 127.0.0.1:$PORT, and answer subject.http.ready with a 2xx"
		a.speakHTTP(ctx, variables["PORT"])
	}
	if err := a.awaitReady(ctx, hint); err != nil {
		return err
	}
	if o.Virtual {
		o.Time.Run(o.Time.Now()+lateWorkers, nil)
	}
	a.started.Store(true)
	return nil
}

// lateWorkers is the time that a server gets, once it listens, to start the rest of its workers.
const lateWorkers = 5 * time.Second

func (a *App) awaitReady(ctx context.Context, hint string) error {
	o := &a.options
	var ended atomic.Bool
	go func() {
		<-a.process.done
		ended.Store(true)
		o.Time.Poke()
	}()
	o.Time.Run(o.Time.Now()+o.App.Startup.Duration, func() bool { return a.ready.Load() || ended.Load() })
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case a.ready.Load():
		return nil
	case ended.Load():
		return fmt.Errorf("the app ended before it was ready (%s)", a.process.ended().status)
	}
	return fmt.Errorf("%w after %v (subject.startup): %s", ErrNotReady, o.App.Startup, hint)
}

// prepare starts the endpoints, and returns the variables that lead the program to them.
func (a *App) prepare() (map[string]string, error) {
	o := &a.options
	variables := map[string]string{}
	for name, value := range o.App.Env {
		if !isNoProxy(name) {
			variables[name] = value
		}
	}
	if o.SingleAttempt {
		variables["AWS_MAX_ATTEMPTS"] = "1"
	}
	noProxy, err := NoProxy(o.App.Env)
	if err != nil {
		return nil, err
	}
	a.fence, err = NewFence(a.host.listen, o.Bedrock, o.Called)
	if err != nil {
		return nil, err
	}
	a.cleanup = append(a.cleanup, a.fence.Close)
	maps.Copy(variables, a.fence.Variables)
	variables["NO_PROXY"] = noProxy
	variables["no_proxy"] = noProxy

	dir, err := os.MkdirTemp("", "cutoff-")
	if err != nil {
		return nil, err
	}
	a.cleanup = append(a.cleanup, func() { _ = os.RemoveAll(dir) })
	charter, err := json.MarshalIndent(map[string]any{"charter": o.Charter}, "", "  ")
	variables["CUTOFF_CHARTER"] = filepath.Join(dir, "charter.json")
	if err := cmp.Or(err, os.WriteFile(variables["CUTOFF_CHARTER"], charter, 0o600)); err != nil {
		return nil, err
	}
	if o.App.Kind == "http" {
		a.port, err = a.reservePort()
		if err != nil {
			return nil, err
		}
		variables["PORT"] = strconv.Itoa(a.port)
	}
	return variables, nil
}

func (a *App) close() {
	a.closing.Store(true)
	if a.process != nil {
		a.process.kill()
	}
	for _, f := range a.cleanup {
		f()
	}
	if a.host != nil {
		a.host.close()
	}
}
