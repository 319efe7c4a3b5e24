package rig

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/run/process"
	"github.com/cutoff/cutoff/runner/internal/text"
)

func (r *Rig) startProcess() error {
	s := r.options.Subject
	app, err := process.Start(r.ctx, process.Options{
		Charter:       r.options.Charter,
		App:           s.App,
		Dir:           s.Dir,
		Time:          r.time,
		Virtual:       !s.Clock().Waits(),
		Untraced:      s.Untraced,
		Interrupted:   r.interrupted,
		SingleAttempt: s.SingleAttempt,
		Bedrock:       r.Bedrock,
		Called:        r.Bedrock.Called,
		Unasked:       r.unasked,
		Emitted:       r.show,
		Failed:        r.programFailed,
	})
	if refusal := r.Refusal(); refusal != nil {
		if app != nil {
			app.Close()
		}
		return refusal
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.programs = append(r.programs, app)
	r.meter.follow(app.Spent)
	r.subject = app.Subject
	r.can = Abilities{Stop: app.Stop != nil, Resume: app.Stop != nil && app.Resume != nil, Intake: app.KnowsIntake}
	r.time.Begin()
	return nil
}

func (r *Rig) programFailed(err error) {
	ended, hasEnded := errors.AsType[*process.Ended](err)
	need, needsRealTime := errors.AsType[*process.NeedsRealTime](err)
	switch {
	case hasEnded && ended.Clean && r.watching.Load():
		// A program may shut down when it has had no work for a while.
	case !needsRealTime:
		r.fault("%v", err)
		r.cancel()
	case !r.standsWithout(need):
		r.cancel()
	}
}

// standsWithout reports whether the run shows all that one in real time would, though the program
// can go no further. If not, it sets the refusal.
func (r *Rig) standsWithout(need *process.NeedsRealTime) bool {
	var breached bool
	r.Inspect(func(j *rules.Judge) { breached = len(j.Violations()) > 0 })
	watchedEnough := r.Now() >= r.watched().RealLimit()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watching.Load() && !need.TooLate && (breached || watchedEnough) {
		r.cutShort = fmt.Sprintf("the app was watched only until %v, since %s", text.Round(r.Now()), need.Cause)
		return true
	}
	if r.refusal == nil {
		r.refusal = need
		r.breachedFirst = breached && !need.TooLate
	}
	return false
}

// Refusal is set if the virtual clock could not follow a program. The run then shows nothing,
// unless [Rig.BreachedFirst].
func (r *Rig) Refusal() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refusal
}

// BreachedFirst reports whether the first violation came before a refusal, while the clock was still sound.
func (r *Rig) BreachedFirst() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.breachedFirst
}

// Output gives the last lines that a program printed.
func (r *Rig) Output() string {
	if len(r.programs) == 0 {
		return ""
	}
	return r.programs[len(r.programs)-1].Output()
}

// Notices tell of the first places that a program was kept from, and of a watch that was cut short.
func (r *Rig) Notices() (lines []string) {
	for _, app := range r.programs {
		lines = append(lines, app.Refusals()...)
	}
	slices.Sort(lines)
	if r.cutShort != "" {
		lines = append(lines, r.cutShort)
	}
	return slices.Compact(lines)
}
