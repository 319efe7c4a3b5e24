package live

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// maxTasks bounds an exercise, whose arrivals and sends are all kept in memory.
const maxTasks = 1_000_000

// step is a phase with what it takes to play it.
type step struct {
	exercise.Phase
	charter  *schema.Charter
	seed     uint64
	arrivals []workload.Arrival
}

// layOut makes a charter of each phase, so that the simulation and the live run play the same one.
func layOut(c *schema.Charter, seed uint64) ([]step, error) {
	rows, err := workload.ReadTrace(c)
	if err != nil {
		return nil, err
	}
	whole, err := workload.New(c, rows)
	if err != nil {
		return nil, err
	}
	r := &refusals{file: c.File}
	declared := c.Exercise.Phases
	var highest float64
	for i, p := range whole.Phases {
		highest = max(highest, p.Rate, p.RampTo)
		if c.Exercise.Phases == nil {
			steady := p.RampTo == p.Rate && p.Burst == 0 && p.Slowdown == 1 && p.CapacityErrors == 0 && !p.Outage
			r.unless(steady, fmt.Sprintf("workload.phases.%d", i),
				"has a ramp, a burst or a fault, which only a simulation plays: give exercise.phases")
			declared = append(declared, schema.ExercisePhase{
				Name:     cmp.Or(p.Name, "baseline"),
				Duration: p.Duration,
				Rate:     p.Rate,
			})
		}
	}

	last := *c
	last.Route.Fallback = nil
	last.Subject = nil
	var steps []step
	var tasks float64
	for i, d := range declared {
		field := fmt.Sprintf("exercise.phases.%d", i)
		if c.Exercise.Phases == nil && c.Workload.Phases == nil {
			field = "workload"
		} else if c.Exercise.Phases == nil {
			field = fmt.Sprintf("workload.phases.%d", i)
		}
		next, changes := vary(last, d)
		if i == 0 {
			changes = nil
		}
		r.unless(len(changes) <= 1, field, "changes %s: a phase changes one dimension, so that its effect can be told",
			strings.Join(changes, " and "))
		r.unless(d.MaxTokens <= c.Route.MaxTokens, field+".maxTokens",
			"is above route.maxTokens, which is what the grant covers")
		r.unless(d.Concurrency <= concurrency(c) ||
			concurrency(c) == 0, field+".concurrency", "is above allocation.concurrency")
		r.unless(rows == nil ||
			d.Rate == 0 && d.Input == nil, field, "sets a rate or an input, but the trace has its own")
		r.unless(rows != nil || next.Workload.Rate > 0, field+".rate", "is needed, since workload.rate is not set")
		if r.problems != nil {
			return nil, r.err()
		}
		plan, err := workload.Fit(&next, rows, true)
		if err != nil {
			return nil, err
		}
		tasks += plan.Tasks
		if !r.unless(tasks <= maxTasks, field, "takes the exercise past the limit of %s tasks", text.Number(maxTasks)) {
			break
		}

		s := step{charter: &next, seed: seed + uint64(i), Phase: exercise.Phase{
			Name: d.Name, Duration: d.Duration.Duration, Rate: next.Workload.Rate,
			MaxTokens: next.Route.MaxTokens, Concurrency: concurrency(&next), Changes: strings.Join(changes, ""),
		}}
		s.draw(plan)
		s.Full = s.MaxTokens == c.Route.MaxTokens && s.Concurrency == concurrency(c) &&
			reflect.DeepEqual(next.Workload.Mix, c.Workload.Mix) &&
			s.Rate >= highest && (s.Duration >= whole.Duration || rows == nil && s.Duration >= time.Minute)
		r.unless(s.Tasks > 0, field, "has no task with this seed: make it longer")
		steps = append(steps, s)
		last = next
	}
	return steps, r.err()
}

func concurrency(c *schema.Charter) int { return *cmp.Or(c.Allocation.Concurrency, new(0)) }

// vary applies a phase's settings to those of the last, and names what they change.
func vary(last schema.Charter, d schema.ExercisePhase) (next schema.Charter, changes []string) {
	next = last
	w := *last.Workload
	w.Phases = nil
	w.Duration = d.Duration
	w.Rate = cmp.Or(d.Rate, w.Rate)
	w.Mix = slices.Clone(w.Mix)
	w.RunsPerDay = 0
	if w.Traced() {
		w.Trace = new(*w.Trace)
		w.Trace.Cut = true
	}
	if d.Input != nil {
		for i := range w.Mix {
			w.Mix[i].Input = *d.Input
		}
	}
	next.Workload = &w
	next.Route.MaxTokens = cmp.Or(d.MaxTokens, last.Route.MaxTokens)
	if d.Concurrency > 0 {
		next.Allocation.Concurrency = &d.Concurrency
	}
	note := func(changed bool, dimension string) {
		if changed {
			changes = append(changes, dimension)
		}
	}
	note(w.Rate != last.Workload.Rate, "rate")
	note(!reflect.DeepEqual(w.Mix, last.Workload.Mix), "input")
	note(next.Route.MaxTokens != last.Route.MaxTokens, "maxTokens")
	note(concurrency(&next) != concurrency(&last), "concurrency")
	return next, changes
}

func (s *step) draw(plan *workload.Plan) {
	for a := range plan.Arrivals(s.seed) {
		// A prompt is not built to be found in the cache, so all of it is sent as input.
		a.Input += a.CacheRead
		s.arrivals = append(s.arrivals, a)
		s.Input += float64(a.Input)
		s.Output += float64(min(a.Output, int64(s.MaxTokens)))
	}
	s.Tasks = len(s.arrivals)
	if s.Tasks > 0 {
		s.Input /= float64(s.Tasks)
		s.Output /= float64(s.Tasks)
	}
}

// Demand is a minute's use of the quotas.
type Demand struct {
	Tokens   int64 `json:"tokens"`
	Requests int64 `json:"requests"`
}

// busiestMinute takes each call at the larger of what the service holds and
// what it settles, with no retry and no pause between phases.
func busiestMinute(steps []step, prompts *corpus) (peak Demand) {
	type use struct {
		at     time.Duration
		tokens int64
	}
	var minute []use
	var start time.Duration
	var tokens int64
	for _, s := range steps {
		calls := int64(s.charter.Task.Calls)
		ceiling := int64(s.MaxTokens)
		for i, a := range s.arrivals {
			u := use{
				start + a.At,
				calls * (prompts.size(i, a) + max(ceiling, s.charter.Route.Units(0, min(a.Output, ceiling)))),
			}
			minute = append(minute, u)
			tokens += u.tokens
			for ; u.at-minute[0].at >= time.Minute; minute = minute[1:] {
				tokens -= minute[0].tokens
			}
			peak = Demand{max(peak.Tokens, tokens), max(peak.Requests, calls*int64(len(minute)))}
		}
		start += s.Duration
	}
	return peak
}

// leavesRoom refuses a plan that could crowd out the account's other users. total is the most that it can use.
func leavesRoom(c *schema.Charter, q schema.Quotas, peak Demand, total int64) error {
	r := &refusals{file: c.File}
	const unknown = `is UNKNOWN, so the exercise cannot keep below it: give it, or "none"`
	r.unless(!q.TPM.Unknown(), "quotas.tpm", "%s; cutoff live --read collects it", unknown)
	r.unless(!q.RPM.Unknown(), "quotas.rpm", "%s; cutoff live --read collects it", unknown)
	r.unless(!q.OtherConsumers.Unknown(), "quotas.otherConsumers",
		`is UNKNOWN, so the exercise cannot leave them room: give it, or "none"`)
	share := c.Exercise.QuotaShare
	fits := func(field string, room *int64, need int64, what string) {
		if room != nil {
			r.unless(float64(need) <= share*float64(*room), field,
				"leaves %s, and the exercise plans %s %s, which is above exercise.quotaShare (%s) of that",
				text.Number(*room), text.Number(need), what, text.Percent(share))
		}
	}
	fits("quotas.tpm", q.TokenRoom(), peak.Tokens, "tokens in its busiest minute")
	fits("quotas.rpm", q.RPM.Value, peak.Requests, "requests in its busiest minute")
	fits("quotas.daily", q.Daily.Value, total, "tokens at worst")
	return r.err()
}
