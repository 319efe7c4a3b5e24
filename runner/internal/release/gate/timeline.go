package gate

import (
	"cmp"
	"maps"
	"net/url"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/release/record"
)

func timeline(run string, t *rules.Task) record.Timeline {
	run, _ = url.QueryUnescape(run) // as explain names it
	line := record.Timeline{Run: run, Task: t.ID, Deadline: t.Cutoff - t.Intake}
	line.Disposition, line.Reason = t.Disposition()
	line.Disposition = cmp.Or(line.Disposition, "never answered")
	if t.Answer != nil {
		line.Answered = new(t.AnsweredAt - t.Intake)
	}
	for _, a := range t.Attempts[:min(len(t.Attempts), 12)] {
		attempt := record.Attempt{Layer: a.Layer, Sent: a.At - t.Intake, Outcome: "no reply; usage UNKNOWN"}
		if a.Reply != nil {
			attempt.Ended = new(a.RepliedAt - t.Intake)
			attempt.Outcome = cmp.Or(a.Reply.Error, a.Reply.StopReason)
		}
		if a.Late {
			attempt.Outcome += ", late"
		}
		line.Attempts = append(line.Attempts, attempt)
	}
	return line
}

// sampler keeps the events of the first few tasks that are answered with no result.
type sampler struct {
	open, kept map[string][]*wire.Event
}

func (s *sampler) observe(e *wire.Event) {
	if events, ok := s.kept[e.Task]; ok {
		s.kept[e.Task] = append(events, e)
		return
	}
	events, ok := s.open[e.Task]
	switch {
	case len(s.kept) == 4*keptTimelines || !ok && e.Kind != wire.Intake:
	case e.Kind != wire.Answered:
		s.open[e.Task] = append(events, e)
	default:
		delete(s.open, e.Task)
		if !e.Answer.Released {
			s.kept[e.Task] = append(events, e)
		}
	}
}

// timelines prefers tasks that ended in different ways.
func (s *sampler) timelines(run string, terms rules.Terms) []record.Timeline {
	var distinct, alike []record.Timeline
	for _, id := range slices.SortedFunc(maps.Keys(s.kept), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.kept[a][0].At, s.kept[b][0].At), cmp.Compare(a, b))
	}) {
		judge := rules.New(terms, nil)
		for _, e := range s.kept[id] {
			judge.Observe(e)
		}
		switch line := timeline(run, judge.Task(id)); {
		case line.Disposition == "accepted":
		case slices.ContainsFunc(distinct, func(t record.Timeline) bool {
			return t.Disposition == line.Disposition && t.Reason == line.Reason
		}):
			alike = append(alike, line)
		default:
			distinct = append(distinct, line)
		}
	}
	all := slices.Concat(distinct, alike)
	return all[:min(len(all), keptTimelines)]
}
