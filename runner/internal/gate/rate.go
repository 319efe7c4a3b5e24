package gate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/evidence"
	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/record"
	"github.com/cutoff/cutoff/runner/internal/sweep"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/runner/internal/workload"
	"github.com/cutoff/cutoff/schema"
)

// judgeProbe works out a probe's figures from the counts of its runs, and takes none that the sweep stored.
func judgeProbe(p evidence.Probe, objective float64) record.Probe {
	judged := record.Probe{Rate: p.Rate, Refill: p.Refill, Pilot: p.Pilot}
	var runs []sweep.Replicate
	var tasks, accepted int
	for _, run := range p.Runs {
		if run.Accepted < 0 || run.Accepted > run.Tasks {
			return judged
		}
		runs = append(runs, sweep.Replicate{Tasks: run.Tasks, Accepted: run.Accepted})
		tasks, accepted = tasks+run.Tasks, accepted+run.Accepted
	}
	judged.Tasks, judged.OnTime, judged.Lower = tasks, float64(accepted)/float64(max(tasks, 1)), sweep.Lower(runs)
	judged.Passes = !p.Pilot && len(p.Unmet) == 0 && judged.Lower >= objective-1e-12
	return judged
}

// plannedRate is the charter's highest, or 0 for a trace.
func plannedRate(c *schema.Charter) (rate float64) {
	if c.Workload != nil && !c.Workload.Traced() {
		for _, p := range workload.Phases(c.Workload, 0) {
			rate = max(rate, p.Rate, p.RampTo)
		}
	}
	return rate
}

// checkSweep grants the sweep's rate only if a probe bounds it under every refill rule.
func (a *assessor) checkSweep(s *evidence.Sweep) {
	objective, refills := a.charter.Objective.OnTime, load.Refills(a.charter)
	bounds := map[string]float64{}
	for _, p := range s.Probes {
		judged := judgeProbe(p, objective)
		if a.Results.Probes = append(a.Results.Probes, judged); judged.Passes && p.Rate == s.Rate {
			bounds[p.Refill] = judged.Lower
		}
	}
	a.Results.PlannedRate = cmp.Or(s.Planned, a.Results.PlannedRate)
	threshold := fmt.Sprintf("at least %s on time, with 95%% confidence", text.Percent(objective))
	lower := 1.0
	for _, refill := range refills {
		lower = min(lower, bounds[refill])
	}

	switch {
	case len(s.Problems) > 0:
		for _, p := range s.Problems {
			a.add("sweep", p.Verdict, threshold, p.Message, p.Fix)
		}
	case s.Rate == 0:
		a.add("sweep", verdict.Fail, threshold, "no rate meets it; limited by "+s.LimitedBy, "see cutoff sweep")
	case lower == 0:
		a.add("sweep", verdict.Unverified, threshold, fmt.Sprintf("the probes do not bound %s tasks a minute under every refill rule", text.Number(s.Rate)), again)
	default:
		a.add("sweep", verdict.Pass, threshold, fmt.Sprintf("at least %s at %s tasks a minute", text.Percent(lower), text.Number(s.Rate)), "")
		d := &a.Decision
		d.Provisional, d.RateFrom, d.RateOf, d.LimitedBy = s.Rate, record.FromSweep, s.RateOf, s.LimitedBy
		if planned := a.Results.PlannedRate; planned > 0 {
			a.add(rateCheck, passIf(planned <= s.Rate), "at most "+text.Number(s.Rate)+" tasks a minute", text.Number(planned)+" planned",
				"lower the workload's rate, or lift the limit: "+s.LimitedBy)
		}
	}
}

// checkShown bounds the envelope at the rate that one load run showed, if that run was long enough to show it.
func (a *assessor) checkShown(l *replayedLoad) {
	least, outcome := load.LeastLength(a.charter), verdict.Pass
	if !least.MetBy(l.Result) {
		outcome = verdict.Unverified
	}
	a.add("load length", outcome, fmt.Sprintf("at least %s tasks and %s, with no sweep", text.Number(least.Tasks), text.Span(least.Duration)),
		fmt.Sprintf("%s tasks in %s", text.Number(l.Tasks), text.Span(l.Duration)), fmt.Sprintf("make the workload last about %s", text.Span(least.At(l.Rate()))))

	// The rate that is granted is the one seen, which chance may have put above the planned one.
	if fill := l.Backlog.Fill(l.Rate()); fill >= 1 {
		a.add("load quota", verdict.Fail, "a rate that can be kept up", fmt.Sprintf("it needs %s of the slots, so the queue only grows", text.Percent(fill)), "lower the workload's rate")
	}
	for _, route := range l.Routes {
		fills := route.Fills(max(l.Duration, time.Minute).Minutes())
		for _, quota := range []load.Cause{load.TPMSettled, load.RPM, load.Daily} {
			if fills[quota] > 1 {
				a.add("load quota", verdict.Fail, "a rate that can be kept up", fmt.Sprintf("it needs %s of the %s route's limit: %v", text.Percent(fills[quota]), route.Name, quota), "lower the workload's rate")
			}
		}
	}
	if !slices.ContainsFunc(a.Checks, func(c record.Check) bool { return isCapacity(c) && c.Verdict == verdict.Fail }) {
		// Rounding up would promise a little more than was seen.
		unit := math.Pow(10, min(math.Floor(math.Log10(l.Rate()))-2, 0))
		a.Decision.Provisional, a.Decision.RateFrom, a.Decision.RateOf = math.Floor(l.Rate()/unit+1e-9)/(1/unit), record.FromLoad, "mean"
	}
}
