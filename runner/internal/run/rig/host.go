package rig

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/smithy-go/middleware"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/run/process"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/schema"
)

// offlineConfig is inert by construction: it is not loaded from the host, and its
// only HTTP client is the inert Bedrock.
func (r *Rig) offlineConfig() aws.Config {
	cfg := aws.Config{
		Region:       r.options.Charter.Route.Region,
		Credentials:  credentials.NewStaticCredentialsProvider(process.FakeKey, process.FakeSecret, ""),
		BaseEndpoint: aws.String("https://bedrock-runtime.invalid"),
		HTTPClient:   r.Bedrock,
		APIOptions:   []func(*middleware.Stack) error{r.addParking},
		ServiceOptions: []func(string, any){func(_ string, options any) {
			// The client reads AWS_BEARER_TOKEN_BEDROCK itself, and would prefer it to the keys.
			if o, ok := options.(*bedrockruntime.Options); ok {
				o.BearerAuthTokenProvider = nil
				o.AuthSchemePreference = []string{"sigv4"}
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
	// Zero would ask the envelope for a random seed.
	env := subject.Env{
		AWS:     r.offlineConfig(),
		Charter: c,
		Config:  r.options.prepared.standIn,
		Options: envelope.Options{Ledger: r, Seed: rand.NewPCG(r.options.Seed, 0).Uint64() | 1},
	}

	var err error
	if build := r.options.Subject.Build; build == nil {
		r.subject, err = subject.StandIn(env)
	} else {
		env.Config = c.Envelope()
		if !r.call("building the subject", time.Minute, func() { r.subject, err = build(env) }) {
			return fmt.Errorf("the subject could not be built: %s",
				cmp.Or(strings.Join(r.Faults(), "; "), "it blocked for a virtual minute"))
		}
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
		s.Do = web.Do
		r.can.Intake = web.KnowsIntake()
		failed := func(err error) { r.fault("%v", err) }
		if s.Stop == nil {
			s.Stop = web.Command(r.ctx, web.Spec.Stop, failed)
			s.Resume = web.Command(r.ctx, web.Spec.Resume, failed)
		}
	}
	if isolate.InCopy() {
		r.meter.follow(isolate.Spent)
	}
	r.can.Stop = s.Stop != nil
	r.can.Resume = s.Stop != nil && s.Resume != nil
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
			r.time.Poke()
		}()
		f()
		ok = true
	}()
	r.time.Run(r.Now()+limit, func() bool { return len(result) > 0 })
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
	r.fault("%s panicked: %v\n%s", what, p, clock.ShortStack(stack))
}
