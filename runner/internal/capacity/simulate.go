package capacity

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/rig"
	"github.com/cutoff/cutoff/runner/internal/workload"
	"github.com/cutoff/cutoff/schema"
)

// Simulate runs a charter's workload through the envelope, and says what the totals
// rest on. Quotas and the allocation are lifted: a run that they held back would
// show the capacity that there is, and not the capacity that is needed.
func Simulate(ctx context.Context, t *testing.T, c *schema.Charter, seed uint64) (run Run, assumptions []string, err error) {
	run = Run{MaxTokens: int(c.Route.MaxTokens), Burndown: float64(c.Route.Burndown)}
	if w := c.Workload; w == nil || !w.Traced() && (len(w.Mix) == 0 || w.Rate == 0 && len(w.Phases) == 0) {
		return run, []string{"the charter gave only the ceiling and the burndown, since its workload has no trace, or no mix with a rate"}, nil
	}
	free, err := c.Set("quotas=null", "allocation=null", "route.fallback=null")
	if err != nil {
		return run, nil, err
	}
	bench, err := load.Open(rig.Options{Charter: free, Seed: seed})
	if err != nil {
		return run, nil, err
	}
	plan, err := bench.Plan()
	if err != nil {
		return run, nil, err
	}
	r, err := bench.Run(ctx, t)
	switch {
	case err != nil:
		return run, nil, err
	case r.Partial:
		return run, nil, errors.New("interrupted before the workload had been simulated")
	case r.Usage.Sends == 0:
		return run, nil, errors.New("no request of the workload was answered, so it gives no figures: see cutoff load")
	}

	u := r.Usage
	run.Tasks, run.Accepted, run.Attempts, run.Answered, run.Unknown = r.Tasks, r.Accepted(), r.Attempts, u.Sends, r.Unknown.Sends
	run.Input, run.Output, run.CacheRead, run.CacheWrite = u.Input, u.Output, u.CacheRead, u.CacheWrite
	if c.Service.Latency != nil {
		run.Latency = u.Time / time.Duration(u.Sends)
	}
	peak := "the workload's highest rate, bursts included"
	if run.Rate = highestRate(plan); c.Workload.Traced() {
		run.Rate, peak = busiestMinute(plan), "the trace's busiest 60 seconds, at its mean sizes"
	}
	assumptions = []string{
		fmt.Sprintf("figures that no flag gave are simulated: %s tasks through the envelope, with no quota or allocation to hold them back", load.Number(r.Tasks)),
		"unless --rate is given, the peak is " + peak,
	}
	if c.Service.Latency == nil {
		assumptions = append(assumptions, "service.latency is not set, so no simulated task was late")
	}
	return run, assumptions, nil
}

func highestRate(plan *workload.Plan) (rate float64) {
	for _, p := range plan.Phases {
		rate = max(rate, p.Rate+float64(p.Burst), p.RampTo)
	}
	return rate
}

func busiestMinute(plan *workload.Plan) (tasks float64) {
	var window []time.Duration
	for a := range plan.Arrivals(0) {
		for window = append(window, a.At); a.At-window[0] >= time.Minute; {
			window = window[1:]
		}
		tasks = max(tasks, float64(len(window)))
	}
	return tasks
}
