package script

import (
	"slices"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/process"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Result is what came of one script.
type Result struct {
	Name    string          `json:"name"`
	File    string          `json:"file"`
	Verdict verdict.Verdict `json:"verdict"`
	Fixture bool            `json:"fixture,omitempty"`
	// Waived is the charter's reason, if it cleared an unverified fixture.
	Waived     string            `json:"waived,omitempty"`
	Violations []rules.Violation `json:"violations"`
	// Problems are the reasons, other than violations, that the verdict is not a pass.
	Problems []verdict.Finding `json:"problems,omitempty"`
	Notes    []string          `json:"notes,omitempty"`
	// Notices are those of [rig.Rig.Notices].
	Notices []string `json:"notices,omitempty"`
	// Sends has each task that was sent.
	Sends []Sends `json:"sends,omitempty"`
	// Span runs to the last event on the script's own clock.
	Span time.Duration `json:"spanNs"`
	// Separable is set if the script has lines for a second run in which each situation gets a subject of its own.
	Separable bool `json:"separable,omitempty"`
	Updated   bool `json:"updated,omitempty"`
	// Output is the end of what a process printed, if the verdict is not a pass.
	Output string `json:"output,omitempty"`

	// RealTime says why a process had no virtual clock, if it had none.
	RealTime string `json:"realTime,omitempty"`
	// Compute is the real time that a process took for each task, which its virtual clock did not count.
	Compute time.Duration `json:"computeNs,omitempty"`

	Logs *Logs `json:"logs,omitempty"`

	// Refusal is set if the run shows nothing, since the subject needs real time.
	Refusal *process.NeedsRealTime `json:"-"`
}

// Logs are the two records of a run, with the terms that it was judged on.
type Logs struct {
	Terms  rules.Terms    `json:"terms"`
	Wire   []wire.Event   `json:"wire"`
	Ledger []ledger.Event `json:"ledger"`
}

// Save writes the two logs in dir, under the run's name.
func (l *Logs) Save(dir, name string) error { return logs.Save(dir, name, l.Terms, l.Wire, l.Ledger) }

// Add records a problem, and worsens the verdict to match.
func (r *Result) Add(p verdict.Finding) {
	r.Problems = append(r.Problems, p)
	r.Verdict = r.Verdict.Worse(p.Verdict)
}

// NewResult returns a result with nothing against it yet.
func NewResult(source scenario.Source) *Result {
	return &Result{
		Name:       source.Name,
		File:       source.File,
		Fixture:    source.Fixture,
		Verdict:    verdict.Pass,
		Violations: []rules.Violation{},
	}
}

// MayBeTripped reports whether all that went wrong could come from a subject that held
// back after earlier situations, as a circuit breaker does.
func (r *Result) MayBeTripped() bool {
	broke := slices.ContainsFunc(r.Violations, func(v rules.Violation) bool { return !v.Expected })
	ofTheRun := slices.ContainsFunc(r.Problems, func(p verdict.Finding) bool { return p.Line == 0 })
	return r.Separable && len(r.Problems) > 0 && r.Verdict != verdict.Invalid && !broke && !ofTheRun
}

// CanWaive reports whether a waiver would turn the result into a pass.
func (r *Result) CanWaive() bool {
	return scenario.Source{Name: r.Name, Fixture: r.Fixture}.CanWaive(r.Verdict, r.Problems)
}
