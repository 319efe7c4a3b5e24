package runner

import (
	"cmp"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/drive/explore"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Search says how far to explore. The zero value is 10,000 schedules, 200 for a process, or 48 in real time.
type Search struct {
	// Schedules counts those of all shards together.
	Schedules int
	// Time, if set, ends the search once it has passed, or at Schedules if that comes first.
	Time time.Duration
	// Shard is "I/N", for the Ith of N parts of the search.
	Shard string
	// Without leaves out any of "redelivery", "stop" and "order".
	Without []string
	// Out is the folder for a failure's script. [Explore] defaults to testdata/found.
	Out string
}

// Exploration is what was explored, and what came of it: its Verdict, the number of
// Schedules, the situations Reached and NeverReached, and any Failure with its Script.
type Exploration = explore.Summary

// Explore searches faults and orderings for one that the subject does not survive,
// and fails t unless the verdict is pass. A failure is shrunk and saved as a script,
// for [Params].Scripts. Of p, Scripts, Fixtures, Update and AllowExec are not used.
func Explore(t *testing.T, p Params, s Search) {
	t.Helper()
	s.Out = cmp.Or(s.Out, filepath.Join("testdata", "found"))
	summary := EvaluateSearch(t, p, s)
	switch {
	case summary == nil:
	case summary.Verdict == verdict.Pass:
		p.report(t, true, "\n"+summary.Text(""))
	case summary.Failure != nil && summary.Failure.File != "":
		p.report(t, false, "\n"+summary.Text(fmt.Sprintf("runner.Run, with Scripts: []string{%q}",
			summary.Failure.File)))
	default:
		p.report(t, false, "\n"+summary.Text(""))
	}
}

// EvaluateSearch explores as [Explore] does, but returns the outcome, saves a script
// only if s.Out is set, and fails t only on bad input or if that cannot be saved.
// As [Evaluate] does, it returns nil in a copy of the test binary.
func EvaluateSearch(t *testing.T, p Params, s Search) *Exploration {
	t.Helper()
	site := isolate.Here(t)
	if isolate.InCopy() && p.Subject == nil {
		return nil
	}
	run, err := p.spec().Open()
	p.must(t, err)
	e := explore.Explorer{
		Options: script.Options{Charter: run.Charter, Set: p.Set, Subject: run.Subject, Seed: p.Seed},
		Bounds:  explore.Bounds{Schedules: s.Schedules, Time: s.Time, Shard: s.Shard, Without: s.Without},
	}
	switch {
	case isolate.InCopy():
		isolate.Serve(site, func(job explore.Job) explore.Report { return e.Do(t.Context(), t, job) })
		return nil
	case p.Subject != nil:
		e.Isolate = func(job explore.Job) (explore.Report, error) {
			return isolate.Run[explore.Job, explore.Report](site, p.Seed, run.Charter.Route.Region, job)
		}
	case run.Subject.IsProcess():
		forgoCache()
	}

	summary, err := rig.WithFallBack(&e.Subject, func() (*Exploration, error) {
		return e.Run(t.Context(), t)
	})
	p.must(t, err)
	if summary.Failure != nil && s.Out != "" {
		if err := summary.Failure.Save(s.Out); err != nil {
			t.Error(err)
		}
	}
	return summary
}
