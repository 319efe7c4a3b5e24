package objective

import (
	"fmt"
	"math"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// Confidence finds whether the runs show the objective with the confidence that a promise needs.
func (g *Goal) Confidence(runs ...Run) (checks Checks) {
	for _, s := range g.Shares(runs) {
		f := Check{Kind: Confidence, Of: s.name, Verdict: verdict.Pass, Limit: s.onTime, Seen: s.Lower()}
		if !s.MetAt(confidence) {
			f.Verdict = verdict.Unverified
			f.Fix = "make the workload last longer, lower its rate, or let a sweep bound the rate"
		}
		checks = append(checks, f.worded("at least "+s.describe(f.Seen), text.Percent(f.Limit)+", with 95% confidence"))
	}
	return checks
}

// CanBound reports whether so many runs, of so many tasks each, could show the objective if none were lost.
func (g *Goal) CanBound(runs, tasks int) bool {
	return !slices.ContainsFunc(g.populations(), func(p population) bool {
		best := sample{runs: runs, tasks: float64(runs*tasks) * p.weight}
		return best.mostLost(confidence) > 1-p.onTime
	})
}

// Shown is the rate that one run which met the objective can promise, rounded down to three digits.
func (g *Goal) Shown(run Run) float64 {
	rate := float64(run.Offered) / max(run.Duration.Minutes(), 1)
	if run.Rate > 0 {
		// The limits were judged at the planned rate, and chance may have brought more.
		rate = min(rate, run.Rate)
	}
	scale := math.Pow(10, max(2-math.Floor(math.Log10(rate)), 0))
	return math.Floor(rate*scale+1e-9) / scale
}

// Trial is one of the ways in which a rate is tried.
type Trial struct {
	Refill string `json:"refill"`
	// AtPeak is set if the rate of a workload's busiest minute is held steady.
	AtPeak bool `json:"atPeak,omitempty"`
	// Once is set if a short trace is not played again to fill the run.
	Once bool `json:"once,omitempty"`
	// AsWritten is set if the charter's own workload is run unchanged. That promises no rate, but
	// can show that a job fits.
	AsWritten bool `json:"asWritten,omitempty"`
}

// Trials lists those that a rate must all pass to be promised. A short peak can live on what
// the quiet before it left free, as a short batch can, so its rate is also held: that is what will be admitted.
func (g *Goal) Trials() (trials []Trial) {
	if (len(g.workload.Phases) > 0 || g.charter.HasBatch()) && !g.workload.Traced() {
		trials = g.underEachRefill(Trial{AtPeak: true})
	}
	trials = append(trials, g.underEachRefill(Trial{})...)
	// A later playing meets the quota's minutes at other points, and so may fare better than the first.
	if g.workload.Traced() {
		trials = append(trials, g.underEachRefill(Trial{Once: true})...)
	}
	return trials
}

// JobTrials lists those that show a workload which ends to fit, even above any rate that can be kept up.
func (g *Goal) JobTrials() []Trial {
	if !g.Ends() {
		return nil
	}
	return g.underEachRefill(Trial{AsWritten: true})
}

func (g *Goal) underEachRefill(trial Trial) (trials []Trial) {
	for _, refill := range g.charter.Refills() {
		trial.Refill = refill
		trials = append(trials, trial)
	}
	return trials
}

// For gives the goal of a trial's runs. A peak does not go on all day, so the daily quotas are
// left to the whole workload.
func (g *Goal) For(trial Trial) *Goal {
	if trial.AsWritten || !trial.AtPeak && len(g.workload.Phases) > 0 && !g.workload.Traced() {
		return g
	}
	if !trial.AtPeak {
		own := *g
		own.keptUp = true
		own.brief = trial.Once
		return &own
	}
	c := *g.charter
	c.Workload = &schema.Workload{Mix: g.workload.Mix}
	c.Quotas.Daily = schema.Quota{None: true}
	if c.Route.Fallback != nil {
		c.Route.Fallback = new(*c.Route.Fallback)
		c.Route.Fallback.Quotas.Daily = c.Quotas.Daily
	}
	return New(&c, g.span)
}

// Probe is one rate, in one trial, under several seeds.
type Probe struct {
	Rate float64 `json:"rate"`
	Trial
	// Pilot is set on a short probe that only guided the search.
	Pilot bool  `json:"pilot,omitempty"`
	Runs  []Run `json:"runs"`
}

// Passes reports whether a probe bounds its rate.
func (g *Goal) Passes(p Probe) bool {
	own := g.For(p.Trial)
	return !p.Pilot && slices.Concat(own.Judge(p.Runs...), own.Confidence(p.Runs...)).Verdict() == verdict.Pass
}

// Bound gives the weakest of the bounds on a rate. It is false unless a probe passes that rate in every trial.
func (g *Goal) Bound(rate float64, probes []Probe) (Checks, bool) {
	return g.boundIn(g.Trials(), rate, probes)
}

func (g *Goal) boundIn(trials []Trial, rate float64, probes []Probe) (Checks, bool) {
	var bounds Checks
	for _, trial := range trials {
		i := slices.IndexFunc(probes, func(p Probe) bool { return p.Rate == rate && p.Trial == trial && g.Passes(p) })
		if i < 0 {
			return nil, false
		}
		bounds = append(bounds, g.Confidence(probes[i].Runs...)...)
	}
	return bounds.WorstOfEach(), len(trials) > 0
}

// Fits sets the planned rate beside the one that can be promised, which is 0 if there is none.
// It is unverified, and not failed, if all that stands between the two is something unknown.
func (g *Goal) Fits(planned, promised float64, probes []Probe) Check {
	f := Check{Kind: Planned, Verdict: verdict.PassIf(planned <= promised), Limit: promised, Seen: planned}
	f = f.worded(text.Number(planned)+" planned", fmt.Sprintf("at most %s tasks a minute", text.Number(promised)))
	if f.Verdict == verdict.Pass {
		return f
	}
	if _, fits := g.boundIn(g.JobTrials(), planned, probes); fits {
		f.Verdict = verdict.Pass
		return f.worded(fmt.Sprintf("%s planned, for %s at a time", text.Number(planned), text.Span(g.span)),
			"a job that meets the objective as a whole")
	}
	var between Checks
	for _, p := range probes {
		if promised < p.Rate && p.Rate <= planned {
			between = append(between, g.For(p.Trial).Judge(p.Runs...)...)
		}
	}
	switch {
	case !slices.ContainsFunc(probes, func(p Probe) bool { return p.Rate > promised }):
		f.Verdict = verdict.Unverified
		f.Fix = "raise --max-rate, since no higher rate was tried"
	case between.Verdict() == verdict.Unverified:
		f.Verdict = verdict.Unverified
		f.Fix = between.Worst().Fix
	}
	return f
}
