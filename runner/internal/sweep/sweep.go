// Package sweep finds the highest rate that can be promised, and what limits it.
// Each of its runs is a load run of the charter with a few fields set.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/runner/internal/workload"
	"github.com/cutoff/cutoff/schema"
)

const (
	// DefaultSeeds runs of lossesInRun ÷ (1 − onTime) tasks put the rate within a few percent.
	DefaultSeeds = 24
	lossesInRun  = 20
	// The search stops when the rates that pass and fail are this close.
	resolution, pilotResolution = 1.025, 1.1
)

// Options tune a sweep. The zero value suits most charters.
type Options struct {
	// Seeds × Tasks is the most tasks that a probe takes, unless six runs of the workload have more.
	Seeds, Tasks int
	// MaxRate is the highest rate to try.
	MaxRate float64
	// Vary has entries such as PATH=A,B. Each combination gets a sweep of its own.
	Vary []string
	// Progress, if set, gets each probe as it ends.
	Progress func(*Probe)
}

// sweeper is one sweep, of the bench's charter with base applied.
type sweeper struct {
	Options
	ctx     context.Context
	t       *testing.T
	bench   *load.Bench
	base    []string
	charter *schema.Charter
	shape   *shape
	// The search begins at first, and stays from lowest to MaxRate.
	first, lowest float64
	result        *Result
}

// Run sweeps the bench's charter. t only lends its virtual clock. If ctx ends,
// the result is partial. Every error is bad input.
func Run(ctx context.Context, t *testing.T, bench *load.Bench, options Options) (*Result, error) {
	sweepers, err := prepare(bench, options)
	if err != nil {
		return nil, err
	}
	r := sweepers[0].result
	for i, s := range sweepers {
		s.ctx, s.t = ctx, t
		if i > 0 && same(s.charter, bench.Charter) {
			own := *r
			own.Variants = nil
			r.Variants = append(r.Variants, Variant{s.base, &own})
			continue
		}
		if err := s.sweep(len(sweepers) == 1); err != nil {
			return nil, err
		}
		if i > 0 {
			r.Variants = append(r.Variants, Variant{s.base, s.result})
		}
	}
	// A variant may well have no passing rate, but a rule that it breaks is the subject's fault.
	for _, v := range r.Variants {
		if r.Partial = r.Partial || v.Partial; v.Partial {
			r.Verdict = r.Verdict.Worse(verdict.Unverified)
		} else if v.Unsound != nil {
			r.Verdict = r.Verdict.Worse(v.Verdict)
		}
	}
	if r.Verdict != verdict.Pass && r.Rate != nil && *r.Rate > 0 {
		r.Provisional, r.Rate, r.Planned = *r.Rate, nil, nil
	}
	return r, nil
}

// RealTime is about how long a sweep of a process takes, and 0 on the virtual clock.
func RealTime(bench *load.Bench, options Options) (total time.Duration, err error) {
	sweepers, err := prepare(bench, options)
	for _, s := range sweepers {
		tasks, plan, err := s.tasksIn(slices.Concat(s.base, s.shape.set(s.first)))
		if err != nil {
			return 0, err
		}
		waves := func(purpose Purpose) time.Duration {
			return time.Duration((slices.Max(s.looks(purpose, tasks)) + load.ProcessesAtOnce - 1) / load.ProcessesAtOnce)
		}
		const pilots, bounds = 12, 4
		total += (pilots*waves(Pilot) + bounds*waves(Bound)) * bench.RealTime(plan.Duration)
	}
	return total, err
}

// prepare refuses any bad variant before a run is spent. The first sweeper is the charter's own.
func prepare(bench *load.Bench, options Options) (sweepers []*sweeper, err error) {
	switch {
	case options.Seeds != 0 && (options.Seeds < fewestSeeds || options.Seeds > 10_000):
		return nil, fmt.Errorf("--seeds is %d: want from %d to 10,000", options.Seeds, fewestSeeds)
	case options.Tasks < 0 || options.Tasks > 10_000_000:
		return nil, fmt.Errorf("--tasks is %d: want from 1 to 10,000,000", options.Tasks)
	case options.MaxRate != 0 && !(options.MaxRate >= lowestRate && options.MaxRate <= 1e7):
		return nil, fmt.Errorf("--max-rate is %g: want from %g to 10,000,000", options.MaxRate, lowestRate)
	}
	variants, err := combine(options.Vary)
	if err != nil {
		return nil, err
	}
	for _, base := range slices.Concat([][]string{nil}, variants) {
		s := &sweeper{Options: options, bench: bench, base: base}
		if err := s.open(); err != nil {
			return nil, err
		}
		sweepers = append(sweepers, s)
	}
	return sweepers, nil
}

func (s *sweeper) open() error {
	c, rows, err := s.bench.Resolve(s.base)
	if err != nil {
		return err
	}
	if s.charter = c; c.Objective == nil {
		return fmt.Errorf("%s: a sweep needs an objective: add one such as objective: onTime: 0.99", c.File)
	}
	allowed := 1 - c.Objective.OnTime
	s.Seeds, s.Tasks = cmp.Or(s.Seeds, DefaultSeeds), cmp.Or(s.Tasks, int(math.Round(min(max(lossesInRun/allowed, 500), 50_000))))
	if s.shape, err = newShape(c, rows, s.Tasks, !s.bench.Subject.StandsIn()); err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	s.first, s.lowest = cmp.Or(s.shape.planned, firstRate), s.shape.lowest
	tasks, plan, err := s.tasksIn(slices.Concat(s.base, s.shape.set(s.first)))
	if err != nil {
		return err
	}
	if !s.shape.warms && (rows == nil || c.Workload.Duration.Duration > 0 || len(c.Workload.Phases) > 0) {
		// In a run of fixed length, a lower rate leaves too few tasks to bound anything.
		s.lowest = max(s.lowest, min(round(s.first*10/max(allowed, 1e-4)/(mostSeeds*tasks)), s.first))
	}
	s.MaxRate = cmp.Or(s.MaxRate, s.defaultMaxRate())
	s.lowest = min(s.lowest, s.MaxRate)

	s.result = &Result{
		Basis: load.Simulated, Subject: s.bench.Subject.Name(), Seed: s.bench.Seed, Objective: *c.Objective, Deadline: c.Task.Deadline,
		RateOf: s.shape.of, Refill: load.Refills(c)[0], Probes: []*Probe{}, Gaps: load.Gaps(c),
		Assumptions: append(load.Assumptions(c, s.bench.Subject), s.shape.note),
	}
	if own, err := workload.New(c, rows); err == nil && rows != nil {
		plan = own
	}
	s.result.Assumptions = append(s.result.Assumptions, plan.Notes...)
	if c.Quotas.Daily.Value != nil {
		s.result.Assumptions = append(s.result.Assumptions, "the rate is kept up all day, and so must fit the daily quota")
	}
	return nil
}

// defaultMaxRate looks far only where the charter has a limit to be found, and runs are cheap.
func (s *sweeper) defaultMaxRate() float64 {
	c := s.charter
	rate := 16 * s.first
	if s.bench.Subject.App == nil && (load.Metered(c) || c.Quotas.Daily.Value != nil || c.Allocation.Units != nil || c.Allocation.Concurrency != nil) {
		rate = max(4*s.first, 10_000)
	}
	return round(min(rate, max(s.first, workload.MaxAtOnce/4/(c.Task.Deadline.Duration+c.Retry.Linger.Duration).Minutes())))
}

// sweep fills in the result. With extras, it also estimates the slowdown and a better ceiling.
func (s *sweeper) sweep(extras bool) error {
	r := s.result
	if problems := load.NoQuota(s.charter); problems != nil {
		r.Verdict, r.Rate, r.LimitedBy, r.Gaps = verdict.Fail, new(0.0), s.emptyQuota(), append(problems, r.Gaps...)
		return nil
	}
	if best := (sample{runs: s.Seeds, tasks: float64(s.Seeds * s.Tasks)}); best.upper(confidence) > 1-r.Objective.OnTime {
		r.Verdict = verdict.Unverified
		r.Gaps = append(r.Gaps, load.Problem{
			Verdict: verdict.Unverified, Fix: "lower objective.onTime or, if it is below 1, raise --seeds or --tasks",
			Message: fmt.Sprintf("%s tasks cannot show %s with 95%% confidence, even if none is lost", text.Number(best.tasks), text.Percent(r.Objective.OnTime)),
		})
		return nil
	}

	found, err := s.findRate()
	if err == nil {
		s.conclude(found)
	}
	if err == nil && extras && found.pass.Probe != nil {
		if err = s.findSlowdown(found.pass.x); err == nil {
			err = s.findCeiling(found.pass.x)
		}
	}
	if errors.Is(err, errHalted) {
		s.withdraw()
		return nil
	}
	return err
}

func (s *sweeper) emptyQuota() load.Cause {
	switch q := s.charter.Quotas; {
	case q.TPM.Value != nil && *q.TPM.Value == 0:
		return load.TPMHeld
	case q.RPM.Value != nil && *q.RPM.Value == 0:
		return load.RPM
	}
	return load.Daily
}

// rates is a search over rates, by probes like p.
func (s *sweeper) rates(p Probe, resolution float64) search {
	return search{lowest: s.lowest, highest: s.MaxRate, resolution: resolution, steepness: usualSteepness, try: func(rate float64) (*Probe, error) {
		p.Rate = rate
		return s.probe(p)
	}}
}

// findRate searches under one refill rule, and again below any rate that another rule fails.
func (s *sweeper) findRate() (found bracket, err error) {
	r, refills := s.result, load.Refills(s.charter)
	pilot, err := s.rates(Probe{Purpose: Pilot, Refill: r.Refill}, pilotResolution).from(s.first)
	if err != nil {
		return found, err
	}
	bounds := s.rates(Probe{Purpose: Bound, Refill: r.Refill}, resolution)
	bounds.steepness = pilot.steepness()
	if found, err = bounds.from(pilot.estimate()); err != nil {
		return found, err
	}
	// The answer should not leave the planned rate in doubt.
	if planned := s.shape.planned; found.pass.Probe != nil && found.pass.x < planned && planned < found.fail.x {
		p, err := bounds.try(planned)
		if err != nil {
			return found, err
		}
		found.take(point{planned, p})
	}

	for i := 0; i < len(refills) && found.pass.Probe != nil; i++ {
		if refills[i] == r.Refill {
			continue
		}
		bounds = s.rates(Probe{Purpose: Bound, Refill: refills[i]}, resolution)
		bounds.highest = found.pass.x
		other, err := bounds.from(found.pass.x)
		if err != nil {
			return found, err
		}
		if other.fail.Probe != nil {
			found, r.Refill, i = other, refills[i], -1
		}
	}
	return found, nil
}

func (s *sweeper) conclude(found bracket) {
	r, onTime := s.result, s.result.Objective.OnTime
	r.At, r.Above = found.pass.Probe, found.fail.Probe
	switch {
	case r.At == nil:
		r.Verdict, r.Rate, r.LimitedBy = verdict.Fail, new(0.0), r.Above.mainLoss(onTime)
		undecided := slices.ContainsFunc(r.Above.Unmet, func(c load.Check) bool { return c.Verdict == verdict.Unverified })
		if failed := slices.ContainsFunc(r.Above.Unmet, func(c load.Check) bool { return c.Verdict == verdict.Fail }); r.Above.OnTime >= onTime && r.Above.Exceeds == "" && !failed {
			r.Verdict, r.Rate = verdict.Unverified, nil
			if !undecided {
				r.Gaps = append(r.Gaps, load.Problem{Verdict: verdict.Unverified, Message: "even an idle system is too close to the objective to call", Fix: "raise --seeds"})
			}
		}
		return
	case r.Above == nil:
		r.LimitedBy = NoLimit
	default:
		r.LimitedBy = r.Above.limit(onTime)
	}

	if r.Verdict = load.Worst(r.Gaps); r.Verdict == verdict.Pass {
		r.Rate = new(r.At.Rate)
	} else {
		r.Provisional = r.At.Rate
	}
	if planned := s.shape.planned; planned > 0 {
		r.Planned = &Planned{Rate: planned, Fits: r.Rate != nil && planned <= *r.Rate, Headroom: r.At.Rate/planned - 1}
	}
}

// withdraw takes back any promise, after an interrupt or an unsound run.
func (s *sweeper) withdraw() {
	r := s.result
	r.Verdict, r.Rate, r.Provisional, r.Planned, r.Ceiling = verdict.Unverified, nil, 0, nil, nil
	if r.Unsound != nil {
		r.Verdict, r.LimitedBy, r.At, r.Above = r.Unsound.Result.Soundness(), load.Subject, nil, nil
		return
	}
	for _, p := range r.Probes {
		if p.Passes && p.Refill == r.Refill && (p.Purpose == Bound || p.Purpose == Pilot && r.At == nil) {
			r.Provisional = max(r.Provisional, p.Rate)
		}
	}
}
