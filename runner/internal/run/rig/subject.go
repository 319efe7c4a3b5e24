package rig

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/run/process"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/schema"
)

// Subject says what is under test. The zero value is the envelope stand-in.
type Subject struct {
	// Build makes a subject in this process.
	Build func(subject.Env) (subject.Subject, error)
	// App is a program, started in Dir.
	App *schema.Subject
	Dir string
	// RealTime says why the program keeps real time. Without a reason, it has a virtual clock.
	RealTime string
	// Untraced is set if it cannot even be kept offline by the tracer.
	Untraced bool
	// Declared is false for a stand-in that the charter did not ask for.
	Declared bool
	// SingleAttempt turns the SDK's retries off, unless the subject's own code sets them.
	SingleAttempt bool
}

// Choose picks the subject: Go code if there is some, else the command app, else the charter's.
func Choose(
	c *schema.Charter, build func(subject.Env) (subject.Subject, error), app string, speed float64,
) (Subject, error) {
	s := Subject{Build: build, Declared: build != nil || app != "" || c.Subject != nil}
	declared := *cmp.Or(c.Subject, &schema.Subject{
		Kind:    "envelope",
		Startup: schema.Duration{Duration: 30 * time.Second},
	})
	switch {
	case build != nil && app != "":
		return s, errors.New("there is both a Go subject and an app command: give one")
	case build != nil:
	case app != "":
		declared.Command = []string{app}
		if declared.Kind != "http" {
			declared.Kind = "process"
		}
		s.App = &declared
	case declared.Kind == "go":
		return s, fmt.Errorf("%s: subject.kind is \"go\", so the subject comes from "+
			"runner.Params.Subject: run it with go test", c.File)
	case declared.Kind != "envelope":
		s.App = &declared
		s.Dir = filepath.Dir(c.File)
	}
	switch {
	case speed != 0 && !(speed >= 1):
		return s, errors.New("the speed must be 1, for real time, or more")
	case speed > 1 && s.App == nil:
		return s, errors.New("a speed applies to a process only: any other subject is already on the virtual clock")
	case s.App == nil:
	case speed == 1:
		s.RealTime = "a speed of 1 was asked for"
	default:
		s.RealTime = process.WhyRealTime(s.App)
	}
	_, err := process.NoProxy(declared.Env)
	return s, err
}

// FallBack changes how the subject is run if err asks for that. The work must then be done again.
func (s *Subject) FallBack(err error) bool {
	need, ok := errors.AsType[*process.NeedsRealTime](err)
	if !ok || s.Untraced || s.RealTime != "" && !need.Untraced {
		return false
	}
	s.RealTime = need.Cause
	s.Untraced = need.Untraced
	return true
}

// WithFallBack does work that uses s, and again whenever s has to fall back.
func WithFallBack[T any](s *Subject, work func() (T, error)) (T, error) {
	for {
		result, err := work()
		if !s.FallBack(err) {
			return result, err
		}
	}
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

// IsProcess reports whether the subject is a program of its own.
func (s Subject) IsProcess() bool { return s.App != nil }

// Clock is the one that the subject runs on.
func (s Subject) Clock() clock.Clock { return clock.For(s.IsProcess(), s.RealTime) }
