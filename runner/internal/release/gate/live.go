package gate

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

const (
	liveCheck     = "live"
	liveThreshold = "observed on the service, at the charter's full load"
	exerciseAgain = "run cutoff live --yes, and then cutoff live --record with this folder"
)

// checkLive lets a breach that was seen on the service count, whether or not
// observations are demanded. Damage is left to judgeLive.
func (a *assessor) checkLive(dir string) {
	if result, err := exercise.Judge(filepath.Join(dir, record.LiveDir)); err == nil &&
		result.Basis == exercise.Observed && result.Verdict == verdict.Fail {
		a.add(liveCheck, verdict.Fail, "no breach is observed", result.FirstProblem()+"; "+result.Scope(),
			"lower the load or change the configuration, and "+again)
	}
}

// judgeLive holds the record's live section to its ledger, and answers any demand for observations.
func (j *judgement) judgeLive(dir string, r *record.Record, runs *evidence.Runs, options Options) {
	unverified := func(observed string) { j.add(liveCheck, verdict.Unverified, liveThreshold, observed, exerciseAgain) }
	if r.Live == nil {
		if options.Live {
			unverified(record.Unknown + ": every figure is simulated")
		}
		return
	}
	result, err := exercise.Judge(filepath.Join(dir, record.LiveDir))
	listed := func(name string) bool { return r.Files[path.Join(record.LiveDir, name)] != "" }
	switch {
	case err != nil:
		unverified(err.Error())
	case !listed(exercise.ManifestFile) || !listed(exercise.LedgerFile) ||
		!cmp.Equal(r.Live, LiveEntry(result), cmpopts.IgnoreFields(record.Live{}, "Scope")):
		unverified("the evidence does not give the live section in " + record.File)
	case runs == nil || result.Configuration != exercise.Configuration(runs.Charter):
		unverified("the exercise is not of the configuration that was checked")
	case !options.Live:
	case result.Basis != exercise.Observed:
		unverified(result.Scope())
	case result.Verdict == verdict.Fail:
		// checkLive has said so, unless other evidence is damaged, which is no pass either.
	case result.Verdict != verdict.Pass:
		unverified(result.FirstProblem())
	case !slices.ContainsFunc(result.Phases, showsFullLoad):
		unverified("no phase had the charter's own settings and full rate for long enough")
	case options.Now.Sub(result.End) >= r.Decision.Expires.Sub(r.Created):
		unverified("the exercise is older than a record is valid for: " + result.Scope())
	default:
		full := result.Phases[slices.IndexFunc(result.Phases, showsFullLoad)]
		j.add(liveCheck, verdict.Pass, liveThreshold, fmt.Sprintf("%s of %s tasks on time in the %s of phase %q; %s",
			text.Percent(full.Runs[len(full.Runs)-1].OnTime), text.Number(full.Tasks), text.Span(full.Duration),
			full.Name, result.Scope()), "")
	}
}

func showsFullLoad(p exercise.PhaseResult) bool { return p.Full && p.Enough }

// LiveEntry is the result of an exercise as a record holds it.
func LiveEntry(r *exercise.Result) *record.Live {
	figures := func(f *exercise.Figures) record.LiveFigures {
		return record.LiveFigures{
			Tasks:       f.Tasks,
			OnTime:      f.OnTime,
			Attempts:    f.Attempts,
			TaskTimeP50: f.TaskTime.P50,
			TaskTimeP95: f.TaskTime.P95,
		}
	}
	entry := &record.Live{
		Verdict: r.Verdict,
		Basis:   r.Basis,
		Subject: r.Subject,
		From:    r.Start,
		Until:   r.End,
		Scope:   r.Scope(),
	}
	for _, p := range r.Phases {
		phase := record.LivePhase{
			Name:      p.Name,
			Gates:     p.Gates,
			Predicted: figures(&p.Predicted),
			Runs:      []record.LiveFigures{},
		}
		for _, run := range p.Runs {
			phase.Runs = append(phase.Runs, figures(&run.Figures))
		}
		entry.Phases = append(entry.Phases, phase)
	}
	return entry
}
