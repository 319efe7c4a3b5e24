package load

import (
	"cmp"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"

	"github.com/cutoff/cutoff/runner/internal/objective"
	"github.com/cutoff/cutoff/runner/internal/rules"
)

// ending is a retired task, with what every group needs of it worked out once.
type ending struct {
	*rules.Task
	disposition string
	// cause is empty for an accepted task.
	cause    objective.Cause
	queueAge time.Duration
	replayed bool
}

func newEnding(t *rules.Task, terms *rules.Terms) ending {
	e := ending{Task: t}
	var reason string
	switch e.disposition, reason = t.Disposition(); {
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
		e.queueAge = max(e.answered()-started, 0)
	}
	for _, a := range t.Attempts {
		e.replayed = e.replayed || a.Layer != "first"
	}
	return e
}

// answered is the cutoff for a caller who never was.
func (e *ending) answered() time.Duration {
	if e.Answer == nil {
		return e.Cutoff
	}
	return e.AnsweredAt
}

// group builds the Figures of a set of tasks, in memory that does not grow with them.
type group struct {
	Figures
	taskTime, queueAge sketch
}

func newGroup() *group {
	g := &group{Figures: Figures{
		Dispositions: map[string]int{}, Losses: map[objective.Cause]int{}, Layers: map[string]int{}, Errors: map[string]int{}, Causes: map[string]map[string]int{},
	}}
	for _, name := range rules.Dispositions {
		g.Dispositions[name] = 0
	}
	return g
}

func (g *group) add(e *ending) {
	g.Tasks++
	g.Dispositions[e.disposition]++
	g.queueAge.add(e.queueAge)
	if e.cause != "" {
		g.Losses[e.cause]++
	}
	if e.Answer != nil && e.Answer.Degraded {
		g.Degraded++
	}
	if e.Answer != nil && e.Answer.RetryQuota {
		g.RetryQuota++
	}
	if len(e.Attempts) == 0 {
		return
	}
	g.Attempted++
	g.taskTime.add(e.answered() - e.Intake)
	if e.cause == "" && e.Attempts[len(e.Attempts)-1].Request.Fallback {
		g.ByFallback++
	}
	for _, a := range e.Attempts {
		g.addAttempt(a)
	}
}

func (g *group) addAttempt(a *rules.Attempt) {
	g.Attempts++
	g.Layers[a.Layer]++
	if !a.Known {
		g.Unknown.Sends++
		g.Unknown.Units += a.Units
	}
	switch reply := a.Reply; {
	case failed(a):
		if g.Errors[reply.Error]++; g.Causes[reply.Error] == nil {
			g.Causes[reply.Error] = map[string]int{}
		}
		g.Causes[reply.Error][cmp.Or(string(reply.Cause), "UNKNOWN")]++
	case reply != nil && reply.Usage != nil:
		sum, u := &g.Usage, reply.Usage
		sum.Sends++
		sum.Input += u.Input
		sum.Output += u.Output
		sum.CacheRead += u.CacheRead
		sum.CacheWrite += u.CacheWrite
		sum.Units += a.Units
		sum.Time += a.RepliedAt - a.At
	}
}

func (g *group) figures() Figures {
	g.OnTime = share(g.Accepted(), g.Tasks)
	g.TaskTime, g.QueueAge = g.taskTime.spread(), g.queueAge.spread()
	return g.Figures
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
	s.min, s.max = min(s.min, d), max(s.max, d)
}

func (s *sketch) spread() Spread {
	if s.bins == nil {
		return Spread{}
	}
	at := func(quantile float64) time.Duration {
		value, _ := s.bins.GetValueAtQuantile(quantile) // it is not empty
		return min(max(time.Duration(value).Round(time.Microsecond), s.min), s.max)
	}
	return Spread{at(0.5), at(0.95), at(0.99), s.max}
}
