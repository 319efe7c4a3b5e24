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

	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/files/trace"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

const (
	// DefaultSeeds runs of lossesInRun ÷ (1 − onTime) tasks put the rate within a few percent.
	DefaultSeeds = 24
	lossesInRun  = 20
	// DefaultProcessSeeds are fewer, since those tasks cost twenty times as much. That lowers a rate by about 2%.
	DefaultProcessSeeds = 12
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
	goal    *objective.Goal
	// atPeak is the shape of a trial that holds a peak's rate steady, and once that of one that
	// adds no playing to a trace.
	shape, atPeak, once *shape
	// The search begins at first, and stays from lowest to MaxRate.
	first, lowest float64
	// binding is the trial that sets the rate.
	binding objective.Trial
	result  *Result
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
		s.ctx = ctx
		s.t = t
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
	ofVariants := verdict.Pass
	for _, v := range r.Variants {
		if v.Partial {
			r.Partial = true
			ofVariants = ofVariants.Worse(verdict.Unverified)
		} else if v.Unsound != nil {
			ofVariants = ofVariants.Worse(v.Verdict)
		}
	}
	r.Verdict = r.Verdict.Worse(ofVariants)
	if ofVariants != verdict.Pass && r.Rate != nil && *r.Rate > 0 {
		r.Provisional = *r.Rate
		r.Rate = nil
		r.Planned = nil
	}
	return r, nil
}

// RealTime is about how long a sweep of a process takes, and 0 on the virtual clock.
func RealTime(bench *load.Bench, options Options) (total time.Duration, err error) {
	sweepers, err := prepare(bench, options)
	for _, s := range sweepers {
		shape := s.shapeOf(s.goal.Trials()[0])
		tasks, plan, err := s.tasksIn(shape, s.overrides(shape, s.first))
		if err != nil {
			return 0, err
		}
		waves := func(purpose Purpose) time.Duration {
			return time.Duration((slices.Max(s.looks(purpose, tasks)) +
				load.ProcessesAtOnce - 1) / load.ProcessesAtOnce)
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
	s.charter = c
	if c.Objective == nil {
		return fmt.Errorf("%s: a sweep needs an objective: add one such as objective: onTime: 0.99", c.File)
	}
	own, err := ownPlan(c, rows)
	if err != nil {
		return err
	}
	// The charter's own workload may be too large to run. Any other is the sweep's choice.
	_, err = s.bench.PlanOf(s.base)
	if crowded, ok := errors.AsType[*workload.CrowdedError](err); ok {
		return crowded
	}
	s.goal = objective.New(c, own.Duration)
	if s.bench.Subject.IsProcess() {
		s.Seeds = cmp.Or(s.Seeds, DefaultProcessSeeds)
	}
	s.Seeds = cmp.Or(s.Seeds, DefaultSeeds)
	s.Tasks = cmp.Or(s.Tasks, s.defaultTasks())
	s.shape, err = s.newShape(rows)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	s.atPeak = s.steadyShape(s.shape.planned, true)
	if rows != nil {
		s.once, err = tracedShape(c, rows, 0)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	s.first = cmp.Or(s.shape.planned, firstRate)
	s.lowest = s.shape.lowest
	s.MaxRate = cmp.Or(s.MaxRate, s.defaultMaxRate())
	notes := s.limitRates()
	tasks, plan, err := s.tasksIn(s.shape, s.overrides(s.shape, s.first))
	if err != nil {
		return err
	}
	if !s.shape.warms && (rows == nil || len(c.Workload.Phases) > 0) {
		// In a run of fixed length, a lower rate leaves too few tasks to bound anything.
		s.lowest = max(s.lowest, min(round(s.first*10/max(1-c.Objective.OnTime, 1e-4)/(mostSeeds*tasks)), s.first))
	}
	s.lowest = min(s.lowest, s.MaxRate)

	s.result = &Result{
		Basis: tally.Simulated, Subject: s.bench.Subject.Name(), Seed: s.bench.Seed, Objective: *c.Objective,
		Deadline: c.Task.Deadline,
		RateOf:   s.shape.of, Refill: c.Refills()[0], Probes: []*Probe{}, Gaps: objective.Gaps(c),
		within:      load.Within(c),
		Assumptions: append(load.Assumptions(c, s.bench.Subject), s.shape.note),
	}
	if rows != nil {
		plan = own
		// Playing a few rows again and again shows no more of the traffic.
		offered := objective.Count{Tasks: int(math.Round(own.Tasks))}
		for _, f := range s.goal.EnoughTasks(objective.Run{Parts: []objective.Part{{Count: offered}}}) {
			s.result.Gaps = append(s.result.Gaps, f.Finding())
		}
	}
	s.result.Assumptions = slices.Concat(s.result.Assumptions, plan.Notes, notes)
	if c.Quotas.Daily.Value != nil && c.Workload.RunsPerDay == 0 {
		s.result.Assumptions = append(s.result.Assumptions,
			"the rate is kept up all day, and so must fit the daily quota")
	}
	return nil
}

// ownPlan is the charter's workload as a sweep takes it: a trace whole, and a mix at some rate if it plans none.
func ownPlan(c *schema.Charter, rows *trace.Trace) (*workload.Plan, error) {
	own := *c
	if c.Workload != nil {
		own.Workload = new(*c.Workload)
	}
	switch w := own.Workload; {
	case w == nil:
	case rows != nil:
		w.Duration = schema.Duration{}
		w.Trace = new(*w.Trace)
		w.Trace.Cut = false
	case w.Steady():
		w.Rate = lowestRate
	}
	return workload.New(&own, rows)
}

// defaultTasks leaves room for enough losses in a run, and for a few of them in a class that is rare.
func (s *sweeper) defaultTasks() int {
	const fewest, most, lossesInClass = 500, 50_000, 3
	tasks := float64(fewest)
	for _, share := range s.goal.Shares(nil) {
		tasks = max(tasks, lossesInRun/share.Allowed(), lossesInClass/share.Allowed()/share.Weight())
	}
	return int(math.Round(min(tasks, most)))
}

// defaultMaxRate looks far only where the charter has a limit to be found, and runs are cheap.
func (s *sweeper) defaultMaxRate() float64 {
	c := s.charter
	rate := 16 * s.first
	if !s.bench.Subject.IsProcess() && (c.Metered() || c.Quotas.Daily.Value != nil || c.Allocation.Units != nil ||
		c.Allocation.Concurrency != nil) {
		rate = max(4*s.first, 10_000)
	}
	// A run lasts a few times as long as a task is kept, so this bounds its cost.
	const mostKept = 500_000
	return round(min(rate, max(s.first, mostKept/(c.Task.DeadlineOf(true)+c.Retry.Linger.Duration).Minutes())))
}

// sweep fills in the result. With extras, it also estimates the slowdown and a better ceiling.
func (s *sweeper) sweep(extras bool) error {
	r := s.result
	if problems := objective.NoQuota(s.charter); problems != nil {
		r.Verdict = verdict.Fail
		r.Rate = new(0.0)
		r.LimitedBy = s.emptyQuota()
		r.Gaps = append(problems, r.Gaps...)
		return nil
	}
	if verdict.Worst(r.Gaps) == verdict.Fail {
		r.Verdict = verdict.Fail
		return nil
	}
	if !s.goal.CanBound(s.Seeds, s.Tasks) {
		r.Verdict = verdict.Unverified
		r.Gaps = append(r.Gaps, verdict.Finding{
			Verdict: verdict.Unverified, Fix: "lower objective.onTime or, if it is below 1, raise --seeds or --tasks",
			Message: fmt.Sprintf("%s tasks cannot show %s with 95%% confidence, even if none is lost",
				text.Number(s.Seeds*s.Tasks), text.Percent(r.Objective.OnTime)),
		})
		return nil
	}

	found, err := s.findRate()
	if err == nil && found.pass.Probe != nil && found.pass.x < s.shape.planned {
		err = s.tryJob()
	}
	if err == nil {
		s.conclude(found)
	}
	if err == nil && extras && found.pass.Probe != nil {
		err = s.findSlowdown(found.pass.x)
		if err == nil {
			err = s.findCeiling(found.pass.x)
		}
	}
	if errors.Is(err, errHalted) {
		s.withdraw()
		return nil
	}
	return err
}

func (s *sweeper) emptyQuota() objective.Cause {
	switch q := s.charter.Quotas; {
	case q.TPM.Value != nil && *q.TPM.Value == 0:
		return objective.TPMHeld
	case q.RPM.Value != nil && *q.RPM.Value == 0:
		return objective.RPM
	}
	return objective.Daily
}

// rates is a search over rates, by probes like p.
func (s *sweeper) rates(p Probe, resolution float64) search {
	return search{lowest: s.lowest, highest: s.MaxRate, resolution: resolution, steepness: usualSteepness,
		try: func(rate float64) (*Probe, error) {
			p.Rate = rate
			return s.probe(p)
		}}
}

// findRate searches in one trial, and again below any rate that another trial fails.
func (s *sweeper) findRate() (found bracket, err error) {
	trials := s.goal.Trials()
	s.binding = trials[0]
	pilot, err := s.rates(Probe{Purpose: Pilot, Trial: s.binding}, pilotResolution).from(s.first)
	if err != nil {
		return found, err
	}
	bounds := s.rates(Probe{Purpose: Bound, Trial: s.binding}, resolution)
	bounds.steepness = pilot.steepness()
	found, err = s.bound(bounds, pilot.estimate())
	if err != nil {
		return found, err
	}
	for lowered := true; lowered && found.pass.Probe != nil; {
		found, lowered, err = s.tryOtherTrials(found)
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

// tryOtherTrials stops at the first that lowers the rate, which then binds.
func (s *sweeper) tryOtherTrials(found bracket) (_ bracket, lowered bool, err error) {
	for _, trial := range s.goal.Trials() {
		if trial == s.binding {
			continue
		}
		bounds := s.rates(Probe{Purpose: Bound, Trial: trial}, resolution)
		bounds.highest = found.pass.x
		other, err := s.bound(bounds, found.pass.x)
		if err != nil {
			return found, false, err
		}
		if other.fail.Probe != nil {
			s.binding = trial
			s.result.Refill = trial.Refill
			return other, true, nil
		}
	}
	return found, false, nil
}

// tryJob runs a workload that ends as it is written, since it may fit at a rate that could not be kept up.
func (s *sweeper) tryJob() error {
	for _, trial := range s.goal.JobTrials() {
		p, err := s.probe(Probe{Purpose: Bound, Trial: trial, Rate: s.shape.planned})
		if err != nil || !p.Passes {
			return err
		}
	}
	return nil
}

// bound makes a search that does not leave the planned rate in doubt.
func (s *sweeper) bound(bounds search, from float64) (bracket, error) {
	found, err := bounds.from(from)
	planned := s.shape.planned
	if err != nil || found.pass.Probe == nil || planned <= found.pass.x || planned >= found.fail.x {
		return found, err
	}
	p, err := bounds.try(planned)
	if err == nil {
		found.take(point{planned, p})
	}
	return found, err
}

func (s *sweeper) conclude(found bracket) {
	r := s.result
	r.At = found.pass.Probe
	r.Above = found.fail.Probe
	switch {
	case r.At == nil:
		s.concludeNone()
		return
	case r.Above == nil:
		r.LimitedBy = NoLimit
	default:
		r.LimitedBy = r.Above.limit()
	}
	if _, bounded := s.goal.Bound(r.At.Rate, r.Evidence()); !bounded {
		r.Gaps = append(r.Gaps, verdict.Finding{
			Verdict: verdict.Unverified,
			Message: "the probes do not bound one rate in every trial",
			Fix:     "raise --seeds",
		})
	}
	if r.At.tooBusy != "" {
		r.Gaps = append(r.Gaps, verdict.Finding{
			Verdict: verdict.Unverified,
			Message: r.At.tooBusy,
			Fix:     "set subject.cores, or give a lower --max-rate",
		})
	}
	r.Verdict = verdict.Worst(r.Gaps)
	if r.Verdict == verdict.Pass {
		r.Rate = new(r.At.Rate)
	} else {
		r.Provisional = r.At.Rate
	}
	planned := s.shape.planned
	if planned == 0 {
		return
	}
	fits := s.goal.Fits(planned, r.At.Rate, r.Evidence())
	r.Verdict = r.Verdict.Worse(fits.Verdict)
	r.Planned = &Planned{Rate: planned, Fits: r.Verdict == verdict.Pass, Fix: fits.Fix, Headroom: r.At.Rate/planned - 1}
}

// concludeNone is for a sweep in which even the lowest rate did not pass.
func (s *sweeper) concludeNone() {
	r := s.result
	r.LimitedBy = r.Above.mainLoss()
	r.Verdict = r.Above.checks.Verdict().Worse(verdict.Unverified)
	switch {
	case r.Verdict == verdict.Fail:
		r.Rate = new(0.0)
	case len(r.Above.Unmet) > 0:
		r.Gaps = append(r.Gaps, r.Above.Unmet.Worst().Finding())
	default:
		r.Gaps = append(r.Gaps, verdict.Finding{
			Verdict: verdict.Unverified,
			Message: "even an idle system is too close to the objective to call",
			Fix:     "raise --seeds",
		})
	}
}

// withdraw takes back any promise, after an interrupt or an unsound run.
func (s *sweeper) withdraw() {
	r := s.result
	r.Verdict = verdict.Unverified
	r.Rate = nil
	r.Provisional = 0
	r.Planned = nil
	r.Ceiling = nil
	if r.Unsound != nil {
		r.Verdict = r.Unsound.Result.Soundness()
		r.LimitedBy = objective.Subject
		r.At = nil
		r.Above = nil
		return
	}
	for _, p := range r.Probes {
		if p.Passes && p.Trial == s.binding && (p.Purpose == Bound || p.Purpose == Pilot && r.At == nil) {
			r.Provisional = max(r.Provisional, p.Rate)
		}
	}
}
