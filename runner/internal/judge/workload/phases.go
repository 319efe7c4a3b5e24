package workload

import (
	"cmp"
	"math"
	"time"

	"github.com/cutoff/cutoff/schema"
)

// restOfTrace names the phase that follows the charter's own, if its trace outlasts them.
const restOfTrace = "the rest of the trace"

// Phase is a charter's phase, with its start and both of its rates filled in.
type Phase struct {
	schema.Phase
	Start time.Duration
}

// End is the start of the next phase.
func (p Phase) End() time.Duration { return p.Start + p.Duration.Duration }

// Troubled reports whether the service is made worse during the phase.
func (p Phase) Troubled() bool { return p.Slowdown > 1 || p.CapacityErrors > 0 || p.Outage }

// Phases lays out the phases of a workload that lasts for duration. One that has none is one phase with no name.
func Phases(w *schema.Workload, duration time.Duration) (phases []Phase) {
	var start time.Duration
	add := func(p schema.Phase) {
		p.Rate = cmp.Or(p.Rate, w.Rate)
		p.RampTo = cmp.Or(p.RampTo, p.Rate)
		phase := Phase{p, start}
		phases = append(phases, phase)
		// Saturating keeps a sum that is past the limit from wrapping round.
		start = min(phase.End(), MaxDuration+1)
	}
	for _, p := range w.Phases {
		add(p)
	}
	rest := schema.Phase{Duration: schema.Duration{Duration: duration - start}, Slowdown: 1}
	switch {
	case len(w.Phases) == 0:
		add(rest)
	case w.Traced() && duration > start:
		rest.Name = restOfTrace
		add(rest)
	}
	return phases
}

// Peak is the tasks that are expected in the busiest minute of the phases, bursts apart.
func Peak(phases []Phase) float64 {
	peak := busiestOfPhases(phases, time.Minute, false)
	// The sums must not leave a phase's own rate a hair above what the charter wrote.
	return math.Round(peak*1e6) / 1e6
}

// expected is the tasks that arrive in the first part of a phase, its burst apart.
func (p Phase) expected(part time.Duration) float64 {
	reached := p.Rate + (p.RampTo-p.Rate)*float64(part)/float64(p.Duration.Duration)
	return (p.Rate + reached) / 2 * part.Minutes()
}

// Disturbance is a stretch that the system has to recover from.
type Disturbance struct {
	Name       string
	Start, End time.Duration
}

// Disturbances joins troubled phases that touch. A burst is over at once,
// and a peak is a phase whose rate falls at its end.
func Disturbances(phases []Phase) (found []Disturbance) {
	for i, p := range phases {
		end := p.End()
		switch {
		case p.Troubled():
		case i+1 < len(phases) && p.RampTo > phases[i+1].Rate:
		case p.Burst > 0:
			end = p.Start
		default:
			continue
		}
		if len(found) == 0 || found[len(found)-1].End != p.Start {
			found = append(found, Disturbance{p.Name, p.Start, end})
			continue
		}
		last := &found[len(found)-1]
		last.Name += " + " + p.Name
		last.End = end
	}
	return found
}
