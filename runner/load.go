package runner

import (
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/drive/sweep"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

type (
	// LoadResult is what cutoff load --json prints: the Verdict, Tasks, OnTime, Dispositions and the rest.
	LoadResult = tally.Result
	// SweepResult is what cutoff sweep --json prints: the Verdict, Rate, LimitedBy, Planned and the rest.
	SweepResult = sweep.Result
	// SweepOptions has Seeds, Tasks, MaxRate and Vary, as the flags of cutoff sweep.
	SweepOptions = sweep.Options
)

// Load offers the charter's workload to the subject, logs the figures, and fails
// t unless the verdict is pass. It ignores the fields of p that concern scripts.
func Load(t *testing.T, p Params) {
	t.Helper()
	if result := EvaluateLoad(t, p); result != nil {
		var text strings.Builder
		_ = result.Write(&text, false) // a Builder takes anything
		p.report(t, result.Verdict == verdict.Pass, text.String())
	}
}

// Sweep finds the highest rate that can be promised, and logs it. It fails t
// unless there is one, and the charter's planned rate is within it.
func Sweep(t *testing.T, p Params, options SweepOptions) {
	t.Helper()
	if result := EvaluateSweep(t, p, options); result != nil {
		var text strings.Builder
		_ = result.Write(&text, sweep.Style{}) // a Builder takes anything
		p.report(t, result.Verdict == verdict.Pass, text.String())
	}
}

// EvaluateLoad is to [Load] as [Evaluate] is to [Run]. It too returns nil in a
// copy of the test binary, so give each call a test or subtest of its own.
func EvaluateLoad(t *testing.T, p Params) *LoadResult {
	t.Helper()
	bench := p.bench(t, nil)
	if bench == nil {
		return nil
	}
	result, err := rig.WithFallBack(&bench.Subject, func() (*LoadResult, error) {
		return bench.Run(t.Context(), t)
	})
	p.must(t, err)
	return result
}

// EvaluateSweep is to [Sweep] as [EvaluateLoad] is to [Load].
func EvaluateSweep(t *testing.T, p Params, options SweepOptions) *SweepResult {
	t.Helper()
	bench := p.bench(t, nil)
	if bench == nil {
		return nil
	}
	result, err := rig.WithFallBack(&bench.Subject, func() (*SweepResult, error) {
		return sweep.Run(t.Context(), t, bench, options)
	})
	p.must(t, err)
	return result
}

// played is what a copy of the test binary makes of a load job.
type played struct {
	Result *tally.Result
	Error  string
	// Unwritten is set if the error is that of a log.
	Unwritten bool
}

// bench returns nil in a copy of the test binary whose job lies with another
// call. logs, which may be nil, is called in whichever process makes a run.
func (p Params) bench(t *testing.T, logs func(load.Job) logs.Sinks) *load.Bench {
	t.Helper()
	site := isolate.Here(t)
	if isolate.InCopy() && p.Subject == nil {
		return nil
	}
	options, err := p.spec().Open()
	p.must(t, err)
	bench, err := load.Open(options)
	p.must(t, err)
	bench.Logs = logs

	switch {
	case isolate.InCopy():
		isolate.Serve(site, func(job load.Job) played {
			result, err := bench.Play(t.Context(), t, job)
			if err != nil {
				return played{Error: err.Error()}
			}
			return played{Result: result}
		})
		return nil
	case p.Subject != nil:
		bench.Isolate = func(job load.Job) (*tally.Result, error) { return playInCopy(site, bench, job, job) }
	case bench.Subject.IsProcess():
		forgoCache()
	}
	return bench
}
