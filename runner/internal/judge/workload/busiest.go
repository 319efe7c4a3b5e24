package workload

import (
	"sort"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/trace"
)

// busiest gives the most tasks, and the most tokens of prompts, that arrive within a window.
func (p *Plan) busiest(window time.Duration, mean meanTask) (tasks, tokens float64) {
	if p.trace != nil {
		return p.busiestOfTrace(window)
	}
	tasks = busiestOfPhases(p.Phases, window, true)
	return tasks, tasks * mean.prompt
}

// busiestOfPhases gives the most tasks that are expected within a window.
func busiestOfPhases(phases []Phase, window time.Duration, bursts bool) (most float64) {
	expected := func(p Phase, part time.Duration) float64 {
		if bursts && part > 0 {
			return p.expected(part) + float64(p.Burst)
		}
		return p.expected(part)
	}
	before := make([]float64, len(phases))
	for i := 1; i < len(phases); i++ {
		before[i] = before[i-1] + expected(phases[i-1], phases[i-1].Duration.Duration)
	}
	expectedBy := func(at time.Duration) float64 {
		i := max(sort.Search(len(phases), func(i int) bool { return phases[i].Start > at })-1, 0)
		return before[i] + expected(phases[i], min(max(at-phases[i].Start, 0), phases[i].Duration.Duration))
	}
	// Within a phase the rate moves one way, so the busiest window touches the end of one.
	const steps = 60
	for _, p := range phases {
		for _, edge := range []time.Duration{p.Start, p.End()} {
			for step := range time.Duration(steps + 1) {
				from := edge - window/steps*step
				most = max(most, expectedBy(from+window)-expectedBy(from))
			}
		}
	}
	return most
}

// busiestOfTrace takes time in proportion to the rows, however often they are played:
// every playing is alike, so only the windows that open in the first need counting.
func (p *Plan) busiestOfTrace(window time.Duration) (tasks, tokens float64) {
	rows := p.trace.Len()
	at := func(i int) time.Duration { return p.rowTime(i/rows, p.trace.Row(i%rows).At) }
	before := func(t time.Duration) int { return sort.Search(rows*p.repeat, func(i int) bool { return at(i) >= t }) }
	played := before(p.Duration)
	end := before(min(window, p.Duration))

	var sum float64
	for i := range rows {
		times := end / rows
		if i < end%rows {
			times++
		}
		sum += float64(times) * promptOf(p.trace.Row(i))
	}
	for first := range min(rows, played) {
		for closes := at(first) + window; end < played && at(end) < closes; end++ {
			sum += promptOf(p.trace.Row(end % rows))
		}
		tasks = max(tasks, float64(end-first))
		tokens = max(tokens, sum)
		sum -= promptOf(p.trace.Row(first))
	}
	return tasks, tokens
}

func promptOf(row trace.Row) float64 { return float64(row.Input + row.CacheRead + row.CacheWrite) }
