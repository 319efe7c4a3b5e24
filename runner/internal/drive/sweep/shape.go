package sweep

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/trace"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

const (
	lowestRate = 0.01
	// firstRate is where the search starts if the charter plans none.
	firstRate   = 60
	day         = 24 * time.Hour
	longestSpan = 365 * day
)

// shape turns a rate into the workload of one run.
type shape struct {
	// of is the Result's RateOf, and planned the charter's own rate, or 0.
	of      string
	planned float64
	// warms is set if the first phase is a warm-up, which is left out of the figures.
	warms bool
	set   func(rate float64) []string
	// lowest is the least rate that the shape can have.
	lowest float64
	note   string
}

// steady is the Result's RateOf for a workload of one rate.
const steady = "steady"

// warmUpPhase names the phase that does not count.
const warmUpPhase = "warm-up"

func (s *sweeper) shapeOf(trial objective.Trial) *shape {
	switch {
	case trial.AtPeak:
		return s.atPeak
	case trial.Once:
		return s.once
	case trial.AsWritten:
		return &shape{set: func(float64) []string { return nil }}
	}
	return s.shape
}

func (s *sweeper) newShape(rows *trace.Trace) (*shape, error) {
	c := s.charter
	w := cmp.Or(c.Workload, &schema.Workload{})
	switch {
	case rows != nil:
		return tracedShape(c, rows, s.warmUp())
	case len(w.Phases) > 0:
		return phasedShape(w)
	case c.HasBatch():
		return &shape{
			of: steady, planned: w.Rate, lowest: lowestRate, set: func(rate float64) []string {
				return []string{assign("workload.rate", rate)}
			},
			note: "allocation.units is a fixed batch, so a rate holds only for the workload's duration",
		}, nil
	}
	return s.steadyShape(w.Rate, w.RunsPerDay > 0), nil
}

// steadyShape aims at s.Tasks in a run. If the workload does not go on all day, such a run
// may outlast it, and so is spared the limits that never come back within one.
func (s *sweeper) steadyShape(planned float64, outlasts bool) *shape {
	c := s.charter
	warmUp := s.warmUp()
	tasks := float64(s.Tasks)
	var spared []string
	for _, route := range c.Routes() {
		if outlasts {
			spared = append(spared, route.QuotasField+".daily=none")
		}
	}
	if outlasts && c.HasBatch() {
		spared = append(spared, "allocation.units=null")
	}
	least := 3 * warmUp
	if !outlasts && s.spansDailyOverflow() {
		least = max(least, day)
	}
	set := func(rate float64) []string {
		// Whole minutes, since a counter that starts again each minute throttles at their ends.
		minutes := math.Ceil(min(max(least.Minutes(), tasks/rate), longestSpan.Minutes()))
		// Near saturation a queue wanders, and takes about a quarter of its depth squared, in tasks, to settle.
		depth := rate * c.Task.Deadline.Minutes()
		if s.bench.Subject.StandsIn() {
			// Any other subject may queue more than the charter says.
			depth = min(depth, float64(c.Allocation.Queue))
		}
		settle := time.Duration(min(min(depth*depth/4, tasks)/rate, longestSpan.Minutes())*60) * time.Second
		phases := []map[string]string{
			{"name": warmUpPhase, "duration": max(warmUp, settle).String()},
			{"name": "measured", "duration": fmt.Sprintf("%.0fm", minutes)},
		}
		return append([]string{
			assign("workload.rate", rate), "workload.duration=null", assign("workload.phases", phases),
		}, spared...)
	}
	note := fmt.Sprintf("a run that holds one rate leaves out its first %s, or more if a queue needs longer to settle",
		text.Span(warmUp))
	return &shape{of: steady, planned: planned, warms: true, lowest: lowestRate, note: note, set: set}
}

// spansDailyOverflow reports whether the workload is long enough to show a fallback take over from a spent daily quota.
func (s *sweeper) spansDailyOverflow() bool {
	c := s.charter
	return c.Quotas.Daily.Value != nil && len(c.Pools()) > 1 && c.Workload != nil && c.Workload.Duration.Duration >= day
}

// warmUp is how long a run takes to forget that it began with empty queues and full quotas.
func (s *sweeper) warmUp() time.Duration {
	return min(s.goal.Memory()+s.charter.Task.Deadline.Duration, longestSpan)
}

func phasedShape(w *schema.Workload) (*shape, error) {
	s := &shape{
		of:     "peak",
		lowest: lowestRate,
		note: "the rate is that of the busiest minute, bursts apart; " +
			"it must pass both held steady, and in the whole workload with every rate and burst scaled alike",
	}
	phases := workload.Phases(w, 0)
	s.planned = workload.Peak(phases)
	if s.planned == 0 {
		return nil, errors.New("no phase has a rate to sweep: set workload.rate")
	}
	s.set = func(rate float64) []string {
		factor := rate / s.planned
		var scaled []schema.Phase
		for _, p := range phases {
			if p.Rate > 0 {
				p.Rate = max(p.Rate*factor, 1e-6)
			}
			if p.RampTo > 0 {
				p.RampTo = max(p.RampTo*factor, 1e-6)
			}
			p.Burst = int(math.Ceil(float64(p.Burst) * factor))
			scaled = append(scaled, p.Phase)
		}
		return []string{assign("workload.phases", scaled)}
	}
	return s, nil
}

func tracedShape(c *schema.Charter, rows *trace.Trace, warmUp time.Duration) (*shape, error) {
	w := c.Workload
	period := workload.Period(rows).Minutes()
	if period == 0 {
		return nil, errors.New("the trace's rows all share one instant, so it has no rate to sweep")
	}
	recorded := float64(rows.Len()) / period
	// A trace that is squeezed into seconds would never meet a quota by the minute.
	phases := workload.Phases(w, 0)
	least := max(4*warmUp, phases[len(phases)-1].End())
	return &shape{
		of: "mean", planned: recorded * w.Trace.Scale,
		lowest: max(lowestRate, recorded*1e-5, 2*float64(rows.Len()*w.Trace.Repeat)/workload.MaxDuration.Minutes()),
		note: "each run is the whole trace with its times scaled, played again if it is short; " +
			"the rate given is its mean, and the bound covers only what a seed changes",
		set: func(rate float64) []string {
			scale := rate / recorded
			repeat := max(w.Trace.Repeat, int(math.Ceil((least.Minutes()*scale+1/recorded)/period)))
			// The rate is the whole trace's mean, so no duration or phase may cut the trace short.
			return []string{
				assign("workload.trace.scale", scale), assign("workload.trace.repeat", repeat),
				"workload.duration=null", "workload.trace.cut=false",
			}
		},
	}, nil
}

// overrides gives what one run of a shape sets. The goal knows how often the workload runs, and a
// run that is made longer must not overlap the next.
func (s *sweeper) overrides(shape *shape, rate float64) []string {
	return slices.Concat(s.base, shape.set(rate), []string{"workload.runsPerDay=null"})
}

func assign(path string, value any) string {
	text, _ := json.Marshal(value) // it holds only finite numbers and strings
	return path + "=" + string(text)
}

// slower makes every route's latency longer by a factor.
func slower(c *schema.Charter, factor float64) (set []string) {
	for _, route := range c.Routes() {
		if route.Latency == nil {
			continue
		}
		scaled := *route.Latency
		for _, d := range []*schema.Duration{&scaled.Base, &scaled.PerOutputToken, &scaled.PerInputToken} {
			d.Duration = time.Duration(float64(d.Duration) * factor)
		}
		set = append(set, assign(route.LatencyField, scaled))
	}
	return set
}
