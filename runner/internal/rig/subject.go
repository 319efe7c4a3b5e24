package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/smithy-go/middleware"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/process"
	"github.com/cutoff/cutoff/runner/internal/subject"
	"github.com/cutoff/cutoff/schema"
)

// Subject says what is under test. The zero value is the envelope stand-in.
type Subject struct {
	// Build makes a subject in this process.
	Build func(subject.Env) (subject.Subject, error)
	// App is a program, started in Dir, whose clock runs Speed times faster.
	App   *schema.Subject
	Dir   string
	Speed float64
	// Declared is false for a stand-in that the charter did not ask for.
	Declared bool
	// SingleAttempt turns the SDK's retries off, unless the subject's own code sets them.
	SingleAttempt bool
}

// Choose picks the subject: Go code if there is some, else the command app, else the charter's.
func Choose(c *schema.Charter, build func(subject.Env) (subject.Subject, error), app string, speed float64) (Subject, error) {
	s := Subject{Build: build, Speed: speed, Declared: build != nil || app != "" || c.Subject != nil}
	declared := *cmp.Or(c.Subject, &schema.Subject{Kind: "envelope", Startup: schema.Duration{Duration: 30 * time.Second}})
	switch {
	case build != nil && app != "":
		return s, errors.New("there is both a Go subject and an app command: give one")
	case build != nil:
	case app != "":
		if declared.Command = []string{app}; declared.Kind != "http" {
			declared.Kind = "process"
		}
		s.App = &declared
	case declared.Kind == "go":
		return s, fmt.Errorf("%s: subject.kind is \"go\", so the subject comes from runner.Params.Subject: run it with go test", c.File)
	case declared.Kind != "envelope":
		s.App, s.Dir = &declared, filepath.Dir(c.File)
	}
	if inRange := speed >= 1 && speed <= process.MaxSpeed; speed != 0 && !inRange {
		return s, fmt.Errorf("the speed must be from 1 to %d", process.MaxSpeed)
	}
	if speed > 1 && s.App == nil {
		return s, errors.New("a speed applies to a process only: any other subject is already on the virtual clock")
	}
	_, err := process.NoProxy(declared.Env)
	return s, err
}

// Name says what a verdict is about, with no private value.
func (s Subject) Name() string {
	switch {
	case s.App != nil:
		return s.App.Kind + ": " + private.Command(s.App.Command)
	case s.Build != nil:
		return "go"
	case s.Declared:
		return "envelope"
	}
	return "envelope (standing in: the charter declares no subject)"
}

// StandsIn reports whether the subject is the envelope on its own.
func (s Subject) StandsIn() bool { return s.Build == nil && s.App == nil }

func (s Subject) speed() float64 { return max(s.Speed, 1) }

// offlineConfig is inert by construction: it is not loaded from the host, and its
// only HTTP client is the inert Bedrock.
func (r *Rig) offlineConfig() aws.Config {
	cfg := aws.Config{
		Region:       r.options.Charter.Route.Region,
		Credentials:  credentials.NewStaticCredentialsProvider(process.FakeKey, process.FakeSecret, ""),
		BaseEndpoint: aws.String("https://bedrock-runtime.invalid"),
		HTTPClient:   r.Bedrock,
		APIOptions:   []func(*middleware.Stack) error{r.virtual.addParking},
		ServiceOptions: []func(string, any){func(_ string, options any) {
			// The client reads AWS_BEARER_TOKEN_BEDROCK itself, and would prefer it to the keys.
			if o, ok := options.(*bedrockruntime.Options); ok {
				o.BearerAuthTokenProvider, o.AuthSchemePreference = nil, []string{"sigv4"}
			}
		}},
	}
	if !r.options.Subject.StandsIn() {
		cfg.APIOptions = append(cfg.APIOptions, addUnspinning)
	}
	if r.options.Subject.SingleAttempt {
		cfg.RetryMaxAttempts = 1
	}
	return cfg
}

func (r *Rig) startInProcess() error {
	c := r.options.Charter
	build := r.options.Subject.Build
	if build == nil {
		build = subject.StandIn
	}
	// Zero would ask the envelope for a random seed.
	env := subject.Env{AWS: r.offlineConfig(), Charter: c, Config: c.Envelope(), Options: envelope.Options{Ledger: r, Seed: rand.NewPCG(r.options.Seed, 0).Uint64() | 1}}

	var err error
	if !r.call("building the subject", time.Minute, func() { r.subject, err = build(env) }) {
		return fmt.Errorf("the subject could not be built: %s", cmp.Or(strings.Join(r.Faults(), "; "), "it blocked for a virtual minute"))
	}
	s := &r.subject
	switch {
	case err != nil:
		return fmt.Errorf("the subject could not be built: %w", err)
	case (s.Do == nil) == (s.Handler == nil):
		return errors.New("the subject must set one of Do and Handler")
	case s.Do != nil:
		r.can = Abilities{Intake: true, Check: true}
	default:
		web := subject.ForHandler(s.Handler, cmp.Or(c.Subject, &schema.Subject{}).HTTP)
		s.Do, r.can.Intake = web.Do, web.KnowsIntake()
		failed := func(err error) { r.fault("%v", err) }
		if s.Stop == nil {
			s.Stop, s.Resume = web.Command(r.ctx, web.Spec.Stop, failed), web.Command(r.ctx, web.Spec.Resume, failed)
		}
	}
	r.can.Stop, r.can.Resume = s.Stop != nil, s.Stop != nil && s.Resume != nil
	return nil
}

func (r *Rig) startProcess() error {
	s := r.options.Subject
	app, err := process.Start(r.ctx, process.Options{
		Charter: r.options.Charter, App: s.App, Dir: s.Dir, Speed: s.speed(), SingleAttempt: s.SingleAttempt,
		Bedrock: r.Bedrock, Called: r.Bedrock.Called,
		Unasked: r.unasked,
		Failed: func(err error) {
			if errors.Is(err, process.ErrSpeed) {
				r.mu.Lock()
				r.refusal = err
				r.mu.Unlock()
			} else {
				r.fault("%v", err)
			}
			r.cancel()
		},
	})
	if err != nil {
		return err
	}
	r.subject, r.output = app.Subject, app.Output
	r.can = Abilities{Stop: app.Stop != nil, Resume: app.Stop != nil && app.Resume != nil, Intake: app.KnowsIntake}
	r.real.begin()
	return nil
}

// call runs the subject's code aside while time passes, for at most limit. It
// reports whether that code returned.
func (r *Rig) call(what string, limit time.Duration, f func()) (returned bool) {
	result := make(chan bool, 1)
	go func() {
		ok := false
		defer func() {
			if !ok {
				r.recovered(what, recover())
			}
			result <- ok
			r.clock.poke()
		}()
		f()
		ok = true
	}()
	r.clock.run(r.Now()+limit, func() bool { return len(result) > 0 })
	return len(result) > 0 && <-result
}

func (r *Rig) recovered(what string, p any) {
	if p == nil {
		r.fault("%s ended its goroutine without returning", what)
		return
	}
	stack := string(debug.Stack())
	if _, below, ok := strings.Cut(stack, "\npanic("); ok {
		stack = "panic(" + below
	}
	r.fault("%s panicked: %v\n%s", what, p, ShortStack(stack))
}

type deliveryKey struct{}

// deliveryOf gives the task that a context belongs to, or one with no ID.
func deliveryOf(ctx context.Context) *task {
	if t, ok := ctx.Value(deliveryKey{}).(*task); ok {
		return t
	}
	return &task{}
}

// attribute names the task of a request with no marker: that of its context, or
// else the only one that it can be.
func (r *Rig) attribute(ctx context.Context) string {
	if id := deliveryOf(ctx).ID; id != "" {
		return id
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var candidates []string
	for id, t := range r.tasks {
		if seen := r.judge.Task(id); t.deliveries > 0 && seen.Releases == 0 {
			if candidates = append(candidates, id); len(candidates) > 1 {
				return ""
			}
		}
	}
	return strings.Join(candidates, "")
}
