package sweep

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

const (
	// A probe may pass before its last seed only at this confidence, so that looking early adds next to no risk.
	earlyConfidence = 0.9995
	// usualShare is the part of the allowed losses at which a full probe's bound tends to be just met.
	usualShare     = 0.87
	usualSteepness = 5
	// fewestSeeds is the least that a bound is taken over, and mostSeeds serves a short workload.
	fewestSeeds, mostSeeds = 6, 480
)

// errHalted ends a sweep whose result already says why.
var errHalted = errors.New("halted")

// tasksIn gives the tasks that count in one run of set, on average.
func (s *sweeper) tasksIn(shape *shape, set []string) (tasks float64, plan *workload.Plan, err error) {
	plan, err = s.bench.PlanOf(set)
	if err != nil {
		return 0, nil, err
	}
	tasks = plan.Tasks
	if shape.warms {
		tasks -= plan.Phases[0].Rate * plan.Phases[0].Duration.Minutes()
	}
	return tasks, plan, nil
}

// looks gives the numbers of seeds after which a probe is judged. They do not
// depend on the cores at hand, and are even, so that two cores are both kept busy.
func (s *sweeper) looks(purpose Purpose, tasksInRun float64) []int {
	even := func(n float64) int { return 2 * int(math.Ceil(n/2)) }
	all := min(max(float64(s.Seeds*s.Tasks)/tasksInRun, fewestSeeds), float64(max(mostSeeds, s.Seeds)))
	if purpose != Bound {
		return []int{even(all / 12)}
	}
	var looks []int
	for quarter := 1.0; quarter <= 4; quarter++ {
		looks = append(looks, even(max(all*quarter/4, fewestSeeds)))
	}
	return slices.Compact(looks)
}

// probe runs a rate until it is clear whether it passes. p gives the purpose, the rate, the trial and any more to set.
func (s *sweeper) probe(p Probe) (*Probe, error) {
	p.Set = append(s.overrides(s.shapeOf(p.Trial), p.Rate), p.Set...)
	same := s.alreadyRun(&p)
	if same != nil {
		again := *same
		again.Trial = p.Trial
		s.result.Probes = append(s.result.Probes, &again)
		return &again, nil
	}
	p.Losses = map[objective.Cause]int{}
	p.anyRefill = true
	tasks, _, err := s.tasksIn(s.shapeOf(p.Trial), p.Set)
	if err != nil {
		return nil, err
	}
	// Every probe has the same seeds, and so the same tasks.
	seeds := rand.New(rand.NewPCG(s.bench.Seed, 2))
	looks := s.looks(p.Purpose, tasks)
	for _, look := range looks {
		var jobs []load.Job
		for range look - len(p.Runs) {
			jobs = append(jobs, load.Job{Set: p.Set, Refill: p.Refill, Seed: uint64(seeds.Uint32())})
		}
		results, err := s.run(jobs)
		if err != nil {
			return nil, err
		}
		for _, r := range results {
			s.add(&p, r)
		}
		if s.decide(&p, looks[len(looks)-1]) {
			break
		}
	}
	s.result.Probes = append(s.result.Probes, &p)
	if s.Progress != nil {
		s.Progress(&p)
	}
	return &p, nil
}

// alreadyRun finds a probe whose runs would only be made again: that of a trace which was long enough
// to be played only once anyway, or one in which the refill rule made no difference.
func (s *sweeper) alreadyRun(p *Probe) *Probe {
	for _, earlier := range s.result.Probes {
		if earlier.Purpose != p.Purpose || !slices.Equal(earlier.Set, p.Set) {
			continue
		}
		trial := earlier.Trial
		trial.Once = trial.Once || p.Once
		if earlier.anyRefill {
			trial.Refill = p.Refill
		}
		if trial == p.Trial {
			return earlier
		}
	}
	return nil
}

// run halts the sweep at an interrupt, or at any run that cannot be trusted, whatever its rate.
func (s *sweeper) run(jobs []load.Job) ([]*tally.Result, error) {
	results, err := s.bench.Each(s.ctx, s.t, jobs)
	if err != nil && s.ctx.Err() == nil {
		return nil, err
	}
	for i, r := range results {
		if r == nil || r.Soundness() == verdict.Pass {
			continue
		}
		// A run that the interrupt cut short is unverified through no fault of its own.
		if r.Soundness() == verdict.Fail || s.ctx.Err() == nil {
			s.result.Unsound = &Unsound{jobs[i], r}
			return nil, errHalted
		}
	}
	if s.ctx.Err() != nil {
		s.result.Partial = true
		return nil, errHalted
	}
	return results, nil
}

func (s *sweeper) add(p *Probe, r *tally.Result) {
	run := r.Observed(s.charter)
	figures := &r.Figures
	shape := s.shapeOf(p.Trial)
	if shape.of == steady {
		run.Rate = p.Rate
	}
	if shape.warms {
		figures = &r.Phases[1].Figures
		run.Parts = slices.DeleteFunc(run.Parts, func(part objective.Part) bool { return part.Phase == warmUpPhase })
	}
	p.observed = append(p.observed, run)
	p.anyRefill = p.anyRefill && r.AnyRefill
	p.tooBusy = cmp.Or(p.tooBusy, r.TooBusy)
	p.Runs = append(p.Runs, Replicate{r.Seed, run.Total()})
	for cause, n := range figures.Losses {
		p.Losses[cause] += n
	}
}

// decide judges a probe on its runs so far, and reports whether more could change that.
func (s *sweeper) decide(p *Probe, all int) (done bool) {
	goal := s.goal.For(p.Trial)
	p.checks = goal.Judge(p.observed...)
	p.Unmet = p.checks.Without(objective.OnTime).Unmet()
	p.Tasks, p.OnTime, p.Lower = objective.Summary(p.observed)
	shares := goal.Shares(p.observed)
	usual := func(share objective.Share) bool { return 1-share.OnTime() <= usualShare*share.Allowed() }
	certain := func(share objective.Share) bool { return share.MetAt(earlyConfidence) }
	hopeless := func(share objective.Share) bool { return share.Hopeless(all) }

	done = true
	switch {
	case len(p.Unmet) > 0:
		p.Passes = false
	case p.Purpose != Bound:
		p.Passes = every(shares, usual)
	case len(p.Runs) == all:
		p.Passes = s.goal.Passes(p.Evidence())
	default:
		p.Passes = s.goal.Passes(p.Evidence()) && every(shares, certain)
		done = p.Passes || slices.ContainsFunc(shares, hopeless)
	}
	p.describe(goal, shares)
	return done
}

func every(shares []objective.Share, holds func(objective.Share) bool) bool {
	for _, share := range shares {
		if !holds(share) {
			return false
		}
	}
	return true
}

// describe works out what guides the search, and what is shown of the quotas.
func (p *Probe) describe(goal *objective.Goal, shares []objective.Share) {
	fullest := objective.SlotFill(p.observed)
	for _, draw := range goal.Draws(p.observed) {
		// A full main route is no overload while its fallback takes the rest.
		if !draw.Overflows {
			fullest = max(fullest, draw.Fill)
		}
		if draw.Pool == 0 && draw.Cause == objective.TPMSettled {
			p.fill = draw.Fill
		}
	}
	p.SettledTPM = objective.SettledPerMinute(p.observed)
	p.overload = math.Pow(min(fullest, 1e6), usualSteepness)
	for _, share := range shares {
		// Half a task keeps a probe that lost none from looking infinitely light.
		lost := (float64(share.Lost()) + 0.5) / float64(max(share.Tasks(), 1))
		p.overload = max(p.overload, lost/(usualShare*share.Allowed()))
	}
	p.Exceeds = ""
	var worst float64
	for _, f := range p.checks.Without(objective.OnTime, objective.Phase) {
		if f.Kind != objective.Limit {
			p.overload = max(p.overload, f.Seen/max(f.Limit, 1e-3))
		} else if p.Exceeds == "" || f.Seen > worst {
			p.Exceeds = f.Cause
			worst = f.Seen
		}
	}
	if p.Passes {
		p.overload = min(p.overload, 0.99)
	} else {
		p.overload = max(p.overload, 1.01)
	}
}

// onTimeMet reports whether the shares that were seen meet the objective, whatever their bounds.
func (p *Probe) onTimeMet() bool {
	unmet := p.checks.Unmet()
	return !unmet.Has(objective.OnTime) && !unmet.Has(objective.Phase)
}

// grows reports whether a cause loses a larger share of tasks at a higher rate.
func grows(c objective.Cause) bool {
	return !c.Intrinsic() && c != objective.Capacity && c != objective.Outage
}

// overloaded reports whether a lower rate might help.
func (p *Probe) overloaded() bool {
	return len(p.Unmet) > 0 || slices.ContainsFunc(text.Ranked(p.Losses), grows)
}

// mainLoss names the largest cause of loss, or else whatever else failed.
func (p *Probe) mainLoss() objective.Cause {
	switch ranked := text.Ranked(p.Losses); {
	case p.onTimeMet() && p.Exceeds != "":
		return p.Exceeds
	case p.onTimeMet() && p.Unmet.Has(objective.QueueAge):
		return objective.Concurrency
	case len(ranked) == 0 && len(p.Unmet) > 0:
		return objective.Cause(p.Unmet[0].Kind)
	case len(ranked) == 0:
		return p.Exceeds
	default:
		return p.refine(ranked[0])
	}
}

// limit names what makes a rate fail when a slightly lower one passes. What an
// idle system loses too uses up some of the objective, but sets no limit.
func (p *Probe) limit() objective.Cause {
	cause := p.mainLoss()
	ranked := text.Ranked(p.Losses)
	if grows(cause) {
		return cause
	}
	if p.Exceeds != "" {
		return p.Exceeds
	}
	for _, loss := range ranked {
		if grows(loss) {
			return p.refine(loss)
		}
	}
	return cause
}

// refine stops holds taking the blame for a quota that settled tokens fill anyway.
func (p *Probe) refine(cause objective.Cause) objective.Cause {
	if cause == objective.TPMHeld && p.fill >= 0.9 {
		return objective.TPMSettled
	}
	return cause
}
