package gate

import (
	"fmt"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// checkLoads takes over the findings that cutoff load would give. It reports whether every run has figures.
func (a *assessor) checkLoads(loads []*replayedLoad) (measured bool) {
	const isRun = "the workload is run"
	if a.charter.Workload == nil || len(loads) == 0 {
		a.add("load", verdict.Unverified, isRun, "there is no workload",
			`add to the charter: workload: {rate: 60, mix: [{name: "summary", input: 2000, output: 600}]}`)
		return false
	}
	for _, refill := range a.charter.Refills() {
		if !slices.ContainsFunc(loads, func(l *replayedLoad) bool { return l.Refill == refill }) {
			a.add("load", verdict.Unverified, isRun, "not under the "+refill+" refill rule", again)
		}
	}
	var results []*tally.Result
	var findings objective.Checks
	for _, l := range loads {
		results = append(results, l.Result)
		findings = append(findings, l.Checks...)
	}
	worst := loads[slices.Index(results, tally.Worst(results))]
	soundness := a.checkRules(loads, worst)
	if slices.ContainsFunc(loads, func(l *replayedLoad) bool { return l.Tasks == 0 }) {
		if soundness == verdict.Pass {
			a.add("load", verdict.Unverified, isRun, "no task was offered", "make the workload last longer")
		}
		return false
	}
	if slices.ContainsFunc(loads, func(l *replayedLoad) bool { return l.Unmodelled }) {
		return false
	}
	a.Results.Load = worst.figures()
	a.Results.Failed = append(a.Results.Failed, worst.failed...)
	if a.runs.Sweep != nil && a.charter.Workload.Steady() {
		// The sweep's runs are this same workload, for longer.
		findings = findings.Without(objective.Length)
	}
	for _, f := range findings.WorstOfEach() {
		if f.Kind == objective.OnTime {
			f.Observed += fmt.Sprintf(", at %s tasks a minute", text.Number(worst.Rate()))
		}
		a.Checks = append(a.Checks, f.Row("load "+string(f.Kind)))
	}
	return true
}

func (a *assessor) checkRules(loads []*replayedLoad, worst *replayedLoad) verdict.Verdict {
	unsound := slices.MaxFunc(loads, func(x, y *replayedLoad) int { return verdict.Compare(x.soundness, y.soundness) })
	observed := fmt.Sprintf("none, in %s and %s",
		text.Count(worst.Tasks, "task"), text.Count(worst.Attempts, "attempt"))
	if unsound.soundness != verdict.Pass {
		observed = append(unsound.findings, "the run could not be judged")[0]
	}
	a.add("rules under load", unsound.soundness, "no rule is broken", observed, "see cutoff load")
	return unsound.soundness
}
