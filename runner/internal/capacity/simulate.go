package capacity

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// Simulate runs a charter's workload through the envelope, and says what the totals
// rest on. Quotas and the allocation are lifted: a run that they held back would
// show the capacity that there is, and not the capacity that is needed.
func Simulate(
	ctx context.Context, t *testing.T, c *schema.Charter, in *Input, seed uint64,
) (run Run, assumptions []string, err error) {
	c, err = in.apply(c)
	if err != nil {
		return run, nil, err
	}
	run = Run{MaxTokens: int(c.Route.MaxTokens), Burndown: in.Burndown.or(Known(float64(c.Route.Burndown))).value}
	if w := c.Workload; w == nil || !w.Traced() && (len(w.Mix) == 0 || w.Rate == 0 && len(w.Phases) == 0) {
		return run, []string{"the charter gave only the ceiling and the burndown, since its workload has no trace, " +
			"or no mix with a rate"}, nil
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
	case r.Attempts == 0:
		return run, nil, errors.New("the workload made no request, so it gives no figures: see cutoff load")
	}

	u := r.Usage
	run.Tasks = r.Tasks
	run.Accepted = r.Accepted()
	run.Attempts = r.Attempts
	run.Answered = u.Sends
	run.Unknown = r.Unknown.Sends
	run.Input = u.Input
	run.Output = u.Output
	run.CacheRead = u.CacheRead
	run.CacheWrite = u.CacheWrite
	offered, unevenness := run.offered(plan, seed)
	run.offer = offered
	if c.Service.Latency != nil && u.Sends > 0 {
		run.Latency = u.Time / time.Duration(u.Sends)
	}
	peak := "the workload's highest rate, bursts included"
	if c.Workload.Traced() {
		run.most = run.busiest(plan)
		run.Rate = run.most.calls
		peak = "the trace's busiest 60 seconds, taken apart for requests and for each kind of token; " +
			"steady figures and cost use its mean sizes"
	} else {
		run.Rate = highestRate(plan)
		run.unevenness = unevenness
	}
	assumptions = []string{
		fmt.Sprintf("figures that no flag gave are simulated: %s tasks through the envelope, "+
			"with no quota or allocation to hold them back", text.Number(r.Tasks)),
		"unless --rate is given, the peak is " + peak,
	}
	if u.Sends == 0 {
		assumptions = append(assumptions,
			"no simulated request was answered, so sizes are those offered: cutoff load says why")
	}
	if c.Workload.Traced() && (in.InputTokens.known || in.OutputTokens.known) {
		assumptions = append(assumptions,
			"retries and the share accepted are simulated at the trace's own sizes, not those of the flags")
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

// apply puts into the charter each flag that changes what a run would show.
func (in *Input) apply(c *schema.Charter) (*schema.Charter, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	var err error
	set := func(flag string, given bool, format string, args ...any) {
		if given && err == nil {
			c, err = c.Set(fmt.Sprintf(format, args...))
			if err != nil {
				err = fmt.Errorf("--%s does not suit the charter: %w", flag, err)
			}
		}
	}
	w := c.Workload
	set("max-tokens", in.MaxTokens.known, "route.maxTokens=%.0f", math.Ceil(in.MaxTokens.value))
	if in.Latency > 0 {
		var spread float64
		if l := c.Service.Latency; l != nil {
			spread = l.Spread
		}
		// The flag is a mean, and the charter's base a median.
		set("latency", true, "service.latency={base: %q, spread: %f}",
			time.Duration(float64(in.Latency)/math.Exp(spread*spread/2)).String(), spread)
	}
	if w != nil && !w.Traced() {
		set("rate", in.Rate.known && w.Rate == 0 && len(w.Phases) == 0, "workload.rate=%f", in.Rate.value)
		for i := range w.Mix {
			set("input-tokens", in.InputTokens.known, "workload.mix.%d.input=%.0f", i, max(in.InputTokens.value, 1))
			set("output-tokens", in.OutputTokens.known, "workload.mix.%d.output=%.0f", i, max(in.OutputTokens.value, 1))
		}
	}
	return c, err
}
