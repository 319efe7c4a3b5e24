package objective

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

const (
	day = 24 * time.Hour
	// keptUp is the threshold of every Limit check.
	keptUp = "a rate that can be kept up"
)

// Draw is what a workload takes of one limit. A run begins with the whole of each
// limit free, so it can live for a while on more than comes back.
type Draw struct {
	Cause Cause
	// Pool counts the charter's pools from 0.
	Pool int
	// Overflows is set if what does not fit can go to the fallback's own quotas.
	Overflows bool
	// Fill is the share of the limit that it needs, were it to go on.
	Fill float64

	// perMinute is the mean use while the workload runs.
	perMinute, room float64
	window          time.Duration
}

// flow is the mean use of one pool in a minute.
type flow struct{ requests, tokens float64 }

// Draws gives one for each limit that is enforced. Overflow from the main route counts against the fallback.
func (g *Goal) Draws(runs []Run) (draws []Draw) {
	flows, units := meanFlows(runs)
	for i, pool := range g.charter.Pools()[:len(flows)] {
		if i > 0 {
			flows[i] = withOverflow(flows[i], flows[0], draws)
		}
		draws = append(draws, g.drawsOn(i, pool.Quotas, flows[i])...)
	}
	for i := range draws {
		draws[i].Overflows = draws[i].Pool == 0 && len(flows) > 1 && g.charter.ReachesFallback()
	}
	allocation := g.charter.Allocation
	if allocation.Window.Duration > 0 && len(flows) > 0 {
		draws = append(draws, g.draw(Allocation, 0, units, float64(*allocation.Units), allocation.Window.Duration))
	}
	return draws
}

// SettledPerMinute is the mean use of the main route's pool.
func SettledPerMinute(runs []Run) float64 {
	flows, _ := meanFlows(runs)
	if len(flows) == 0 {
		return 0
	}
	return flows[0].tokens
}

func meanFlows(runs []Run) (flows []flow, units float64) {
	var minutes float64
	for i := range runs {
		minutes += runs[i].minutes()
	}
	if minutes == 0 {
		return nil, 0
	}
	flows = make([]flow, len(runs[0].Pools))
	for _, run := range runs {
		units += float64(run.Units) / minutes
		for i, use := range run.Pools {
			flows[i].requests += float64(use.Requests) / minutes
			flows[i].tokens += float64(use.Settled) / minutes
		}
	}
	return flows, units
}

// withOverflow adds to the fallback the requests that the main route served beyond its quotas.
func withOverflow(fallback, main flow, draws []Draw) flow {
	if fallback.requests == 0 {
		return fallback
	}
	fullest := 1.0
	for _, d := range draws {
		fullest = max(fullest, d.Fill)
	}
	requests := fallback.requests + main.requests*(1-1/fullest)
	return flow{requests, fallback.tokens * requests / fallback.requests}
}

func (g *Goal) drawsOn(pool int, quotas schema.Quotas, use flow) (draws []Draw) {
	others := float64(quotas.Others())
	if tpm := quotas.TPM.Value; tpm != nil {
		draws = append(draws, g.draw(TPMSettled, pool, use.tokens, float64(*tpm)-others, time.Minute))
	}
	if rpm := quotas.RPM.Value; rpm != nil {
		draws = append(draws, g.draw(RPM, pool, use.requests, float64(*rpm), time.Minute))
	}
	if daily := quotas.Daily.Value; daily != nil {
		draws = append(draws, g.draw(Daily, pool, use.tokens, float64(*daily)-others*day.Minutes(), day))
	}
	return draws
}

func (g *Goal) draw(cause Cause, pool int, perMinute, room float64, window time.Duration) Draw {
	room = max(room, 1e-3)
	fill := perMinute * g.activeWithin(window).Minutes() / room
	return Draw{Cause: cause, Pool: pool, perMinute: perMinute, Fill: fill, room: room, window: window}
}

// activeWithin is the most of a window during which the workload runs.
func (g *Goal) activeWithin(window time.Duration) time.Duration {
	if g.workload.RunsPerDay == 0 || g.keptUp && window <= g.Memory() {
		return window
	}
	runs := math.Ceil(g.workload.RunsPerDay * float64(window) / float64(day))
	return time.Duration(min(runs*float64(g.span), float64(window)))
}

func (g *Goal) limits(runs []Run) (checks Checks) {
	for _, d := range g.Draws(runs) {
		// Rounding must not tip a use that is exactly the limit over it.
		if d.Fill <= 1+1e-9 {
			continue
		}
		if d.Overflows && sawOverflow(runs, d.window) {
			continue
		}
		// A job meets these limits within each run, and that was seen whole.
		if g.Ends(runs...) && d.window <= g.Memory() {
			continue
		}
		checks = append(checks, g.overdrawn(d, runs))
	}
	return checks
}

// sawOverflow reports whether the fallback took work, in runs that lasted a whole window of the quota.
func sawOverflow(runs []Run, window time.Duration) bool {
	for _, run := range runs {
		if run.Pools[1].Requests > 0 && run.Duration >= window {
			return true
		}
	}
	return false
}

// mayShed reports whether the objective would still be met if all that is beyond a limit were lost too.
func (g *Goal) mayShed(d Draw, runs []Run) bool {
	return !slices.ContainsFunc(g.Shares(runs), func(s Share) bool { return s.OnTime()/d.Fill < s.onTime })
}

// timeToShow is how long a run takes to get past a limit that starts full, and so hides the excess
// until it has drained.
func (d Draw) timeToShow() time.Duration {
	drained := time.Duration(2 / (d.Fill - 1) * float64(min(d.window, time.Minute)))
	return max(d.window, drained.Round(time.Minute))
}

func (g *Goal) overdrawn(d Draw, runs []Run) Check {
	f := Check{Kind: Limit, Verdict: verdict.Fail, Cause: d.Cause, Limit: 1, Seen: d.Fill}
	f.Fix = "lower the rate, or raise the limit: cutoff sweep finds a rate that lasts"
	observed := fmt.Sprintf("this rate cannot be kept up: it needs %s of %s", text.Number(100*d.Fill)+"%",
		limitNames[d.Cause])
	if d.Pool > 0 {
		f.Of = "fallback"
		observed += " on the fallback route"
	}
	if d.window > time.Minute {
		lasts := time.Duration(d.room / d.perMinute * float64(time.Minute))
		observed += fmt.Sprintf(", and would use that up in %s", text.Span(lasts))
	}
	const howOften = "say how often the workload runs, such as workload: runsPerDay: 1"
	unsaid := g.workload.RunsPerDay == 0 && g.span < d.window
	switch {
	case d.Overflows:
		f.Verdict = verdict.Unverified
		observed += ", and the run ended before the fallback had been seen to carry the rest"
		f.Fix = "make the workload last " + text.Span(d.timeToShow())
	case unsaid && !g.workload.Steady():
		f.Verdict = verdict.Unverified
		f.Fix = howOften
	case unsaid && d.window > time.Minute:
		f.Fix += "; if it does not go on all day, " + howOften
	case d.window <= time.Minute && g.mayShed(d, runs):
		f.Verdict = verdict.Unverified
		f.Fix = "the objective leaves room to lose the excess, so make the workload last at least " +
			text.Span(d.timeToShow()) + " to see whether it does; or lower the rate"
	}
	return f.worded(observed, keptUp)
}

var limitNames = map[Cause]string{
	TPMSettled: "the quota of tokens a minute",
	RPM:        "the quota of requests a minute",
	Daily:      "the daily quota",
	Allocation: "the local allocation",
}
