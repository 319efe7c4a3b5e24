package script

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// processesAtOnce is above the number of cores, since an app under test mostly waits.
const processesAtOnce = 12

// Suite is a set of scripts for one subject.
type Suite struct {
	Options
	Sources []scenario.Source
	// KeepLogs keeps the logs of scripts that pass, too.
	KeepLogs bool
	// Isolate, if set, runs a script in place of [Run].
	Isolate func(source scenario.Source, options Options) *Result
}

// Report is what came of a suite.
type Report struct {
	Verdict verdict.Verdict `json:"verdict"`
	Subject string          `json:"subject"`
	Charter string          `json:"charter,omitempty"`
	Seed    uint64          `json:"seed"`
	// Clock says how time passed, and with what tolerance.
	Clock string `json:"clock"`
	// FromRequest is set if the subject is not told of any wait before it gets a task.
	FromRequest bool `json:"fromRequest,omitempty"`
	// Unenforced names the quotas that are UNKNOWN.
	Unenforced []string  `json:"unenforcedQuotas,omitempty"`
	Scripts    []*Result `json:"scripts"`
}

// Run runs every script. t only lends its virtual clock. done, which may be nil,
// is called as each script ends, from any goroutine.
func (s *Suite) Run(ctx context.Context, t *testing.T, done func(*Result)) *Report {
	results := make([]*Result, len(s.Sources))
	s.Each(func(i int, source scenario.Source) {
		results[i] = s.RunOne(ctx, t, source)
		if done != nil {
			done(results[i])
		}
	})
	return s.Report(results)
}

// Each calls f for every script, as many at a time as the subject can bear.
func (s *Suite) Each(f func(int, scenario.Source)) {
	var group errgroup.Group
	group.SetLimit(s.Subject.Clock().AtOnce(processesAtOnce))
	for i, source := range s.Sources {
		group.Go(func() error {
			f(i, source)
			return nil
		})
	}
	_ = group.Wait() // f returns nothing
}

// Report sums results up. With none, nothing was observed, which is never a pass.
func (s *Suite) Report(results []*Result) *Report {
	report := &Report{
		Verdict: verdict.Pass,
		Subject: s.Subject.Name(),
		Seed:    s.Seed,
		Clock:   s.Subject.Clock().String(),
		Scripts: results,
	}
	if s.Charter != nil {
		report.Charter = s.Charter.File
		report.Unenforced = rig.UnknownQuotas(s.Charter)
		report.FromRequest = !s.Charter.TellsIntake()
	}
	if len(results) == 0 {
		report.Verdict = verdict.Unverified
	}
	for _, r := range results {
		report.Verdict = report.Verdict.Worse(r.Verdict)
	}
	return report
}

// RunOne runs a script, and again where a second run can settle or explain its result.
func (s *Suite) RunOne(ctx context.Context, t *testing.T, source scenario.Source) *Result {
	run := func(options Options) *Result {
		switch {
		case ctx.Err() != nil:
			result := NewResult(source)
			result.Add(verdict.Finding{Verdict: verdict.Unverified, Message: "the run was interrupted"})
			return result
		case s.Isolate != nil:
			return s.Isolate(source, options)
		}
		return Run(ctx, t, source, options)
	}

	options := s.Options
	result := run(options)
	if result.MayBeTripped() {
		options.Apart = true
		result = run(options)
	}
	drift := s.Subject.Clock().Drift()
	if drift > 0 && needsRealTime(result, drift) {
		farOff := func(v rules.Violation) bool { return !v.Expected && (v.By == 0 || v.By > drift) }
		slow := options
		slow.Subject.Speed = 1
		note := "repeated in real time, since the sped-up run's timing was in doubt"
		fast := result
		result = run(slow)
		if result.Verdict == verdict.Pass && slices.ContainsFunc(fast.Violations, farOff) {
			note += ". It was far off, so some of the app's timers do not follow libfaketime, and a speed saves no time"
		}
		result.Notes = append(result.Notes, note)
	}

	multiplied := func(sends Sends) bool { return sends.Total > sends.Allowed && sends.Seen.SDK > 1 }
	if result.Verdict == verdict.Fail && slices.ContainsFunc(result.Sends, multiplied) && !s.Subject.StandsIn() {
		single := options
		single.Subject.SingleAttempt = true
		single.Update = false
		addBaseline(result, run(single))
	}
	if result.Verdict == verdict.Pass && !s.KeepLogs {
		result.Logs = nil
	}
	return result
}

// needsRealTime reports whether a sped-up result rests on timing that scheduling
// could have spoilt. If the script fails in any case, the doubtful parts are dropped.
//
// No missed deadline is certain, however late: libfaketime leaves some kinds of
// timer at their real speed, such as the timeouts of Python's threading.
func needsRealTime(result *Result, drift time.Duration) bool {
	withinDrift := func(v rules.Violation) bool { return v.By > 0 && v.By <= drift }
	unsure := func(v rules.Violation) bool { return withinDrift(v) || v.Rule == rules.Deadline }
	certain := result.Verdict == verdict.Invalid ||
		slices.ContainsFunc(result.Violations, func(v rules.Violation) bool { return !v.Expected && !unsure(v) }) ||
		slices.ContainsFunc(result.Problems, func(p verdict.Finding) bool {
			return p.Verdict == verdict.Fail && !p.Timed
		})
	if !certain {
		return slices.ContainsFunc(result.Violations, unsure) ||
			slices.ContainsFunc(result.Problems, func(p verdict.Finding) bool { return p.Timed })
	}

	var dropped []rules.Rule
	result.Violations = slices.DeleteFunc(result.Violations, func(v rules.Violation) bool {
		if withinDrift(v) && !slices.Contains(dropped, v.Rule) {
			dropped = append(dropped, v.Rule)
		}
		return withinDrift(v)
	})
	if len(dropped) > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("breaches of %v within the sped-up tolerance are left out: "+
			"run without a speed to settle them", dropped))
	}
	return false
}

// addBaseline sets the sends of a run with SDK retries off beside each task's, where the SDK obeyed.
func addBaseline(result, single *Result) {
	for i, sends := range result.Sends {
		j := slices.IndexFunc(single.Sends, func(s Sends) bool { return s.Task == sends.Task })
		if j >= 0 && single.Sends[j].Seen.SDK == 1 && sends.Seen.SDK > 1 {
			result.Sends[i].SingleAttempt = single.Sends[j].Total
		}
	}
}

// WithoutLogs returns a copy of the report that is fit to print as JSON.
func (r *Report) WithoutLogs() *Report {
	brief := *r
	brief.Scripts = make([]*Result, len(r.Scripts))
	for i, result := range r.Scripts {
		brief.Scripts[i] = new(*result)
		brief.Scripts[i].Logs = nil
	}
	return &brief
}

// JUnit gives the report with one test case for each script.
func (r *Report) JUnit(style Style) *verdict.JUnit {
	s := &verdict.JUnit{Name: "cutoff: " + r.Subject}
	for _, result := range r.Scripts {
		s.Add(result.Name, result.File, result.Verdict, style.Details(result))
	}
	return s
}

// OpenSuite makes a suite of the scripts in paths, and of the fixtures if they are asked for. With
// neither, it has the fixtures and the scripts beside the charter. It needs no charter of its own if
// each script may bring one.
func OpenSuite(spec rig.Spec, paths []string, fixtures bool) (*Suite, error) {
	sources, err := scenario.Find(spec.Charter, paths, fixtures)
	if err != nil {
		return nil, err
	}
	run, err := spec.Open()
	if here, _ := filepath.Glob("charter.*"); spec.Charter == "" && len(here) == 0 && !sources[0].Fixture {
		run.Subject, err = rig.Choose(&schema.Charter{}, spec.Build, spec.App, spec.Speed)
	}
	return &Suite{
		Sources: sources,
		Options: Options{Charter: run.Charter, Set: spec.Set, Subject: run.Subject, Seed: spec.Seed},
	}, err
}
