// Package tally works out the figures of a run from what the rules saw, and sets them against the objective.
package tally

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema"
)

const mostSteps = 1440

// Tally works out a run's figures from its wire events and its retired tasks,
// as they happen or from a saved log. Its memory does not grow with the run.
// It is not safe for concurrent use.
type Tally struct {
	charter    *schema.Charter
	terms      rules.Terms
	planned    time.Duration
	hasOffline bool

	all          *Sum
	slices       map[string]*Sum
	classes      map[string]*Sum
	parts        map[part]*objective.Part
	phases       []*phase
	phaseNamed   map[string]*phase
	disturbances []*disturbance

	tasks map[string]*label
	sends map[wire.Ref]send
	// now is the time of the latest event, and current the phase that it falls in.
	now            time.Duration
	current        int
	queued, flying int
	ended          bool
	backlog        objective.Backlog
	overrun        Exposure

	routes []Route
	steps  []Step
	step   time.Duration
}

// label is what the wire has shown of a task that its rules.Task does not keep.
type label struct {
	slice             string
	phase             *phase
	cutoff            time.Duration
	delivered, queued bool
}

type part struct {
	phase   string
	offline bool
}

type send struct {
	// cutoff is its task's, and 0 if that is not known.
	cutoff    time.Duration
	at        time.Duration
	request   *wire.Request
	connected bool
}

type phase struct {
	workload.Phase
	group         *Sum
	queue, flying level
}

type level struct {
	// area is the level summed over seconds.
	area float64
	peak int
}

func (l *level) hold(value int, d time.Duration) {
	l.area += float64(value) * d.Seconds()
	l.peak = max(l.peak, value)
}

func (l level) gauge(d time.Duration) Gauge { return Gauge{l.area / max(d, 1).Seconds(), l.peak} }

// New starts on a charter that has a workload. duration is that of its [workload.Plan].
func New(c *schema.Charter, terms rules.Terms, duration time.Duration) *Tally {
	t := &Tally{
		charter: c, terms: terms, planned: duration, all: NewSum(), slices: map[string]*Sum{},
		classes: map[string]*Sum{},
		parts:   map[part]*objective.Part{}, phaseNamed: map[string]*phase{}, tasks: map[string]*label{},
		sends: map[wire.Ref]send{},
		step:  time.Duration(max(math.Ceil(duration.Minutes()/mostSteps), 1)) * time.Minute,
	}
	for _, route := range c.Routes() {
		pool := c.Pools()[route.Pool]
		t.routes = append(t.routes, Route{
			Name:   route.Name,
			TPM:    pool.TPM.Value,
			RPM:    pool.RPM.Value,
			Daily:  pool.Daily.Value,
			Others: pool.Others(),
		})
	}
	phases := workload.Phases(c.Workload, duration)
	for _, p := range phases {
		t.phaseNamed[p.Name] = &phase{Phase: p, group: NewSum()}
		t.phases = append(t.phases, t.phaseNamed[p.Name])
	}
	t.disturbances = findDisturbances(phases)
	t.hasOffline = c.Workload.OfflineShare() > 0
	return t
}

// Observe takes the next event of the wire log.
func (t *Tally) Observe(e *wire.Event) {
	t.advance(e.At)
	task := t.tasks[e.Task]
	ref := wire.Ref{Task: e.Task, Number: e.Number}
	switch e.Kind {
	case wire.Intake:
		t.tasks[e.Task] = &label{
			slice:  e.Slice,
			phase:  t.phaseNamed[e.Phase],
			cutoff: e.At + t.charter.Task.DeadlineOf(e.Offline),
		}
	case wire.Deliver:
		if task != nil && !task.delivered {
			task.delivered = true
			task.queued = true
			t.queued++
		}
	case wire.Answered:
		t.dequeue(task)
	case wire.Sent:
		t.dequeue(task)
		t.flying++
		s := send{at: e.At, request: e.Request, connected: true}
		if task != nil {
			s.cutoff = task.cutoff
		}
		t.sends[ref] = s
	case wire.HangUp:
		if s := t.sends[ref]; s.connected {
			t.flying--
			s.connected = false
			t.sends[ref] = s
		}
	case wire.Replied:
		if s, ok := t.sends[ref]; ok {
			delete(t.sends, ref)
			t.settle(s, e.Reply)
		}
	case wire.End:
		t.ended = true
	}
}

func (t *Tally) dequeue(task *label) {
	if task != nil && task.queued {
		task.queued = false
		t.queued--
	}
}

// advance counts a level only once time has passed at it, so the order within an instant does not matter.
func (t *Tally) advance(to time.Duration) {
	for t.now < to {
		p := t.phases[t.current]
		until := to
		if t.current+1 < len(t.phases) && p.End() <= to {
			until = p.End()
			t.current++
		}
		within := max(min(until, p.End())-t.now, 0)
		p.queue.hold(t.queued, within)
		p.flying.hold(t.flying, within)
		if t.queued > 0 {
			t.backlog.Drain.Seconds += within.Seconds()
		}
		t.now = until
	}
}

// settle counts what a request cost the quota, whether or not its client was still there.
func (t *Tally) settle(s send, reply *wire.Reply) {
	if s.connected {
		t.flying--
	}
	index := max(slices.IndexFunc(t.routes, func(r Route) bool { return r.Name == s.request.Route }), 0)
	// The timeline is of the main route.
	step := new(Step)
	if index == 0 {
		step = t.stepAt(s.at)
	}
	route := &t.routes[index]
	route.Sends++
	step.Sends++
	if reply.Error == "ThrottlingException" {
		route.Throttled++
		step.Throttled++
	}
	if u := reply.Usage; u != nil {
		held := s.request.Held()
		settled := u.Units(t.terms.Routes[index].Burndown)
		route.Held += held
		route.Settled += settled
		step.Held += held
		step.Settled += settled
		route.Served++
		if s.cutoff > 0 && t.now >= s.cutoff {
			t.overrun.Sends++
			t.overrun.Units += settled
		}
	}
}

// stepAt puts whatever follows the last arrival in the last step.
func (t *Tally) stepAt(at time.Duration) *Step {
	index := int(max(min(at, t.planned-1), 0) / t.step)
	for len(t.steps) <= index {
		t.steps = append(t.steps, Step{Minute: len(t.steps) * int(t.step/time.Minute)})
	}
	return &t.steps[index]
}

// Retire takes a task that the judge has finished with.
func (t *Tally) Retire(task *rules.Task) {
	e := newEnding(task, &t.terms, task.Cutoff)
	l := cmp.Or(t.tasks[task.ID], &label{})
	delete(t.tasks, task.ID)
	t.dequeue(l)

	t.all.add(&e)
	t.addToBacklog(&e)
	addTo(t.slices, l.slice, &e)
	addTo(t.classes, t.classOf(task), &e)
	t.addToPart(l.phase, &e)
	if l.phase != nil && l.phase.Name != "" {
		l.phase.group.add(&e)
	}
	for _, d := range t.disturbances {
		d.add(&e)
	}
	step := t.stepAt(task.Intake)
	step.Tasks++
	if e.cause == "" {
		step.Accepted++
	}
}

// classOf is empty if the workload has one class.
func (t *Tally) classOf(task *rules.Task) string {
	switch {
	case !t.hasOffline:
		return ""
	case task.Offline:
		return "offline"
	}
	return "interactive"
}

func (t *Tally) addToPart(of *phase, e *ending) {
	key := part{offline: e.Offline}
	if of != nil {
		key.phase = of.Name
	}
	p := t.parts[key]
	if p == nil {
		p = &objective.Part{Phase: key.phase, Offline: key.offline}
		t.parts[key] = p
	}
	p.Tasks++
	switch e.cause {
	case "":
		p.Accepted++
	case objective.Outage, objective.Capacity:
		p.Troubled++
	}
}

func addTo(groups map[string]*Sum, name string, e *ending) {
	if name == "" {
		return
	}
	if groups[name] == nil {
		groups[name] = NewSum()
	}
	groups[name].add(e)
}

// Result gives the figures, with no verdict. duration is how long tasks did keep arriving.
func (t *Tally) Result(duration time.Duration) *Result {
	t.stepAt(duration - 1)
	r := &Result{
		Partial: duration < t.planned || !t.ended, Duration: duration, Figures: t.all.Total(),
		Slices: named(t.slices), Classes: named(t.classes), Routes: slices.Clone(t.routes), Timeline: t.steps,
		StepMinutes: int(t.step / time.Minute),
	}
	for i, route := range r.Routes {
		runsPerDay := cmp.Or(t.charter.Workload.RunsPerDay, dayMinutes/r.minutes())
		r.Routes[i].Day = int64(min(float64(route.Settled)*runsPerDay+float64(route.Others)*dayMinutes, 1e18))
	}

	var queue, flying level
	for _, p := range t.phases {
		if p.Start >= duration {
			break
		}
		for _, offline := range []bool{false, true} {
			if counted := t.parts[part{p.Name, offline}]; counted != nil {
				r.Parts = append(r.Parts, *counted)
			}
		}
		queue = level{queue.area + p.queue.area, max(queue.peak, p.queue.peak)}
		flying = level{flying.area + p.flying.area, max(flying.peak, p.flying.peak)}
		if lasted := min(p.End(), duration) - p.Start; p.Name != "" {
			r.Phases = append(r.Phases, Phase{
				Group: Group{p.Name, p.group.Total()}, Start: p.Start, Duration: lasted,
				Gauges: Gauges{p.queue.gauge(lasted), p.flying.gauge(lasted)},
			})
		}
	}
	r.Gauges = Gauges{queue.gauge(duration), flying.gauge(duration)}
	r.Backlog = t.backlog
	r.Overrun = t.overrun
	r.Backlog.Slots = slots(t.charter, r.Gauges)

	// With no objective, a recovery is the end of all losses.
	judged := *t.charter
	judged.Objective = cmp.Or(judged.Objective, &schema.Objective{OnTime: 1})
	shares := objective.New(&judged, t.planned).Shares(nil)
	for _, d := range t.disturbances {
		if d.Start < duration {
			r.Disturbances = append(r.Disturbances, d.result(shares, t.terms.Deadline, duration))
		}
	}
	return r
}

func named(groups map[string]*Sum) (list []Group) {
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		list = append(list, Group{name, groups[name].Total()})
	}
	return list
}
