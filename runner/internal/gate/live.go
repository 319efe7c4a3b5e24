package gate

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cutoff/cutoff/runner/internal/evidence"
	"github.com/cutoff/cutoff/runner/internal/live"
	"github.com/cutoff/cutoff/runner/internal/record"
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
	if result, err := live.Judge(filepath.Join(dir, record.LiveDir)); err == nil && result.Basis == live.Observed && result.Verdict == verdict.Fail {
		a.add(liveCheck, verdict.Fail, "no breach is observed", result.FirstProblem()+"; "+result.Scope(), "lower the load or change the configuration, and "+again)
	}
}

// judgeLive holds the record's live section to its ledger, and answers any demand for observations.
func (j *Judgement) judgeLive(dir string, r *record.Record, runs *evidence.Runs, options Options) {
	unverified := func(observed string) { j.add(liveCheck, verdict.Unverified, liveThreshold, observed, exerciseAgain) }
	if r.Live == nil {
		if options.Live {
			unverified(record.Unknown + ": every figure is simulated")
		}
		return
	}
	result, err := live.Judge(filepath.Join(dir, record.LiveDir))
	listed := func(name string) bool { return r.Files[path.Join(record.LiveDir, name)] != "" }
	switch {
	case err != nil:
		unverified(err.Error())
	case !listed(live.ManifestFile) || !listed(live.LedgerFile) || !cmp.Equal(r.Live, result.Entry(), cmpopts.IgnoreFields(record.Live{}, "Scope")):
		unverified("the evidence does not give the live section in " + record.File)
	case runs == nil || result.Configuration != live.Configuration(runs.Charter):
		unverified("the exercise is not of the configuration that was checked")
	case !options.Live:
	case result.Basis != live.Observed:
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
			text.Percent(full.Runs[len(full.Runs)-1].OnTime), text.Number(full.Tasks), text.Span(full.Duration), full.Name, result.Scope()), "")
	}
}

func showsFullLoad(p live.PhaseResult) bool { return p.Full && p.Enough }
