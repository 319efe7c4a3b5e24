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
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/schema"
)

// ErrNotReady is in the error for a program that ran and never said that it was ready.
var ErrNotReady = errors.New("the app was not ready")

// Options describe one start of a program.
type Options struct {
	Charter *schema.Charter
	App     *schema.Subject
	Dir     string
	Speed   float64
	// SingleAttempt asks the program's SDK not to retry.
	SingleAttempt bool
	// Bedrock serves the program's Bedrock calls.
	Bedrock http.Handler
	// Called is told of every other call to AWS, which is refused.
	Called func(what string)
	// Unasked is told of a release that no task was waiting for.
	Unasked func(task, text string)
	// Failed is told why the run cannot go on.
	Failed func(error)
}

// App is a running program. Its Close kills the program and all that it started.
type App struct {
	subject.Subject
	KnowsIntake bool

	options Options
	log     tail
	process *child
	fence   *Fence
	// ready is closed by whichever protocol the program speaks.
	ready   chan struct{}
	readyAt atomic.Pointer[time.Time]
	closing atomic.Bool
	cleanup []func()
}

// Output gives the program's last lines, and then the hosts that it was kept from.
func (a *App) Output() string {
	lines := []string{a.log.String()}
	if a.fence != nil {
		lines = append(lines, a.fence.Refusals("if the app needs it, list it in subject.env.NO_PROXY")...)
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// Start runs the program and waits until it is ready.
func Start(ctx context.Context, options Options) (*App, error) {
	a := &App{options: options, ready: make(chan struct{})}
	a.Close = sync.OnceFunc(a.close)
	done := starting.begin()
	err := a.start(ctx)
	done()
	if err != nil {
		a.Close()
		if output := a.Output(); output != "" {
			err = fmt.Errorf("%w. Its last output:\n%s", err, output)
		}
		return nil, err
	}
	a.readyAt.Store(new(time.Now()))
	a.awaitOtherStarts(ctx)

	go func() {
		<-a.process.Done
		if !a.closing.Load() {
			options.Failed(fmt.Errorf("the app ended during the run (%s)", a.process.Status()))
		}
	}()
	return a, nil
}

func (a *App) start(ctx context.Context) error {
	o := &a.options
	variables, err := a.prepare()
	if err != nil {
		return err
	}
	command := commandOf(o.App.Command, map[string]string{"PORT": variables["PORT"]})
	command.Dir = o.Dir
	command.Env = Environment(o.Charter.Route.Region, variables)
	command.Stdout = &a.log
	command.Stderr = &a.log

	hint := `it must print {"ready": true} on a line of its own, and flush`
	if o.App.Kind == "http" {
		hint = "it must listen on 127.0.0.1:$PORT, and answer subject.http.ready with a 2xx"
		a.speakHTTP(ctx, variables["PORT"])
	} else if err := a.speakLines(command); err != nil {
		return err
	}
	a.process, err = startChild(command)
	if err != nil {
		return fmt.Errorf("the app could not be started: %w", err)
	}

	select {
	case <-a.ready:
		return nil
	case <-a.process.Done:
		return fmt.Errorf("the app ended before it was ready (%s)", a.process.Status())
	case <-time.After(o.App.Startup.Duration):
		return fmt.Errorf("%w after %v (subject.startup): %s", ErrNotReady, o.App.Startup, hint)
	case <-ctx.Done():
		return ctx.Err()
	}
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
	service := o.Bedrock
	if o.Speed > 1 {
		if err := speedUp(variables, o.Speed); err != nil {
			return nil, err
		}
		service = a.checkingClock(service)
	}
	noProxy, err := NoProxy(o.App.Env)
	if err != nil {
		return nil, err
	}
	a.fence, err = NewFence(service, o.Called)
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
		port, err := a.reservePort()
		if err != nil {
			return nil, err
		}
		variables["PORT"] = strconv.Itoa(port)
	}
	return variables, nil
}

// portsInUse keeps two programs that start together from being given one port.
var portsInUse sync.Map

// reservePort picks below the range from which systems hand out ports, or any
// other socket could be given this one before the program has bound it.
func (a *App) reservePort() (_ int, err error) {
	const lowest, count, tries = 15000, 17000, 100
	for range tries {
		port := lowest + rand.IntN(count)
		if _, taken := portsInUse.LoadOrStore(port, true); taken {
			continue
		}
		a.cleanup = append(a.cleanup, func() { portsInUse.Delete(port) })
		var listener net.Listener
		listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port was found: %w", err)
}

func (a *App) close() {
	a.closing.Store(true)
	if a.process != nil {
		a.process.Kill()
	}
	for _, f := range a.cleanup {
		f()
	}
}
