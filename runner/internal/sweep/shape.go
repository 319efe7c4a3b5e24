package sweep

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/trace"
	"github.com/cutoff/cutoff/runner/internal/workload"
	"github.com/cutoff/cutoff/schema"
)

const (
	lowestRate = 0.01
	// firstRate is where the search starts if the charter plans none.
	firstRate   = 60
	longestSpan = 8760 * time.Hour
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

// newShape aims at the given number of tasks in a run, where it may choose.
// ownQueue is set for a subject that may queue more than the charter says.
func newShape(c *schema.Charter, rows *trace.Trace, tasks int, ownQueue bool) (*shape, error) {
	w := cmp.Or(c.Workload, &schema.Workload{})
	switch {
	case rows != nil:
		return tracedShape(c, rows)
	case len(w.Phases) > 0:
		return phasedShape(w)
	case c.Allocation.Units != nil && c.Allocation.Window.Duration == 0:
		return &shape{
			of: "steady", planned: w.Rate, lowest: lowestRate, set: func(rate float64) []string { return []string{assign("workload.rate", rate)} },
			note: "allocation.units is a fixed batch, so a rate holds only for the workload's duration: set allocation.window for one that lasts",
		}, nil
	}
	warmUp := warmUp(c)
	return &shape{
		of: "steady", planned: w.Rate, warms: true, lowest: lowestRate,
		note: fmt.Sprintf("each run holds one rate, and its first %s do not count, or more if a queue needs longer to settle", text.Span(warmUp)),
		set: func(rate float64) []string {
			// Whole minutes, since a counter that starts again each minute throttles at their ends.
			minutes := math.Ceil(min(max(3*warmUp.Minutes(), float64(tasks)/rate), longestSpan.Minutes()))
			// Near saturation a queue wanders, and takes about a quarter of its depth squared, in tasks, to settle.
			depth := rate * c.Task.Deadline.Minutes()
			if !ownQueue {
				depth = min(depth, float64(c.Allocation.Queue))
			}
			settle := time.Duration(min(min(depth*depth/4, float64(tasks))/rate, longestSpan.Minutes())*60) * time.Second
			return []string{assign("workload.rate", rate), "workload.duration=null", assign("workload.phases", []map[string]string{
				{"name": "warm-up", "duration": max(warmUp, settle).String()}, {"name": "measured", "duration": fmt.Sprintf("%.0fm", minutes)},
			})}
		},
	}, nil
}

// warmUp is how long a run takes to forget that it began with empty queues and full quotas.
func warmUp(c *schema.Charter) time.Duration {
	window := c.Allocation.Window.Duration
	if load.Metered(c) {
		window = max(window, time.Minute)
	}
	return min(window+c.Task.Deadline.Duration, longestSpan)
}

func phasedShape(w *schema.Workload) (*shape, error) {
	s := &shape{of: "peak", lowest: lowestRate, note: "each run is the whole workload, with every phase's rate and burst scaled alike; the rate given is the highest phase's"}
	phases := workload.Phases(w, 0)
	for _, p := range phases {
		s.planned = max(s.planned, p.Rate, p.RampTo)
	}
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

func tracedShape(c *schema.Charter, rows *trace.Trace) (*shape, error) {
	w, period := c.Workload, workload.Period(rows).Minutes()
	if period == 0 {
		return nil, errors.New("the trace's rows all share one instant, so it has no rate to sweep")
	}
	recorded := float64(rows.Len()) / period
	// A trace that is squeezed into seconds would never meet a quota by the minute.
	phases := workload.Phases(w, w.Duration.Duration)
	least := max(4*warmUp(c), phases[len(phases)-1].End())
	return &shape{
		of: "mean", planned: recorded * w.Trace.Scale,
		lowest: max(lowestRate, recorded*1e-5, 2*float64(rows.Len()*w.Trace.Repeat)/workload.MaxDuration.Minutes()),
		note:   "each run is the whole trace with its times scaled, played again if it is short; the rate given is its mean, and the bound covers only what a seed changes",
		set: func(rate float64) []string {
			scale := rate / recorded
			repeat := max(w.Trace.Repeat, int(math.Ceil(least.Minutes()*scale/period)))
			// The rate is the whole trace's mean, so no duration or phase may cut the trace short.
			set := []string{assign("workload.trace.scale", scale), assign("workload.trace.repeat", repeat), "workload.duration=null"}
			whole := time.Duration(period * float64(repeat) / scale * float64(time.Minute))
			if rest := whole - phases[len(phases)-1].End(); len(w.Phases) > 0 && rest > 0 {
				calm := schema.Phase{Name: "the rest of the trace", Duration: schema.Duration{Duration: rest.Truncate(time.Second) + time.Second}, Slowdown: 1}
				set = append(set, assign("workload.phases", append(slices.Clone(w.Phases), calm)))
			}
			return set
		},
	}, nil
}

func assign(path string, value any) string {
	text, _ := json.Marshal(value) // it holds only finite numbers and strings
	return path + "=" + string(text)
}

// slower makes every route's latency longer by a factor.
func slower(c *schema.Charter, factor float64) (set []string) {
	scale := func(path string, l *schema.Latency) {
		if l == nil {
			return
		}
		scaled := *l
		for _, d := range []*schema.Duration{&scaled.Base, &scaled.PerOutputToken, &scaled.PerInputToken} {
			d.Duration = time.Duration(float64(d.Duration) * factor)
		}
		set = append(set, assign(path, scaled))
	}
	scale("service.latency", c.Service.Latency)
	if c.Route.Fallback != nil {
		scale("route.fallback.latency", c.Route.Fallback.Latency)
	}
	return set
}
