package capacity

import (
	"math"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/workload"
)

// tokens are those of some calls, counted in each way that a limit counts them.
type tokens struct {
	calls float64
	// input counts cache writes, and prompt counts cache reads too.
	input, prompt, output, settled, held float64
}

func (run *Run) tokensOf(a workload.Arrival) tokens {
	input := float64(a.Input)
	ceiling := float64(run.MaxTokens)
	output := min(float64(a.Output), ceiling)
	return tokens{1, input, input + float64(a.CacheRead), output, input + output*run.Burndown, input + ceiling}
}

func (t tokens) with(u tokens, op func(a, b float64) float64) tokens {
	return tokens{
		op(t.calls, u.calls), op(t.input, u.input), op(t.prompt, u.prompt), op(t.output, u.output), op(t.settled,
			u.settled), op(t.held, u.held),
	}
}

func add(a, b float64) float64 { return a + b }

// busiest takes each count from its own busiest 60 seconds.
func (run *Run) busiest(plan *workload.Plan) (most tokens) {
	var window []workload.Arrival
	var sum tokens
	for a := range plan.Arrivals(0) {
		for window = append(window, a); a.At-window[0].At >= time.Minute; window = window[1:] {
			sum = sum.with(run.tokensOf(window[0]), func(a, b float64) float64 { return a - b })
		}
		sum = sum.with(run.tokensOf(a), add)
		most = most.with(sum, math.Max)
	}
	return most
}

// offered sums the tasks' tokens, and gives the larger of E[x²] ÷ E[x]² for held and settled ones.
func (run *Run) offered(plan *workload.Plan, seed uint64) (sum tokens, unevenness float64) {
	var squares tokens
	for a := range plan.Arrivals(seed) {
		t := run.tokensOf(a)
		sum = sum.with(t, add)
		squares = squares.with(t, func(a, b float64) float64 { return a + b*b })
	}
	return sum, sum.calls * max(squares.held/max(sum.held*sum.held, 1), squares.settled/max(sum.settled*sum.settled, 1))
}

// surge is a busy minute of random arrivals as a multiple of the mean one: three
// standard deviations more, and one task for the skew that a low rate has.
func surge(rate Figure, unevenness float64) Figure {
	if unevenness == 0 || !rate.known {
		return Known(1)
	}
	return Known(math.Ceil(rate.value+3*math.Sqrt(rate.value*unevenness)+unevenness) / rate.value)
}

// sized gives the peak that units and quotas must cover. For a trace, its large
// calls may well come together, so the mean sizes would understate it.
func (in *Input) sized() (traffic, Demand) {
	at := *in
	b := in.busiest
	if in.tracedInput {
		at.InputTokens = Known(b.input / b.calls)
		at.CacheWriteTokens = Known(0)
		at.CacheReadTokens = Known((b.prompt - b.input) / b.calls)
	}
	if in.tracedOutput {
		at.OutputTokens = Known(b.output / b.calls)
	}
	peak := at.peak()
	d := at.demand(peak, Known(1))
	if in.tracedInput && in.tracedOutput {
		// Input, output and requests need not peak in the same minute.
		settled := in.Rate.times(in.Calls.or(Known(1))).times(Known(b.settled / b.calls))
		d.SettledTPM = Range{settled, settled.plus(d.SettledTPM.High.minus(d.SettledTPM.Low))}
		d.HeldTPM = peak.admitted.times(Known(b.held / b.calls))
	}
	return peak, d
}
