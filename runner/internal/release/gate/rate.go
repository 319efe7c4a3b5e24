package gate

import (
	"fmt"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// plannedRate is that of the charter's busiest minute, or 0 for a trace.
func plannedRate(c *schema.Charter) float64 {
	switch w := c.Workload; {
	case w == nil || w.Traced():
		return 0
	case w.Steady():
		return w.Rate
	}
	return workload.Peak(workload.Phases(c.Workload, 0))
}

// checkSweep grants the sweep's rate only if its probes, judged again from their counts, bound it.
func (a *assessor) checkSweep(s *evidence.Sweep) {
	for _, p := range s.Probes {
		judged := record.Probe{Rate: p.Rate, Refill: p.Refill, Pilot: p.Pilot, Passes: a.goal.Passes(p)}
		judged.Tasks, judged.OnTime, judged.Lower = objective.Summary(p.Runs)
		a.Results.Probes = append(a.Results.Probes, judged)
	}
	if s.Planned > 0 {
		a.Results.PlannedRate = s.Planned
	}
	threshold := fmt.Sprintf("at least %s on time, with 95%% confidence", text.Percent(a.charter.Objective.OnTime))
	bounds, bounded := a.goal.Bound(s.Rate, s.Probes)
	switch {
	case len(s.Problems) > 0:
		for _, p := range s.Problems {
			a.add("sweep", p.Verdict, threshold, p.Message, p.Fix)
		}
	case s.Rate == 0:
		a.add("sweep", verdict.Fail, threshold, "no rate meets it; limited by "+s.LimitedBy, "see cutoff sweep")
	case !bounded:
		a.add("sweep", verdict.Unverified, threshold, fmt.Sprintf("the probes do not bound %s tasks a minute "+
			"under every refill rule", text.Number(s.Rate)), again)
	default:
		for _, f := range bounds {
			a.add("sweep", f.Verdict, f.Threshold, fmt.Sprintf("%s at %s tasks a minute",
				f.Observed, text.Number(s.Rate)), "")
		}
		d := &a.Decision
		d.Provisional = s.Rate
		d.RateFrom = record.FromSweep
		d.RateOf = s.RateOf
		d.LimitedBy = s.LimitedBy
		a.checkPlanned(s)
	}
}

func (a *assessor) checkPlanned(s *evidence.Sweep) {
	if a.Results.PlannedRate == 0 {
		return
	}
	f := a.goal.Fits(a.Results.PlannedRate, s.Rate, s.Probes)
	if f.Verdict == verdict.Fail {
		f.Fix = "lower the workload's rate, or lift the limit: " + s.LimitedBy
	}
	a.Checks = append(a.Checks, f.Row("planned rate"))
}

// checkShown bounds the envelope at the rate that the load showed, under every refill rule.
func (a *assessor) checkShown(loads []*replayedLoad) {
	if slices.ContainsFunc(a.Checks, func(c verdict.Check) bool { return c.OfLoad && c.Verdict == verdict.Fail }) {
		return
	}
	var bounds objective.Checks
	for _, l := range loads {
		if !l.Checks.Has(objective.Length) {
			bounds = append(bounds, a.goal.Confidence(l.Observed(a.charter))...)
		}
	}
	for _, f := range bounds.WorstOfEach() {
		a.Checks = append(a.Checks, f.Row("load confidence"))
	}
	run := loads[0].Observed(a.charter)
	d := &a.Decision
	d.Provisional = a.goal.Shown(run)
	d.RateFrom = record.FromLoad
	d.RateOf = "mean"
	if a.goal.Ends(run) {
		d.Lasts = loads[0].Duration
	}
}
