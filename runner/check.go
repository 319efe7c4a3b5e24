package runner

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/check"
	"github.com/cutoff/cutoff/runner/internal/drive/explore"
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	reports "github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

type (
	// CheckOptions has Out, ValidFor, Sweep, Seeds, Tasks, Schedules, Without and TimeLimit, as the
	// flags of cutoff check, except that 0 Schedules is the default and a negative number is none.
	// The zero value writes cutoff-out in the working folder.
	CheckOptions = check.Options
	// Record is what record.json holds: the Decision, the Checks, the Inputs and the rest.
	Record = record.Record
)

// Check does all that cutoff check does, and writes the folder that cutoff gate
// judges. It fails t unless the verdict is pass. The fixtures always run, and p.Update is not used.
func Check(t *testing.T, p Params, options CheckOptions) {
	t.Helper()
	if run, outcome := p.check(t, options); outcome != nil {
		r := outcome.Record
		p.report(t, r.Decision.Verdict == verdict.Pass,
			"\n"+outcome.Timelines()+reports.Summary(r, run.Out, outcome.Warnings))
	}
}

// EvaluateCheck is to [Check] as [Evaluate] is to [Run]. It too returns nil in a copy of the test binary.
func EvaluateCheck(t *testing.T, p Params, options CheckOptions) *Record {
	t.Helper()
	if _, outcome := p.check(t, options); outcome != nil {
		return outcome.Record
	}
	return nil
}

// check passes four sites, in the same order here and in a copy of the test binary.
func (p Params) check(t *testing.T, options CheckOptions) (*check.Check, *check.Outcome) {
	t.Helper()
	p.Fixtures = len(p.Scripts) > 0
	run := &check.Check{Options: options, Spec: p.spec(), Scripts: p.Scripts, Suite: p.open(t), Bench: p.bench(t, nil)}
	site := isolate.Here(t)
	if isolate.InCopy() {
		if p.Subject != nil {
			isolate.Serve(site, func(job check.LoggedJob) played { return p.playLogged(t, job) })
		}
		EvaluateSearch(t, p, Search{Without: options.Without})
		return nil, nil
	}

	// A cached result would write no folder.
	forgoCache()
	if p.Subject != nil {
		run.Play = func(job check.LoggedJob) (*tally.Result, error) { return playInCopy(site, run.Bench, job.Job, job) }
	}
	explored := false
	if p.Subject != nil {
		run.Explore = func(bounds explore.Bounds) (*explore.Summary, error) {
			explored = true
			return EvaluateSearch(t, p, Search{Schedules: bounds.Schedules, Without: bounds.Without}), nil
		}
	}
	run.Announce = func(wait time.Duration) { t.Logf("this takes about %s of real time", text.Span(wait)) }
	outcome, err := run.Run(t.Context(), t)
	p.must(t, err)
	if !explored {
		isolate.Here(t)
	}
	return run, outcome
}

func (p Params) playLogged(t *testing.T, job check.LoggedJob) played {
	var bench *load.Bench
	var result *tally.Result
	options, err := p.spec().Open()
	if err == nil {
		bench, err = load.Open(options)
	}
	if err == nil {
		result, err = job.Play(t.Context(), t, bench)
	}
	if err != nil {
		return played{Error: err.Error(), Unwritten: errors.Is(err, logs.ErrUnwritten)}
	}
	return played{Result: result}
}

// playInCopy makes a run in a copy of the test binary, which is sent message: the job, or a value that holds it.
func playInCopy[M any](site isolate.Site, bench *load.Bench, job load.Job, message M) (*tally.Result, error) {
	outcome, err := isolate.Run[M, played](site, job.Seed, bench.Charter.Route.Region, message)
	if crash, ok := errors.AsType[*isolate.Crash](err); ok {
		problem := verdict.Finding{Verdict: verdict.Fail, Message: crash.Message}
		if crash.Stuck {
			problem.Verdict = verdict.Unverified
		}
		return bench.Unrun(job, problem), nil
	}
	if outcome.Unwritten {
		err = fmt.Errorf("%w%s", logs.ErrUnwritten, strings.TrimPrefix(outcome.Error, logs.ErrUnwritten.Error()))
	} else if outcome.Error != "" {
		err = errors.New(outcome.Error)
	}
	return outcome.Result, err
}
