package sweep

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/runner/internal/workload"
)

const (
	confidence = 0.95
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
func (s *sweeper) tasksIn(set []string) (tasks float64, plan *workload.Plan, err error) {
	c, rows, err := s.bench.Resolve(set)
	if err == nil {
		plan, err = workload.New(c, rows)
	}
	if err != nil {
		return 0, nil, err
	}
	if tasks = plan.Tasks; s.shape.warms {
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

// probe runs a rate until it is clear whether it passes. p gives the purpose, the rate, the refill rule and any more to set.
func (s *sweeper) probe(p Probe) (*Probe, error) {
	p.Set, p.Losses = slices.Concat(s.base, s.shape.set(p.Rate), p.Set), map[load.Cause]int{}
	tasks, _, err := s.tasksIn(p.Set)
	if err != nil {
		return nil, err
	}
	// Every probe has the same seeds, and so the same tasks.
	seeds := rand.New(rand.NewPCG(s.bench.Seed, 2))
	looks, use := s.looks(p.Purpose, tasks), usage{steady: s.shape.of == "steady"}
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
			s.add(&p, &use, r)
		}
		if s.decide(&p, &use, looks[len(looks)-1]) {
			break
		}
	}
	s.result.Probes = append(s.result.Probes, &p)
	if s.Progress != nil {
		s.Progress(&p)
	}
	return &p, nil
}

// run halts the sweep at an interrupt, or at any run that cannot be trusted, whatever its rate.
func (s *sweeper) run(jobs []load.Job) ([]*load.Result, error) {
	results, err := s.bench.Each(s.ctx, s.t, jobs)
	if err != nil && s.ctx.Err() == nil {
		return nil, err
	}
	for i, r := range results {
		if r != nil && (r.Soundness() == verdict.Fail || r.Soundness() != verdict.Pass && s.ctx.Err() == nil) {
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

// usage is what a probe's runs drew from each route's quota.
type usage struct {
	routes  []load.Route
	minutes float64
	backlog load.Backlog
	// tasks counts any warm-up too, and steady is set if they came at one rate.
	tasks  int
	steady bool
	// worst is the most that another objective was used, as a share of its limit.
	worst float64
}

func (s *sweeper) add(p *Probe, use *usage, r *load.Result) {
	figures, minutes := &r.Figures, r.Duration.Minutes()
	for i, route := range r.Routes {
		if i == len(use.routes) {
			use.routes = append(use.routes, route)
		} else {
			use.routes[i].Settled += route.Settled
			use.routes[i].Served += route.Served
		}
	}
	if s.shape.warms {
		// The tasks that came, not the minutes that passed, keep chance out of the mean.
		figures, minutes = &r.Phases[1].Figures, float64(r.Tasks)/p.Rate
	}
	use.minutes, use.tasks = use.minutes+minutes, use.tasks+r.Tasks
	use.backlog.Add(r.Backlog)

	p.Runs = append(p.Runs, Replicate{r.Seed, figures.Tasks, figures.Accepted()})
	p.Tasks += figures.Tasks
	for cause, n := range figures.Losses {
		p.Losses[cause] += n
	}
	for _, check := range r.Checks {
		if check.Name == "onTime" {
			continue
		}
		use.worst = max(use.worst, check.Seen/max(check.Limit, 1e-3))
		if check.Verdict != verdict.Pass && !slices.ContainsFunc(p.Unmet, func(c load.Check) bool { return c.Name == check.Name }) {
			p.Unmet = append(p.Unmet, check)
		}
	}
}

// sustain finds a limit that outlasts a short run but not a long one: the day's quota,
// a bucket that is slowly draining, or a queue that is slowly filling.
func (p *Probe) sustain(use *usage) (fullest float64) {
	minutes := max(use.minutes, 1e-9)
	p.Exceeds, p.SettledTPM, p.fill = "", float64(use.routes[0].Settled)/minutes, use.routes[0].Fills(minutes)[load.TPMSettled]
	for _, route := range use.routes {
		for _, cause := range []load.Cause{load.TPMSettled, load.RPM, load.Daily} {
			fill := route.Fills(minutes)[cause]
			if fill > max(fullest, 1) {
				p.Exceeds = cause
			}
			fullest = max(fullest, fill)
		}
	}
	rate := float64(use.tasks) / minutes
	if use.steady {
		rate = p.Rate
	}
	fill := use.backlog.Fill(rate)
	if fill >= max(fullest, 1) || p.Exceeds == "" && use.steady && use.backlog.Growing(rate) {
		p.Exceeds = load.Concurrency
	}
	return max(fullest, fill)
}

// decide judges a probe on its runs so far, and reports whether more could change that.
func (s *sweeper) decide(p *Probe, use *usage, all int) (done bool) {
	lost, allowed := newSample(p.Runs), 1-s.charter.Objective.OnTime
	p.OnTime, p.Lower = 1-lost.share(), Lower(p.Runs)
	fullest := p.sustain(use)

	switch {
	case p.Unmet != nil || p.Exceeds != "":
		done = true
	case p.Purpose != Bound:
		done, p.Passes = true, lost.share() <= usualShare*allowed
	case len(p.Runs) == all:
		done, p.Passes = true, lost.upper(confidence) <= allowed
	default:
		p.Passes = lost.upper(earlyConfidence) <= allowed
		done = p.Passes || lost.hopeless(allowed, all)
	}

	p.strain = max((lost.lost+0.5)/max(lost.tasks, 1)/(usualShare*allowed), math.Pow(min(fullest, 1e6), usualSteepness), use.worst)
	if p.Passes {
		p.strain = min(p.strain, 0.99)
	} else {
		p.strain = max(p.strain, 1.01)
	}
	return done
}

// grows reports whether a cause loses a larger share of tasks at a higher rate.
func grows(c load.Cause) bool { return !c.Intrinsic() && c != load.Capacity && c != load.Outage }

// strained reports whether a lower rate might help.
func (p *Probe) strained() bool {
	return p.Unmet != nil || p.Exceeds != "" || slices.ContainsFunc(load.Ranked(p.Losses), grows)
}

// mainLoss names the largest cause of loss, or else whatever else failed.
func (p *Probe) mainLoss(onTime float64) load.Cause {
	switch ranked := load.Ranked(p.Losses); {
	case p.OnTime >= onTime && p.Exceeds != "":
		return p.Exceeds
	case p.OnTime >= onTime && slices.ContainsFunc(p.Unmet, func(c load.Check) bool { return c.Name == "queueAge" }):
		return load.Concurrency
	case len(ranked) == 0 && p.Unmet != nil:
		return load.Cause(p.Unmet[0].Name)
	case len(ranked) == 0:
		return p.Exceeds
	default:
		return p.refine(ranked[0])
	}
}

// limit names what makes a rate fail when a slightly lower one passes. What an
// idle system loses too uses up some of the objective, but sets no limit.
func (p *Probe) limit(onTime float64) load.Cause {
	cause, ranked := p.mainLoss(onTime), load.Ranked(p.Losses)
	switch i := slices.IndexFunc(ranked, grows); {
	case grows(cause):
	case p.Exceeds != "":
		return p.Exceeds
	case i >= 0:
		return p.refine(ranked[i])
	}
	return cause
}

// refine stops holds taking the blame for a quota that settled tokens fill anyway.
func (p *Probe) refine(cause load.Cause) load.Cause {
	if cause == load.TPMHeld && p.fill >= 0.9 {
		return load.TPMSettled
	}
	return cause
}
