package script

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
)

func (s *session) timeline(a arguments) error {
	for _, id := range a.words {
		if err := s.checkTask(id); err != nil {
			return err
		}
	}
	if err := s.start(); err != nil {
		return err
	}
	// The rig's lock also guards the logs.
	var text string
	s.rig.Inspect(func(*rules.Judge) { text = s.result.Logs.Timeline(a.words...) })
	_, err := io.WriteString(s.ts.Stdout(), text)
	return err
}

// Timeline tells what was observed of the given tasks, or of all, one event a line.
func (l *Logs) Timeline(tasks ...string) string {
	var rows [][]string
	// Judging again gives each event as it stood at the time.
	judge := rules.New(l.Terms, nil)
	ended := false
	feed.Run(judge, pointers(l.Wire), pointers(l.Ledger), func(e *wire.Event) {
		ended = ended || e.Kind == wire.End
		if ended || len(tasks) > 0 && e.Task != "" && !slices.Contains(tasks, e.Task) {
			return
		}
		at := text.Round(e.At)
		if l.Terms.Tolerance > 0 {
			at = at.Round(time.Millisecond)
		}
		if line := tell(e, judge.Task(e.Task), l.Terms.Tolerance); line != "" {
			rows = append(rows, []string{at.String(), cmp.Or(e.Task, "-"), line})
		}
	})
	return text.Columns(rows, 2)
}

func pointers[T any](values []T) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range values {
			if !yield(&values[i]) {
				return
			}
		}
	}
}

// tell describes an event, or returns "" for one that adds nothing. t may be nil.
func tell(e *wire.Event, t *rules.Task, tolerance time.Duration) string {
	var a *rules.Attempt
	if t != nil && e.Number >= 1 && e.Number <= len(t.Attempts) {
		a = t.Attempts[e.Number-1]
	}
	switch e.Kind {
	case wire.Intake:
		return "intake"
	case wire.Deliver:
		if e.Number > 1 {
			return "delivered again"
		} else if t != nil && e.At > t.Intake+tolerance/10 {
			return "worker starts"
		}
	case wire.Sent:
		if a == nil {
			return "send with no known task"
		}
		return fmt.Sprintf("send %d (%s%s), reserves %d",
			e.Number, a.Layer, text.When(a.Route.Name != wire.MainRoute, ", "+a.Route.Name+" route"), a.Units)
	case wire.Token:
		return fmt.Sprintf("stream %d: first text", e.Number)
	case wire.Shown:
		return "text goes to the caller"
	case wire.Replied:
		return tellReply(e, a)
	case wire.HangUp:
		return fmt.Sprintf("client hangs up on send %d", e.Number)
	case wire.Answered:
		return tellAnswer(e.Answer, t)
	case wire.Foreign, wire.Unmodelled:
		return "call to " + e.Request.Operation
	case wire.Stop, wire.Resume, wire.Restart:
		return string(e.Kind)
	}
	return ""
}

func tellReply(e *wire.Event, a *rules.Attempt) string {
	r := e.Reply
	words := fmt.Sprintf("reply %d: %s", e.Number, cmp.Or(r.Error, r.StopReason))
	words += text.When(r.Cause != "", " ("+string(r.Cause)+")") +
		text.When(r.RetryAfter > 0, ", Retry-After "+r.RetryAfter.String())
	words += text.When(r.BadContent, ", fails the content rule")
	switch {
	case r.Unheard:
		return words + ", unheard"
	case a == nil:
		return words
	case a.Known:
		words += fmt.Sprintf(", uses %d", a.Units)
	default:
		words += ", usage UNKNOWN"
	}
	return words + text.When(a.Late, ", late")
}

func tellAnswer(answer *wire.Answer, t *rules.Task) string {
	if answer.Released {
		return "released" + text.When(t != nil && t.MissedFirstToken(), ", late for task.firstToken")
	}
	words := "answered"
	if disposition, reason := t.Disposition(); disposition != "" && t.Releases == 0 {
		words += ": " + disposition + text.When(reason != "", " ("+reason+")")
	} else {
		words += " with no result"
	}
	return words + text.When(answer.Degraded, ", degraded") + text.When(answer.RetryQuota,
		"; the SDK's own retry bucket refused a retry, locally")
}

// Unaccepted names the first tasks, up to most, that were answered without a result.
func (l *Logs) Unaccepted(most int) (tasks []string) {
	for _, e := range l.Wire {
		if e.Kind == wire.Answered && !e.Answer.Released && len(tasks) < most {
			tasks = append(tasks, e.Task)
		}
	}
	return tasks
}
