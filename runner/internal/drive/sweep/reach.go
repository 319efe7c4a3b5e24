package sweep

import (
	"fmt"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// backOff gives the highest value, from highest down to lowest, that can be run. It is lowest if none can.
func backOff(highest, lowest float64, runs func(float64) bool) float64 {
	x := highest
	for x > lowest && !runs(x) {
		x = max(round(x/1.25), lowest)
	}
	return x
}

// canRun reports whether every trial at a rate, with more set, is within the limits on a run.
func (s *sweeper) canRun(rate float64, more ...string) bool {
	for _, trial := range s.goal.Trials() {
		shape := s.shapeOf(trial)
		_, _, err := s.tasksIn(shape, slices.Concat(s.overrides(shape, rate), more))
		if err != nil {
			return false
		}
	}
	return true
}

// limitRates keeps the search to rates that can be run, since a probe's is the sweep's own choice and no bad input.
// It gives a note if the limits on a run cut the search short.
func (s *sweeper) limitRates() (notes []string) {
	runs := func(rate float64) bool { return s.canRun(rate) }
	wanted := s.MaxRate
	s.first = backOff(s.first, s.shape.lowest, runs)
	s.MaxRate = backOff(wanted, s.first, runs)
	if s.MaxRate == wanted {
		return nil
	}
	return []string{fmt.Sprintf("no rate above %s a minute is tried, since its runs would pass the "+
		"limits on memory or size", text.Number(s.MaxRate))}
}
