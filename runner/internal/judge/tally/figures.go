package tally

import (
	"cmp"
	"math"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// ending is a retired task, with what every group needs of it worked out once.
type ending struct {
	*rules.Task
	disposition string
	// cause is empty for an accepted task.
	cause    objective.Cause
	queueAge time.Duration
	// answered is when the caller was answered, or else when the watch for that ended.
	answered time.Duration
	// firstToken is set if the task counts towards that figure.
	firstToken    time.Duration
	hasFirstToken bool
	replayed      bool
}

func newEnding(t *rules.Task, terms *rules.Terms, watched time.Duration) ending {
	e := ending{Task: t, answered: watched}
	if t.Answer != nil {
		e.answered = t.AnsweredAt
	}
	var reason string
	e.disposition, reason = t.Disposition()
	switch {
	case e.disposition != "":
	case len(t.Attempts) > 0:
		// The caller was never answered, which the rules have seen.
		e.disposition = "unresolved"
	default:
		e.disposition = "declined"
	}
	if e.disposition != "accepted" {
		e.cause = causeOf(t, e.disposition, reason, terms)
	}
	if started, ok := t.Started(); len(t.Attempts) > 0 {
		e.queueAge = max(t.Attempts[0].At-started, 0)
	} else if ok {
		e.queueAge = max(e.answered-started, 0)
	}
	if at, ok := t.FirstText(); ok && len(t.Attempts) > 0 && (terms.FirstToken > 0 || streamed(t.Last())) {
		e.firstToken = at - t.Intake
		e.hasFirstToken = true
	}
	for _, a := range t.Attempts {
		e.replayed = e.replayed || a.Layer != "first"
	}
	return e
}

// streamed also goes by the reply, since a ledger does not name the operation.
func streamed(a *rules.Attempt) bool {
	return a.Request.Streams() || a.Reply != nil && a.Reply.FirstToken > 0
}

// Sum builds the Figures of a set of tasks, in memory that does not grow with them.
type Sum struct {
	sum                            Figures
	taskTime, queueAge, firstToken sketch
}

// NewSum returns one of no tasks.
func NewSum() *Sum {
	g := &Sum{sum: Figures{
		Dispositions: map[string]int{}, Losses: map[objective.Cause]int{}, Layers: map[string]int{},
		Errors: map[string]int{}, Causes: map[string]map[string]int{},
	}}
	for _, name := range rules.Dispositions {
		g.sum.Dispositions[name] = 0
	}
	return g
}

// Add takes a task to which nothing more can happen. One whose caller was never answered was
// watched until the given time.
func (g *Sum) Add(t *rules.Task, terms *rules.Terms, watched time.Duration) {
	g.add(new(newEnding(t, terms, watched)))
}

func (g *Sum) add(e *ending) {
	g.sum.Tasks++
	g.sum.Dispositions[e.disposition]++
	g.queueAge.add(e.queueAge)
	if e.cause != "" {
		g.sum.Losses[e.cause]++
	}
	if e.Answer != nil && e.Answer.Degraded {
		g.sum.Degraded++
	}
	if e.Answer != nil && e.Answer.RetryQuota {
		g.sum.RetryQuota++
	}
	if len(e.Attempts) == 0 {
		return
	}
	g.sum.Attempted++
	// A task that was cut off before its deadline, as by a crash, says nothing of how long it would have taken.
	if e.Answer != nil || e.answered >= e.Cutoff {
		g.taskTime.add(e.answered - e.Intake)
	}
	if e.hasFirstToken {
		g.firstToken.add(e.firstToken)
	}
	if e.cause == "" && e.Last().Route.Name == wire.FallbackRoute {
		g.sum.ByFallback++
	}
	for _, a := range e.Attempts {
		g.addAttempt(a)
	}
}

func (g *Sum) addAttempt(a *rules.Attempt) {
	g.sum.Attempts++
	g.sum.Layers[a.Layer]++
	if !a.Known {
		g.sum.Unknown.Sends++
		g.sum.Unknown.Units += a.Units
	}
	switch reply := a.Reply; {
	case a.Failed():
		g.sum.Errors[reply.Error]++
		if g.sum.Causes[reply.Error] == nil {
			g.sum.Causes[reply.Error] = map[string]int{}
		}
		g.sum.Causes[reply.Error][cmp.Or(string(reply.Cause), "UNKNOWN")]++
	case reply != nil && reply.Usage != nil:
		sum := &g.sum.Usage
		u := reply.Usage
		sum.Sends++
		sum.Input += u.Input
		sum.Output += u.Output
		sum.CacheRead += u.CacheRead
		sum.CacheWrite += u.CacheWrite
		sum.Units += a.Units
		sum.Time += a.RepliedAt - a.At
	}
}

// Total gives the figures so far.
func (g *Sum) Total() Figures {
	g.sum.OnTime = share(g.sum.Accepted(), g.sum.Tasks)
	g.sum.TaskTime = g.taskTime.spread()
	g.sum.QueueAge = g.queueAge.spread()
	g.sum.FirstToken = g.firstToken.spread()
	return g.sum
}

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }

// sketch holds durations to a fixed relative accuracy. The zero value is empty.
type sketch struct {
	bins     *ddsketch.DDSketch
	min, max time.Duration
}

func (s *sketch) add(d time.Duration) {
	// The library fails only for an accuracy or a value out of range.
	if s.bins == nil {
		s.bins, _ = ddsketch.NewDefaultDDSketch(0.001)
		s.min = d
	}
	_ = s.bins.Add(float64(d))
	s.min = min(s.min, d)
	s.max = max(s.max, d)
}

func (s *sketch) spread() Spread {
	if s.bins == nil {
		return Spread{}
	}
	at := func(quantile float64) time.Duration {
		// The library rounds a rank down, which would hide the slowest of a few tasks. This is the nearest rank.
		count := s.bins.GetCount()
		index := math.Ceil(quantile*count) - 1
		if index >= count-1 {
			return s.max
		}
		value, _ := s.bins.GetValueAtQuantile((index + 0.5) / (count - 1)) // it is not empty
		return min(max(time.Duration(value).Round(time.Microsecond), s.min), s.max)
	}
	return Spread{at(0.5), at(0.95), at(0.99), s.max}
}
