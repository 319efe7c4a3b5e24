package script

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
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
	// OneClock leaves it to the caller to start again in real time, after a [Result.Refusal].
	OneClock bool
}

// Report is what came of a suite.
type Report struct {
	Verdict verdict.Verdict `json:"verdict"`
	Subject string          `json:"subject"`
	Charter string          `json:"charter,omitempty"`
	Seed    uint64          `json:"seed"`
	// Clock says how time passed, and with what tolerance.
	Clock string `json:"clock"`
	// Compute is the most that any script shows.
	Compute time.Duration `json:"computeNs,omitempty"`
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
	group.SetLimit(runtime.GOMAXPROCS(0))
	if s.Subject.IsProcess() {
		group.SetLimit(max(processesAtOnce, runtime.GOMAXPROCS(0)))
	}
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
		Clock:   s.describeClock(results),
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
		report.Compute = max(report.Compute, r.Compute)
	}
	return report
}

func (s *Suite) describeClock(results []*Result) string {
	subject := s.Subject
	inRealTime := 0
	for _, r := range results {
		if r.RealTime != "" {
			subject.RealTime = r.RealTime
			inRealTime++
		}
	}
	if inRealTime == 0 || inRealTime == len(results) {
		return subject.Clock().String()
	}
	return fmt.Sprintf("%v, but for %s %v", s.Subject.Clock(), text.BareCount(inRealTime, "script"), subject.Clock())
}

// RunOne runs a script, and again in real time if a process turns out to need that.
func (s *Suite) RunOne(ctx context.Context, t *testing.T, source scenario.Source) *Result {
	options := s.Options
	for {
		result := s.settle(ctx, t, source, options)
		refusal := result.Refusal
		if refusal == nil {
			return result
		}
		if s.OneClock || !options.Subject.FallBack(refusal) {
			result = unrun(source, refusal.Error())
			result.Refusal = refusal
			return result
		}
	}
}

// cores keeps processes on a virtual clock, which never wait, to one for each core.
var cores = make(chan struct{}, runtime.GOMAXPROCS(0))

// settle runs a script, and again where a second run can settle or explain its result.
func (s *Suite) settle(ctx context.Context, t *testing.T, source scenario.Source, options Options) *Result {
	if options.Subject.IsProcess() && !options.Subject.Clock().Waits() {
		cores <- struct{}{}
		defer func() { <-cores }()
	}
	run := func(options Options) *Result {
		switch {
		case ctx.Err() != nil:
			return unrun(source, "the run was interrupted")
		case s.Isolate != nil:
			return s.Isolate(source, options)
		}
		return Run(ctx, t, source, options)
	}

	result := run(options)
	if result.MayBeTripped() {
		options.Apart = true
		result = run(options)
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

func unrun(source scenario.Source, why string) *Result {
	result := NewResult(source)
	result.Add(verdict.Finding{Verdict: verdict.Unverified, Message: why})
	return result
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
