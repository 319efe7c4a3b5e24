package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/drive/explore"
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/drive/sweep"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/run/process"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// quotesText matches a command whose message may quote an answer.
var quotesText = regexp.MustCompile(`\btext\b|\bexpect outcome\b`)

func (c *Check) runScripts() error {
	c.tell(fmt.Sprintf("running %d scripts", len(c.Suite.Sources)))
	s := c.Suite
	s.KeepLogs = true
	s.Update = false
	c.record.Clock = s.Report(nil).Clock
	c.runs.Scripts = make([]evidence.Script, len(s.Sources))
	results := make([]*script.Result, len(s.Sources))
	errs := make([]error, len(s.Sources))
	notices := make([][]string, len(s.Sources))
	s.Each(func(i int, source scenario.Source) {
		result := s.RunOne(c.ctx, c.t, source)
		if result.Verdict == verdict.Invalid {
			errs[i] = errors.New(script.Style{}.Details(result))
			return
		}
		c.runs.Scripts[i], errs[i] = c.keep(source, result)
		notices[i] = result.Notices
		if result.Verdict != verdict.Pass {
			results[i] = result
		}
	})
	c.warn(slices.Concat(notices...))
	c.outcome.Details = slices.DeleteFunc(results, func(r *script.Result) bool { return r == nil })
	for _, r := range c.outcome.Details {
		if r.Refusal != nil && c.startsAgain(r.Refusal) {
			return r.Refusal
		}
	}
	return errors.Join(errs...)
}

// warn tells each note once.
func (c *Check) warn(notes []string) {
	for _, note := range notes {
		if !slices.Contains(c.outcome.Warnings, note) {
			c.outcome.Warnings = append(c.outcome.Warnings, note)
		}
	}
}

func (c *Check) keep(source scenario.Source, result *script.Result) (run evidence.Script, err error) {
	run = evidence.Script{Name: source.Name, Fixture: source.Fixture}
	if !source.Fixture && source.Name == filepath.ToSlash(source.File) {
		// Scripts that share a name go by their paths, which must not depend on the working folder.
		run.Name = evidence.Relative(filepath.Dir(c.Bench.Charter.File), source.File)
	}
	for _, p := range result.Problems {
		p.Message = c.binding.Message(p.Message)
		if quotesText.MatchString(p.Command) {
			p.Message = "the expectation is not met; cutoff test shows how"
		}
		p.Command = ""
		run.Problems = append(run.Problems, p)
	}
	for _, v := range result.Violations {
		v.Detail = c.binding.Message(v.Detail)
		run.Violations = append(run.Violations, v)
	}
	// A crash leaves a log with no end, which the gate would take for a damaged one.
	isEnd := func(e wire.Event) bool { return e.Kind == wire.End }
	if result.Logs == nil || !slices.ContainsFunc(result.Logs.Wire, isEnd) {
		return run, nil
	}
	run.Log = logs.Name(evidence.TestsDir, run.Name)
	run.Ledger = len(result.Logs.Ledger) > 0
	return run, result.Logs.Save(c.dir, run.Log)
}

// rejected reports whether the subject has already failed, so that a search for more would waste the user's time.
func (c *Check) rejected() bool {
	return len(c.runs.Fatal) > 0 || slices.ContainsFunc(c.outcome.Details, func(r *script.Result) bool {
		return r.Verdict == verdict.Fail
	})
}

// startsAgain reports whether an error calls for the whole check in real time. That sees less,
// and so never takes the place of a failure that has been found.
func (c *Check) startsAgain(err error) bool {
	failed := c.rejected() || c.runs.Exploration != nil && c.runs.Exploration.Verdict == verdict.Fail
	return needsRealTime(err) && !failed
}

func needsRealTime(err error) bool {
	_, needed := errors.AsType[*process.NeedsRealTime](err)
	return needed
}

// excuses reports whether a load that could not be run only adds to what the check has found.
func (c *Check) excuses(err error) bool {
	if needsRealTime(err) {
		return !c.startsAgain(err)
	}
	// A subject that cannot start has already failed its fixtures, and that is the record to keep.
	return err != nil && len(c.outcome.Details) > 0 && !errors.Is(err, logs.ErrUnwritten)
}

func (c *Check) explore() error {
	if c.Schedules < 0 || c.rejected() {
		return nil
	}
	c.tell(fmt.Sprintf("exploring %s schedules", text.Number(c.Schedules)))
	search := c.Explore
	if search == nil {
		search = func(bounds explore.Bounds) (*explore.Summary, error) {
			found := func(check string, schedule int) {
				c.tell(fmt.Sprintf("schedule %d fails (%s); shrinking it, for at most three minutes", schedule, check))
			}
			// The charter has the overrides already, and a script that repeated them might hold a private value.
			options := c.Suite.Options
			options.Set = nil
			return (&explore.Explorer{Options: options, Bounds: bounds, Found: found}).Run(c.ctx, c.t)
		}
	}
	s, err := search(explore.Bounds{Schedules: c.Schedules, Without: c.Without})
	if err != nil {
		return err
	}
	c.warn(s.Notes)
	e := &record.Exploration{
		Verdict: s.Verdict, Seed: s.Seed, Schedules: s.Schedules, Tasks: s.Tasks,
		Reached:      slices.Sorted(maps.Keys(s.Reached)),
		NeverReached: s.NeverReached, Without: s.Without, Finding: c.binding.Message(s.Reason),
	}
	c.runs.Exploration = e
	if s.Failure == nil {
		return nil
	}
	f := s.Failure
	e.Finding = fmt.Sprintf("schedule %d fails (%s): %s", f.Schedule, f.Check, c.binding.Message(f.Detail))
	var lines []string
	for line := range strings.Lines(f.Script) {
		lines = append(lines, c.binding.Message(line))
	}
	f.Script = strings.Join(lines, "\n") + "\n"
	err = f.Save(filepath.Join(c.dir, evidence.FoundDir))
	e.Script = path.Join(evidence.FoundDir, filepath.Base(f.File))
	return err
}

// LoggedJob is a run of the charter's workload whose logs are kept in Dir.
type LoggedJob struct {
	load.Job
	Dir string
}

func (j LoggedJob) log() string { return logs.Name(evidence.LoadDir, j.Refill) }

// Play makes the run in this process.
func (j LoggedJob) Play(ctx context.Context, t *testing.T, b *load.Bench) (*tally.Result, error) {
	logged := load.Bench{Charter: b.Charter, Subject: b.Subject, Seed: b.Seed, Trace: b.Trace,
		Logs: func(load.Job) logs.Sinks {
			return logs.Create(j.Dir, j.log(), rig.Options{Charter: b.Charter, Subject: b.Subject}.Terms())
		}}
	return logged.Play(ctx, t, j.Job)
}

func (c *Check) runLoads() error {
	if !c.hasWorkload() {
		return nil
	}
	plan, err := c.Bench.Plan()
	if err != nil {
		return err
	}
	c.tell(fmt.Sprintf("offering about %s tasks over %s", text.Number(int(plan.Tasks)), text.Span(plan.Duration)))
	c.record.Assumptions = append(load.Assumptions(c.binding.Charter, c.Bench.Subject), plan.Notes...)
	refills := c.Bench.Charter.Refills()
	c.runs.Loads = make([]evidence.Load, len(refills))
	var group errgroup.Group
	group.SetLimit(plan.Crowd(!c.Bench.Subject.StandsIn()).SideBySide())
	notes := make([][]string, len(refills))
	for i, refill := range refills {
		group.Go(func() (err error) {
			job := LoggedJob{load.Job{Refill: refill, Seed: c.Bench.Seed}, c.dir}
			var r *tally.Result
			if c.Play != nil {
				r, err = c.Play(job)
			} else {
				r, err = job.Play(c.ctx, c.t, c.Bench)
			}
			if c.excuses(err) {
				r = c.Bench.Unrun(job.Job, verdict.Finding{Verdict: verdict.Unverified, Message: err.Error()})
			} else if err != nil {
				return err
			}
			c.runs.Loads[i] = c.keepLoad(job, r)
			notes[i] = r.Notes
			c.runs.Loads[i].Duration = plan.Duration
			return nil
		})
	}
	err = group.Wait()
	c.warn(notes[0])
	return err
}

func (c *Check) keepLoad(job LoggedJob, r *tally.Result) evidence.Load {
	run := evidence.Load{Refill: job.Refill, Tasks: r.Tasks, Accepted: r.Accepted(), Problems: c.problems(r.Problems)}
	for _, v := range r.Violations {
		run.Breaches = append(run.Breaches, c.binding.Message(v.Summary()))
	}
	base := filepath.Join(c.dir, job.log())
	if r.Duration == 0 {
		// A process that crashed may have left half a log.
		_ = os.Remove(base + logs.WireSuffix)
		_ = os.Remove(base + logs.LedgerSuffix)
		return run
	}
	_, err := os.Stat(base + logs.LedgerSuffix)
	run.Log = job.log()
	run.Ledger = err == nil
	return run
}

func (c *Check) problems(all []verdict.Finding) (kept []verdict.Finding) {
	for _, p := range all {
		p.Message = c.binding.Message(p.Message)
		kept = append(kept, p)
	}
	return kept
}

func (c *Check) sweep() error {
	unsound := func(l evidence.Load) bool { return len(l.Problems)+len(l.Breaches) > 0 }
	if !*c.Sweep || c.rejected() || slices.ContainsFunc(c.runs.Loads, unsound) {
		return nil
	}
	c.tell("sweeping for the highest rate")
	r, err := sweep.Run(c.ctx, c.t, c.Bench, sweep.Options{Seeds: c.Seeds, Tasks: c.Tasks})
	if needsRealTime(err) && !c.startsAgain(err) {
		return nil
	}
	if err != nil {
		return err
	}
	s := &evidence.Sweep{RateOf: r.RateOf, LimitedBy: r.LimitedBy.String(), Probes: r.Evidence()}
	if r.LimitedBy == sweep.NoLimit {
		s.LimitedBy = "the highest rate that was tried"
	}
	if r.At != nil {
		s.Rate = r.At.Rate
	}
	if r.Planned != nil {
		s.Planned = r.Planned.Rate
	}
	// The gate finds the charter's own gaps for itself.
	known := objective.Gaps(c.Bench.Charter)
	s.Problems = c.problems(slices.DeleteFunc(r.Gaps, func(p verdict.Finding) bool {
		return slices.Contains(known, p)
	}))
	if u := r.Unsound; u != nil {
		why := append(u.Result.Faults(), "it could not be judged")[0]
		s.Problems = append(s.Problems, verdict.Finding{
			Verdict: r.Verdict,
			Message: "in one of its runs, " + c.binding.Message(why),
			Fix:     "see cutoff sweep",
		})
	} else if s.Rate == 0 && r.Verdict == verdict.Unverified && s.Problems == nil {
		s.Problems = []verdict.Finding{{
			Verdict: r.Verdict,
			Message: "no rate could be judged",
			Fix:     "see cutoff sweep",
		}}
	}
	if ceiling := r.Ceiling; ceiling != nil {
		c.outcome.Warnings = append(c.outcome.Warnings,
			fmt.Sprintf("a ceiling of %s would give about %s tasks a minute, and cut %s of answers",
				text.Number(ceiling.MaxTokens), text.Number(ceiling.Rate), text.Percent(ceiling.Cut)))
	}
	for _, assumption := range r.Assumptions {
		assumption = c.binding.Message(assumption)
		if !slices.Contains(c.record.Assumptions, assumption) {
			c.record.Assumptions = append(c.record.Assumptions, "in the sweep, "+assumption)
		}
	}
	c.runs.Sweep = s
	return nil
}
