package explore

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

// Schedule is one run, in a form that can be played, changed and written as a script.
type Schedule struct {
	Number int
	// Seed is that of jitter and latency.
	Seed      uint64
	Replies   []reply
	Deferrals []deferral
	// Actions are in order of time.
	Actions []action
	// Steady gives every send that has no reply of its own a good one in good time.
	Steady bool
	// Healthy is the number of tasks that come once all else is over.
	Healthy int
}

// reply answers its task's next send.
type reply struct {
	Task, Kind        string
	After, RetryAfter time.Duration
	Output            int64
	StopReason        string
	Text              *string
	// Shape is set only for a subject that streams.
	Shape bedrock.Shape
}

type deferral struct{ Task, Stage string }

type verb string

const (
	submit verb = "submit"
	stop   verb = "guard stop"
	resume verb = "guard resume"
)

type action struct {
	At   time.Duration
	Verb verb
	Task string
	// Count, if set, makes that many tasks of the name.
	Count         int
	Input         int64
	Queued, Check time.Duration
}

const (
	healthyName = "calm"
	crowdName   = "crowd"
)

func (a *action) arrivals() []rig.Arrival {
	arrivals := make([]rig.Arrival, max(a.Count, 1))
	for i := range arrivals {
		arrivals[i] = rig.Arrival{ID: a.Task, Input: a.Input, Queued: a.Queued, Check: a.Check}
		if a.Count > 0 {
			arrivals[i].ID += strconv.Itoa(i + 1)
		}
	}
	return arrivals
}

func (s *Schedule) clone() *Schedule {
	c := *s
	c.Replies = slices.Clone(s.Replies)
	c.Deferrals = slices.Clone(s.Deferrals)
	c.Actions = slices.Clone(s.Actions)
	return &c
}

// intake finds a task's first submit.
func (s *Schedule) intake(task string) *action {
	if i := slices.IndexFunc(s.Actions, func(a action) bool { return a.Task == task }); i >= 0 {
		return &s.Actions[i]
	}
	return nil
}

// submitOf is like intake, but also finds the submit of a crowd's member.
func (s *Schedule) submitOf(task string) *action {
	if strings.HasPrefix(task, crowdName) {
		task = crowdName
	}
	return s.intake(task)
}

// tidy puts a changed schedule in order, and drops what a script would refuse.
func (s *Schedule) tidy() {
	slices.SortStableFunc(s.Actions, func(a, b action) int { return cmp.Compare(a.At, b.At) })
	stopped := false
	s.Actions = slices.DeleteFunc(s.Actions, func(a action) bool {
		if a.Verb == submit {
			return false
		}
		idle := stopped == (a.Verb == stop)
		stopped = a.Verb == stop
		return idle
	})
	for i := range s.Actions {
		if a := &s.Actions[i]; a.Verb == submit {
			a.Input = s.intake(a.Task).Input
		}
	}
	s.Replies = slices.DeleteFunc(s.Replies, func(r reply) bool { return s.intake(r.Task) == nil })
	for i := range s.Replies {
		s.Replies[i].fitShape()
	}
	slices.SortStableFunc(s.Replies, func(a, b reply) int { return cmp.Compare(a.Task, b.Task) })
	s.Deferrals = slices.DeleteFunc(s.Deferrals, func(d deferral) bool {
		return d.Task != bedrock.AnyTask && s.intake(d.Task) == nil
	})
	if stopped || !s.Steady {
		s.Healthy = 0
	}
}

func (r *reply) scripted() *bedrock.Reply {
	scripted := &bedrock.Reply{
		Task:       r.Task,
		Kind:       r.Kind,
		Times:      1,
		After:      &r.After,
		Text:       r.Text,
		StopReason: r.StopReason,
		RetryAfter: r.RetryAfter,
		Shape:      r.Shape,
	}
	if r.Output > 0 {
		scripted.Output = &r.Output
	}
	return scripted
}

// commands spells the schedule as the lines of a script, up to its expectation.
func (s *Schedule) commands(t *boundaries) (lines []string) {
	if s.Seed != 0 {
		lines = append(lines, fmt.Sprintf("seed %d", s.Seed))
	}
	for rest := s.Replies; len(rest) > 0; {
		r := rest[0]
		times := 1
		for times < len(rest) && rest[times].command() == r.command() {
			times++
		}
		lines = append(lines, r.command()+option(times > 1, "times", times)+" optional=true")
		rest = rest[times:]
	}
	if s.Steady {
		lines = append(lines, fmt.Sprintf("reply * ok after=%s times=any optional=true", span(t.inTime)))
	}
	for _, d := range s.Deferrals {
		lines = append(lines, "defer "+d.Task+" "+d.Stage)
	}

	var now time.Duration
	for rest := s.Actions; len(rest) > 0; {
		a := rest[0]
		if a.At > now {
			lines = append(lines, "advance "+span(a.At-now))
			now = a.At
		}
		// Submits that differ only in their task share a line.
		for rest = rest[1:]; len(rest) > 0 && a.Verb == submit; rest = rest[1:] {
			next := rest[0]
			next.Task = a.Task
			if next != a {
				break
			}
			a.Task += " " + rest[0].Task
		}
		lines = append(lines, a.command(t))
	}
	switch {
	case s.Healthy == 0:
		return lines
	case len(s.Actions) == 0:
	case t.quiet > 0:
		lines = append(lines, "advance "+span(t.quiet))
	default:
		lines = append(lines, "drain")
	}
	return append(lines, s.healthyTasks(t).command(t))
}

func (s *Schedule) healthyTasks(t *boundaries) *action {
	a := &action{Verb: submit, Task: healthyName, Input: t.input}
	if s.Healthy > 1 {
		a.Count = s.Healthy
	}
	return a
}

func (r *reply) command() string {
	line := "reply " + r.Task + " " + r.Kind + option(r.After > 0 && r.Kind != bedrock.KindSilence ||
		r.Kind == bedrock.KindOK, "after", span(r.After)) +
		option(r.RetryAfter > 0, "retryAfter", span(r.RetryAfter)) + option(r.Output > 0, "output", r.Output) +
		option(r.StopReason != "", "stopReason", r.StopReason)
	if r.Text != nil {
		line += " text=" + quote(*r.Text)
	}
	shape := &r.Shape
	if shape.FirstToken != nil {
		line += " firstToken=" + span(*shape.FirstToken)
	}
	return line + option(shape.NoText, "firstToken", "none") + option(shape.Pause > 0, "pause", span(shape.Pause)) +
		option(shape.End != "", "end", shape.End) + option(shape.Headers != "", "headers", shape.Headers)
}

// whole reports whether it is an answer, and not an error or a stream that fails.
func (r *reply) whole() bool { return r.Kind == bedrock.KindOK && r.Shape.End == "" }

// fitShape drops what a change of its kind or its end has left no room for.
func (r *reply) fitShape() {
	shape := &r.Shape
	if r.Kind != bedrock.KindOK {
		*shape = bedrock.Shape{}
	}
	shape.Pause = min(shape.Pause, r.After)
	if shape.FirstToken != nil {
		shape.FirstToken = new(min(*shape.FirstToken, r.After-shape.Pause))
	}
}

func (a *action) command(t *boundaries) string {
	if a.Verb != submit {
		return string(a.Verb)
	}
	return "submit " + a.Task + option(a.Count > 0, "count", a.Count) + option(a.Input != t.input, "input", a.Input) +
		option(a.Queued > 0, "queued", span(a.Queued)) + option(a.Check > 0, "check", span(a.Check))
}

func option(given bool, name string, value any) string {
	if !given {
		return ""
	}
	return fmt.Sprintf(" %s=%v", name, value)
}

func span(d time.Duration) string { return strings.Replace(d.String(), "µ", "u", 1) }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
