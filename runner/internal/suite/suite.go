// Package suite runs scripts side by side, and reports on them.
package suite

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/rig"
	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/script"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// processesAtOnce is above the number of cores, since an app under test mostly waits.
const processesAtOnce = 12

// Suite is a set of scripts for one subject.
type Suite struct {
	script.Options
	Sources []script.Source
	// KeepLogs keeps the logs of scripts that pass, too.
	KeepLogs bool
	// Isolate, if set, runs a script in place of [script.Run].
	Isolate func(source script.Source, options script.Options) *script.Result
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
	Unenforced []string         `json:"unenforcedQuotas,omitempty"`
	Scripts    []*script.Result `json:"scripts"`
}

// Run runs every script. t only lends its virtual clock. done, which may be nil,
// is called as each script ends, from any goroutine.
func (s *Suite) Run(ctx context.Context, t *testing.T, done func(*script.Result)) *Report {
	results := make([]*script.Result, len(s.Sources))
	s.Each(func(i int, source script.Source) {
		if results[i] = s.RunOne(ctx, t, source); done != nil {
			done(results[i])
		}
	})
	return s.Report(results)
}

// Each calls f for every script, as many at a time as the subject can bear.
func (s *Suite) Each(f func(int, script.Source)) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	if s.Subject.App != nil {
		group.SetLimit(processesAtOnce)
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
func (s *Suite) Report(results []*script.Result) *Report {
	report := &Report{Verdict: verdict.Pass, Subject: s.Subject.Name(), Seed: s.Seed, Clock: "virtual", Scripts: results}
	if s.Subject.App != nil {
		report.Clock = fmt.Sprintf("real, with a tolerance of %v", rig.Tolerance)
		if s.Subject.Speed > 1 {
			report.Clock = fmt.Sprintf("real and sped up %g times, with a tolerance of %v", s.Subject.Speed, rig.Tolerance)
		}
	}
	if s.Charter != nil {
		report.Charter, report.Unenforced = s.Charter.File, rig.UnknownQuotas(s.Charter)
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
func (s *Suite) RunOne(ctx context.Context, t *testing.T, source script.Source) *script.Result {
	run := func(options script.Options) *script.Result {
		switch {
		case ctx.Err() != nil:
			result := script.NewResult(source)
			result.Add(script.Problem{Verdict: verdict.Unverified, Message: "the run was interrupted"})
			return result
		case s.Isolate != nil:
			return s.Isolate(source, options)
		}
		return script.Run(ctx, t, source, options)
	}

	options := s.Options
	result := run(options)
	if result.MayBeTripped() {
		options.Apart = true
		result = run(options)
	}
	doubt := time.Duration(float64(rig.Tolerance) * s.Subject.Speed)
	if s.Subject.Speed > 1 && needsRealTime(result, doubt) {
		farOff := func(v script.Violation) bool { return !v.Expected && (v.By == 0 || v.By > doubt) }
		slow := options
		slow.Subject.Speed = 1
		note, fast := "repeated in real time, since the sped-up run's timing was in doubt", result
		if result = run(slow); result.Verdict == verdict.Pass && slices.ContainsFunc(fast.Violations, farOff) {
			note += ". It was far off, so some of the app's timers do not follow libfaketime, and a speed saves no time"
		}
		result.Notes = append(result.Notes, note)
	}

	multiplied := func(sends script.Sends) bool { return sends.Total > sends.Allowed && sends.Seen.SDK > 1 }
	if result.Verdict == verdict.Fail && slices.ContainsFunc(result.Sends, multiplied) && !s.Subject.StandsIn() {
		single := options
		single.Subject.SingleAttempt, single.Update = true, false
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
func needsRealTime(result *script.Result, doubt time.Duration) bool {
	doubtful := func(v script.Violation) bool { return v.By > 0 && v.By <= doubt }
	unsure := func(v script.Violation) bool { return doubtful(v) || v.Rule == rules.Deadline }
	certain := result.Verdict == verdict.Invalid ||
		slices.ContainsFunc(result.Violations, func(v script.Violation) bool { return !v.Expected && !unsure(v) }) ||
		slices.ContainsFunc(result.Problems, func(p script.Problem) bool { return p.Verdict == verdict.Fail && !p.Timed })
	if !certain {
		return slices.ContainsFunc(result.Violations, unsure) || slices.ContainsFunc(result.Problems, func(p script.Problem) bool { return p.Timed })
	}

	var dropped []rules.Rule
	result.Violations = slices.DeleteFunc(result.Violations, func(v script.Violation) bool {
		if doubtful(v) && !slices.Contains(dropped, v.Rule) {
			dropped = append(dropped, v.Rule)
		}
		return doubtful(v)
	})
	if len(dropped) > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("breaches of %v within the sped-up tolerance are left out: run without a speed to settle them", dropped))
	}
	return false
}

// addBaseline sets the sends of a run with SDK retries off beside each task's, where the SDK obeyed.
func addBaseline(result, single *script.Result) {
	for i, sends := range result.Sends {
		j := slices.IndexFunc(single.Sends, func(s script.Sends) bool { return s.Task == sends.Task })
		if j >= 0 && single.Sends[j].Seen.SDK == 1 && sends.Seen.SDK > 1 {
			result.Sends[i].SingleAttempt = single.Sends[j].Total
		}
	}
}
