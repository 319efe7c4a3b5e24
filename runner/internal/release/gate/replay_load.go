package gate

import (
	"fmt"
	"slices"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// replayedLoad is a workload judged again from its logs.
type replayedLoad struct {
	*tally.Result
	// findings are what was wrong with the run or the subject, whatever the objective.
	findings  []string
	soundness verdict.Verdict
	failed    []record.Timeline
}

func replayLoad(dir string, runs *evidence.Runs, run evidence.Load) (*replayedLoad, error) {
	l := &replayedLoad{
		Result:    &tally.Result{},
		soundness: verdict.Worst(run.Problems),
		findings:  slices.Clone(run.Breaches),
	}
	if len(run.Breaches) > 0 {
		l.soundness = verdict.Fail
	}
	if run.Log == "" {
		l.soundness = l.soundness.Worse(verdict.Unverified)
	} else if err := l.judge(dir, runs, run); err != nil {
		return nil, err
	}
	for _, p := range run.Problems {
		l.findings = append(l.findings, p.Message)
	}
	l.Refill = run.Refill
	l.findings = text.FirstFew(l.findings)
	return l, nil
}

func (l *replayedLoad) judge(dir string, runs *evidence.Runs, run evidence.Load) error {
	saved, err := logs.Open(dir, run.Log, run.Ledger)
	if err != nil {
		return err
	}
	timing := runs.Subject.Clock()
	terms := feed.Terms(runs.Charter, timing.Tolerance())
	if !gocmp.Equal(terms, saved.Terms, cmpopts.EquateEmpty()) {
		return fmt.Errorf("%s was not run under the recorded charter", run.Log+logs.WireSuffix)
	}

	watch := sampler{open: map[string][]*wire.Event{}, kept: map[string][]*wire.Event{}}
	l.Result = tally.Replay(runs.Charter, terms, run.Duration, watching(saved.Wire(), watch.observe), saved.Ledger())
	if err := saved.Err(); err != nil {
		return err
	}
	if l.soundness == verdict.Pass && (l.Tasks != run.Tasks || l.Accepted() != run.Accepted) {
		return fmt.Errorf("%s shows %d of %d tasks accepted, but its run had %d of %d",
			run.Log+logs.WireSuffix, l.Accepted(), l.Tasks, run.Accepted, run.Tasks)
	}
	if l.soundness != verdict.Fail {
		l.soundness = l.soundness.Worse(l.Soundness())
		for _, v := range l.Violations {
			l.findings = append(l.findings, v.Summary())
		}
	}
	l.failed = watch.timelines(run.Log, terms)
	return nil
}

func (l *replayedLoad) figures() *record.Load {
	f := &record.Load{
		Refill: l.Refill, Duration: l.Duration, Rate: l.Rate(), Tasks: l.Tasks, Attempted: l.Attempted,
		Attempts: l.Attempts, OnTime: l.OnTime,
		Dispositions: l.Dispositions, Errors: l.Errors, Losses: map[string]int{}, TaskTimeP50: l.TaskTime.P50,
		TaskTimeP99: l.TaskTime.P99, FirstTokenP50: l.FirstToken.P50, FirstTokenP99: l.FirstToken.P99,
		QueueAgeMax: l.QueueAge.Max, UnknownSends: l.Unknown.Sends, UnknownUnits: l.Unknown.Units,
		Tokens: []record.Tokens{},
	}
	if route := l.Routes[0]; route.TPM != nil {
		f.TPM = new(max(*route.TPM-route.Others, 0))
	}
	for cause, n := range l.Losses {
		f.Losses[cause.String()] = n
	}
	for _, s := range l.Fold(keptSteps) {
		held := int64(float64(s.Held) / s.Minutes)
		settled := int64(float64(s.Settled) / s.Minutes)
		f.Tokens = append(f.Tokens, record.Tokens{Minute: s.Minute, Held: held, Settled: settled})
	}
	return f
}
