package rig

import (
	"errors"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/run/process"
)

func (r *Rig) startProcess() error {
	s := r.options.Subject
	app, err := process.Start(r.ctx, process.Options{
		Charter:       r.options.Charter,
		App:           s.App,
		Dir:           s.Dir,
		Time:          r.time,
		Virtual:       !s.Clock().Waits(),
		Interrupted:   r.interrupted,
		SingleAttempt: s.SingleAttempt,
		Bedrock:       r.Bedrock,
		Called:        r.Bedrock.Called,
		Unasked:       r.unasked,
		Failed:        r.programFailed,
	})
	if refusal := r.Refusal(); err != nil && refusal != nil {
		return refusal
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.programs = append(r.programs, app)
	r.meter.follow(app.Busy)
	r.subject = app.Subject
	r.can = Abilities{Stop: app.Stop != nil, Resume: app.Stop != nil && app.Resume != nil, Intake: app.KnowsIntake}
	r.time.Begin()
	return nil
}

func (r *Rig) programFailed(err error) {
	// A program may shut down when it has had no work for a while.
	if ended, ok := errors.AsType[*process.Ended](err); ok && ended.Clean() && r.watching.Load() {
		return
	}
	if _, needed := errors.AsType[*process.NeedsRealTime](err); needed {
		r.mu.Lock()
		r.refusal = err
		r.mu.Unlock()
	} else {
		r.fault("%v", err)
	}
	r.cancel()
}

// Refusal is set if the virtual clock could not follow a program. The run then shows nothing.
func (r *Rig) Refusal() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refusal
}

// Output gives the last lines that a program printed.
func (r *Rig) Output() string {
	if len(r.programs) == 0 {
		return ""
	}
	return r.programs[len(r.programs)-1].Output()
}

// Blocked has a line for each of the first places that a program was kept from.
func (r *Rig) Blocked() (lines []string) {
	for _, app := range r.programs {
		lines = append(lines, app.Refusals()...)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
