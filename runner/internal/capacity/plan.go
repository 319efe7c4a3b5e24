package capacity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Plan works out all that the input allows. Every error is bad input.
func Plan(in Input) (Result, error) {
	if err := in.check(); err != nil {
		return Result{}, err
	}
	if !in.InputTPM.known && !in.OutputTPM.known && !in.Rate.known && !in.Concurrency.known {
		return Result{}, errors.New("no traffic to plan for: set --input-tpm and --output-tpm, " +
			"or --rate with --input-tokens and --output-tokens")
	}
	shape, err := readProfile(in.Pattern)
	if err != nil {
		return Result{}, err
	}
	for _, s := range in.settings() {
		*s.figure = s.figure.needing(s.name)
	}
	peak := in.peak()
	if peak.outputPerCall.above(in.MaxTokens) {
		return Result{}, fmt.Errorf("the mean output of a call, %s tokens, is above --max-tokens",
			number(peak.outputPerCall.value))
	}

	r := Result{Headroom: in.Headroom.or(Known(0)), Assumptions: in.assumptions(peak)}
	spare := r.Headroom.plus(Known(1))
	sized, demand := in.sized()
	r.Input = newLimit(sized.unitInput().High.times(spare), in.UnitInputTPM)
	r.Output = newLimit(sized.output.High.times(spare), in.UnitOutputTPM)
	r.Units = r.Input.Units.max(r.Output.Units)
	r.BoundBy = larger(r.Input.Exact, r.Output.Exact, "input", "output", "both")

	latency := Figure{}.needing("latency")
	if in.Latency > 0 {
		latency = Known(in.Latency.Minutes())
	}
	r.Pipeline = Pipeline{in.Concurrency.per(latency), peak.admitted.times(latency).times(spare).ceil()}

	q := &r.Quota
	q.Peak = demand
	q.Steady = in.demand(peak, shape.steady)
	q.Surge = surge(in.Rate, in.unevenness)
	q.TPM = q.Peak.HeldTPM.max(q.Peak.SettledTPM.High).times(q.Surge).times(spare).ceil()
	q.RPM = q.Peak.RPM.times(surge(in.Rate, min(in.unevenness, 1))).times(spare).ceil()

	unitInput := peak.unitInput()
	unitsAtPeak := Range{
		unitInput.Low.per(in.UnitInputTPM).max(peak.output.Low.per(in.UnitOutputTPM)),
		unitInput.High.per(in.UnitInputTPM).max(peak.output.High.per(in.UnitOutputTPM)),
	}
	r.Cost, err = in.cost(peak, shape, r.Units, unitsAtPeak)
	if err != nil {
		return Result{}, err
	}
	r.Missing = r.missing()
	return r, nil
}

// traffic is one minute at the peak.
type traffic struct {
	input, output, cacheRead, cacheWrite Range
	sends                                Figure
	admitted                             Figure // sends that were not refused, and so held quota
	outputPerCall                        Figure
}

func (t traffic) quotaInput() Range { return t.input.plus(t.cacheWrite) }

func (t traffic) unitInput() Range { return t.quotaInput().plus(t.cacheRead) }

func (r Range) plus(s Range) Range { return Range{r.Low.plus(s.Low), r.High.plus(s.High)} }

func (in *Input) peak() traffic {
	none := Known(0)
	calls := in.Calls.or(Known(1))
	// A retry that is not said to be a refusal may have been billed.
	unreported := in.UnknownUsage.or(in.Attempts.or(calls).minus(calls).max(none))
	answered := in.Rate.times(calls)
	unanswered := in.Rate.times(unreported)
	total := func(tpm, perCall Figure) Figure {
		if tpm.known || !perCall.known && !in.Rate.known {
			return tpm
		}
		return answered.times(perCall)
	}
	// A send with unknown usage had the same prompt as an answered one.
	prompt := func(tpm, perCall Figure) Range {
		if calls.isZero() {
			return Range{tpm, unanswered.times(perCall)}
		}
		return Range{tpm, tpm.plus(tpm.times(unreported.per(calls)))}
	}
	read := in.CacheReadTokens.or(none)
	write := in.CacheWriteTokens.or(none)
	output := total(in.OutputTPM, in.OutputTokens)
	return traffic{
		input:         prompt(total(in.InputTPM, in.InputTokens), in.InputTokens),
		output:        Range{output, output.plus(unanswered.times(in.MaxTokens))},
		cacheRead:     prompt(answered.times(read), read),
		cacheWrite:    prompt(answered.times(write), write),
		sends:         in.Rate.times(in.Attempts.or(calls.plus(unreported))),
		admitted:      answered.plus(unanswered),
		outputPerCall: in.OutputTokens.or(output.per(answered)),
	}
}

func newLimit(tpm, unitTPM Figure) Limit {
	exact := tpm.per(unitTPM)
	return Limit{tpm, unitTPM, exact, exact.ceil()}
}

func larger(a, b Figure, first, second, tie string) string {
	switch {
	case !a.known || !b.known:
		return unknown
	case a.above(b):
		return first
	case b.above(a):
		return second
	}
	return tie
}

func (in *Input) demand(peak traffic, share Figure) Demand {
	input := peak.quotaInput().times(share)
	output := peak.output.times(share)
	return Demand{
		RPM: peak.sends.times(share), InputTPM: input, OutputTPM: output,
		SettledTPM: input.plus(output.times(in.Burndown)),
		HeldTPM:    input.High.plus(peak.admitted.times(in.MaxTokens).times(share)),
	}
}

func (in *Input) cost(peak traffic, shape profile, units Figure, unitsAtPeak Range) (Cost, error) {
	month := Known(monthHours)
	minutes := Known(monthHours * 60)
	c := Cost{
		FixedCosts:       in.FixedCosts,
		BilledHours:      in.ProvisionedHours.or(month),
		CommitmentMonths: in.CommitmentMonths,
	}
	busyHours := month.minus(shape.idleHours)
	if busyHours.above(c.BilledHours) {
		return Cost{}, fmt.Errorf("--provisioned-hours must cover the %s hours a month in which --pattern has traffic",
			number(busyHours.ceil().value))
	}
	c.Tasks = in.Rate.times(minutes).times(shape.mean)
	c.Accepted = c.Tasks.times(in.Accepted)
	c.Fixed = Figure{}.needing("fixed-cost")
	for _, name := range slices.Sorted(maps.Keys(in.FixedCosts)) {
		c.Fixed = Known(c.Fixed.value + in.FixedCosts[name])
	}

	monthAtPeak := peak.input.times(in.InputPrice).
		plus(peak.output.times(in.OutputPrice)).
		plus(peak.cacheRead.times(in.CacheReadPrice)).
		plus(peak.cacheWrite.times(in.CacheWritePrice)).
		times(minutes.per(Known(1e6)))
	onDemand := monthAtPeak.times(shape.mean)
	hourly := units.times(in.UnitPrice)
	provisioned := hourly.times(c.BilledHours)
	c.OnDemand = c.bill(onDemand)
	c.Provisioned = c.bill(Range{provisioned, provisioned})

	c.Cheaper = larger(provisioned, onDemand.High, "on demand", "provisioned", "neither")
	if atLow := larger(provisioned, onDemand.Low, "on demand", "provisioned", "neither"); c.Cheaper != unknown &&
		atLow != c.Cheaper {
		c.Cheaper = "either"
	}
	c.BreakEven = Range{provisioned.per(monthAtPeak.High), provisioned.per(monthAtPeak.Low)}
	c.IdleHours = c.BilledHours.minus(busyHours).max(Known(0))
	c.IdleCost = hourly.times(c.IdleHours)
	c.Utilisation = unitsAtPeak.times(shape.mean.times(month).per(units.times(c.BilledHours)))
	c.Committed = provisioned.times(in.CommitmentMonths)
	return c, nil
}

func (c *Cost) bill(model Range) Bill {
	perAccepted := func(f Figure) Figure { return f.per(c.Accepted) }
	total := model.each(c.Fixed.plus)
	return Bill{model, model.each(perAccepted), total, total.each(perAccepted)}
}

func (in *Input) assumptions(peak traffic) []string {
	all := []string{"this is arithmetic on the inputs, not a measurement: check it with a load test"}
	assume := func(applies bool, text string) {
		if applies {
			all = append(all, text)
		}
	}
	priced := in.InputPrice.known || in.OutputPrice.known || in.UnitPrice.known
	assume(!in.Calls.known && !in.Attempts.known && !in.UnknownUsage.known,
		"one send a task, with no retries or unknown usage (--calls, --attempts, --unknown-usage)")
	assume(!in.UnknownUsage.known && in.Attempts.above(in.Calls.or(Known(1))), "every attempt beyond --calls has "+
		"unknown usage; refusals cost nothing, so set --unknown-usage to narrow the ranges")
	assume(peak.admitted.above(in.Rate.times(in.Calls.or(Known(1)))), "a send with unknown usage used between "+
		"nothing and its input plus the ceiling; units and quotas take the high end")
	assume(!in.CacheReadTokens.known && !in.CacheWriteTokens.known,
		"no prompt caching (--cache-read-tokens, --cache-write-tokens)")
	assume(in.CacheReadTokens.value+in.CacheWriteTokens.value > 0,
		"a model unit counts cached tokens as input; the quota counts cache writes but not reads")
	assume(in.unevenness > 0, "tasks arrive at random, so the quotas to ask for cover a minute three standard "+
		"deviations above the peak's mean; units do not, so give --headroom")
	assume(priced, "a month has 730 hours, and both ways to pay accept the same share of tasks")
	assume(in.UnitPrice.known && !in.ProvisionedHours.known,
		"units are sized for the peak and billed for every hour (--provisioned-hours)")
	return all
}
