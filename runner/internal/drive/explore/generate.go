package explore

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

const (
	maxCrowd = 2000
	// maxInput keeps a prompt within what a model takes.
	maxInput = 150_000
)

// retryable lists the errors that may be retried, the commonest thrice.
var retryable = []string{
	"ThrottlingException", "ThrottlingException", "ThrottlingException", "ModelNotReadyException",
	"ServiceUnavailableException", "InternalServerException", "429", "502", bedrock.KindReset, bedrock.KindSilence,
}

// generator makes one family of schedules: the first from the charter alone, and
// each of the others by aiming at what the one before showed.
type generator struct {
	*boundaries
	random *rand.Rand
	// failing is the share of replies that are retryable errors. It differs by
	// family, since some faults need a long run of them and others need none.
	failing float64
	// only, if set, is the one error of an outage. What leaks with each then adds up.
	only  string
	tasks int
}

func newGenerator(t *boundaries, seed uint64, family int) *generator {
	g := &generator{boundaries: t, random: rand.New(rand.NewPCG(seed, uint64(family)))}
	g.failing = oneOf(g, 0.15, 0.5, 0.5, 0.85)
	if g.chance(0.15) {
		g.failing = 1
		g.only = oneOf(g, retryable...)
	}
	return g
}

func oneOf[T any](g *generator, choices ...T) T { return choices[g.random.IntN(len(choices))] }

func (g *generator) chance(p float64) bool { return g.random.Float64() < p }

// near is just before, at or just after an instant.
func (g *generator) near(at time.Duration) time.Duration {
	return max(at+oneOf(g, -g.nudge, 0, 0, g.nudge), 0)
}

// within is a time below limit, on a coarse grid so that events coincide.
func (g *generator) within(limit time.Duration) time.Duration {
	const steps = 10
	return limit / steps * time.Duration(g.random.IntN(steps))
}

func (g *generator) first() *Schedule {
	s := &Schedule{Seed: 1 + g.random.Uint64N(9999), Steady: g.only != "" || g.chance(0.6)}
	for range oneOf(g, 1, 1, 2, 2, 3) {
		g.addTask(s, oneOf(g, 0, 0, g.within(g.gate)))
	}
	g.addCrowd(s)
	if g.only != "" || s.Steady && g.chance(0.5) {
		s.Healthy = oneOf(g, 1, min(g.slots(), 2))
		if g.Concurrency != nil && g.affords(g.slots()) {
			s.Healthy = g.slots()
		}
	}
	if g.can.Stop && g.chance(0.15) {
		g.addStop(s, g.within(g.Deadline))
	}
	s.tidy()
	return s
}

// affords makes a crowd the rarer the more it costs.
func (g *generator) affords(tasks int) bool { return g.chance(4 / float64(tasks+4)) }

// addCrowd takes up the slots, and perhaps the queue or the units, but for the last place or two.
func (g *generator) addCrowd(s *Schedule) {
	crowd := action{Verb: submit, Task: crowdName, Input: g.input}
	if g.Concurrency != nil {
		crowd.Count = min(g.slots()+oneOf(g, 0, g.charter.Allocation.Queue), maxCrowd)
	}
	if g.Units != nil && (g.Concurrency == nil || g.chance(0.5)) {
		if *g.Units/(g.input+g.output) > 8 {
			crowd.Input = max(min(*g.Units/4-g.output, maxInput), g.input)
		}
		crowd.Count = int(min(*g.Units/(crowd.Input+g.output), int64(g.slots())))
	}
	crowd.Count -= g.random.IntN(2)
	if crowd.Count > 0 && g.chance(0.5) && g.affords(crowd.Count*int(1+crowd.Input/10_000)) {
		s.Actions = slices.Insert(s.Actions, 0, crowd)
		s.Steady = true
	}
}

func (g *generator) addTask(s *Schedule, at time.Duration) {
	g.tasks++
	a := action{At: at, Verb: submit, Task: "t" + strconv.Itoa(g.tasks), Input: g.input}
	if g.Units != nil && g.chance(0.2) {
		// A whole number of such reservations fits exactly, or misses by one unit each.
		if input := *g.Units/oneOf[int64](g, 1, 2, 3) - g.output + oneOf[int64](g, 0, 0, 1); input > 0 &&
			input <= maxInput {
			a.Input = input
		}
	}
	if g.can.Intake && g.chance(0.2) {
		a.Queued = oneOf(g, g.within(g.gate), g.within(g.gate), g.near(g.gate), g.near(g.Deadline))
	}
	if g.can.Check && g.chance(0.2) {
		a.Check = g.within(oneOf(g, g.Reserve, g.Deadline))
	}
	// One reply more than the budget allows shows a subject that overruns it.
	for calls, n := 0, 0; calls < g.Calls && n <= min(g.MaxAttempts*g.Calls, 20); n++ {
		r := g.reply(a.Task)
		s.Replies = append(s.Replies, r)
		if r.whole() && r.After < g.patience {
			calls++
		}
	}
	s.Actions = append(s.Actions, a)
}

func (g *generator) reply(task string) reply {
	r := reply{
		Task:  task,
		Kind:  bedrock.KindOK,
		After: oneOf(g, 0, g.inTime/8, g.inTime/4, g.inTime, g.within(g.patience)),
	}
	if g.chance(0.1) {
		r.After = oneOf(g, g.near(g.patience), g.patience+g.within(g.Deadline))
	}
	switch {
	case g.chance(g.failing):
		r.Kind = cmp.Or(g.only, oneOf(g, retryable...))
		if g.only != "" || g.chance(0.5) {
			r.After /= 4
		}
		if g.only == "" && r.Kind != bedrock.KindReset && r.Kind != bedrock.KindSilence && g.chance(0.25) {
			// Services ask for whole seconds.
			r.RetryAfter = oneOf(g, g.within(g.gate/2), g.within(g.gate),
				g.Deadline).Truncate(time.Second) + time.Second
		}
	case g.chance(0.1):
		r.Kind = oneOf(g, "ValidationException", "AccessDeniedException", "ModelTimeoutException",
			"ModelErrorException", "ResourceNotFoundException")
	case g.chance(0.4):
		g.varyContent(&r)
	}
	if g.can.Streams && g.chance(0.5) {
		g.varyStream(&r)
	}
	return r
}

// varyStream moves an error into a stream, or gives an answer another pace.
func (g *generator) varyStream(r *reply) {
	shape := bedrock.Shape{Headers: oneOf(g, bedrock.HeadersEarly, bedrock.HeadersLate)}
	if r.Kind != bedrock.KindOK {
		if g.only != "" && !slices.Contains(bedrock.Endings, g.only) {
			return
		}
		*r = reply{Task: r.Task, Kind: bedrock.KindOK, After: r.After}
		shape.End = cmp.Or(g.only, oneOf(g, bedrock.Endings...))
		shape.NoText = g.chance(0.4)
	}
	if !shape.NoText {
		shape.FirstToken = new(oneOf(g, 0, r.After/10, r.After/2, r.After))
		shape.Pause = oneOf(g, 0, 0, g.within(r.After), g.near(g.IdleTimeout))
		r.After = max(r.After, *shape.FirstToken+shape.Pause)
	}
	r.Shape = shape
}

func (g *generator) varyContent(r *reply) {
	switch ceiling := int64(g.charter.Route.MaxTokens); g.random.IntN(5) {
	case 0:
		r.Output = ceiling + 1
	case 1:
		r.StopReason = oneOf(g, "content_filtered", "guardrail_intervened",
			"model_context_window_exceeded", "stop_sequence", "malformed_model_output")
	case 2:
		r.Text = new("Something else.")
		if g.charter.CheckText(*r.Text) == nil {
			r.Text = new("")
		}
	default:
		r.Output = ceiling
	}
}

func (g *generator) addStop(s *Schedule, at time.Duration) {
	s.Actions = append(s.Actions, action{At: at, Verb: stop})
	if g.can.Resume && g.chance(0.75) {
		s.Actions = append(s.Actions, action{
			At:   at + oneOf(g, 0, g.nudge, g.within(g.inTime), g.within(g.Deadline)),
			Verb: resume,
		})
	}
}

func (g *generator) addDeferral(s *Schedule, task string, stages ...string) {
	if len(stages) == 0 {
		stages = rig.Stages
	}
	if d := (deferral{task, oneOf(g, stages...)}); g.reorders && !slices.Contains(s.Deferrals, d) {
		s.Deferrals = append(s.Deferrals, d)
	}
}
