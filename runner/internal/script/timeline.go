package script

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/wire"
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
	byWorker := map[wire.Ref]bool{}
	for _, e := range l.Ledger {
		if e.Kind == ledger.Dispatch && e.Layer == ledger.LayerWorker {
			byWorker[wire.Ref{Task: e.Task, Number: e.Attempt}] = true
		}
	}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	// Judging again gives each event as it stood at the time.
	judge := rules.New(l.Terms, nil)
	for i := range l.Wire {
		e := &l.Wire[i]
		if e.Kind == wire.Sent {
			judge.Claim(e.Task, e.Number, rules.Claim{Worker: byWorker[wire.Ref{Task: e.Task, Number: e.Number}]})
		}
		judge.Observe(e)
		if len(tasks) > 0 && e.Task != "" && !slices.Contains(tasks, e.Task) {
			continue
		}
		at := rules.Round(e.At)
		if l.Terms.Tolerance > 0 {
			at = at.Round(time.Millisecond)
		}
		if line := tell(e, judge.Task(e.Task), l.Terms.Tolerance); line != "" {
			_, _ = fmt.Fprintf(table, "%v\t%s\t%s\n", at, cmp.Or(e.Task, "-"), line)
		}
		if e.Kind == wire.End {
			break
		}
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return text.String()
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
		return fmt.Sprintf("send %d (%s%s), reserves %d", e.Number, a.Layer, when(e.Request.Fallback, ", fallback route"), a.Units)
	case wire.Replied:
		return tellReply(e, a)
	case wire.HangUp:
		return fmt.Sprintf("client hangs up on send %d", e.Number)
	case wire.Answered:
		return tellAnswer(e.Answer, t)
	case wire.Foreign:
		return "call to " + e.Request.Operation
	case wire.Stop, wire.Resume, wire.Restart:
		return string(e.Kind)
	}
	return ""
}

func tellReply(e *wire.Event, a *rules.Attempt) string {
	r := e.Reply
	text := fmt.Sprintf("reply %d: %s", e.Number, cmp.Or(r.Error, r.StopReason))
	text += when(r.Cause != "", " ("+string(r.Cause)+")") + when(r.RetryAfter > 0, ", Retry-After "+r.RetryAfter.String())
	text += when(r.BadContent, ", fails the content rule")
	switch {
	case r.Unheard:
		return text + ", unheard"
	case a == nil:
		return text
	case a.Known:
		text += fmt.Sprintf(", uses %d", a.Units)
	default:
		text += ", usage UNKNOWN"
	}
	return text + when(a.Late, ", late")
}

func tellAnswer(answer *wire.Answer, t *rules.Task) string {
	if answer.Released {
		return "released"
	}
	text := "answered"
	if disposition, reason := t.Disposition(); disposition != "" && t.Releases == 0 {
		text += ": " + disposition + when(reason != "", " ("+reason+")")
	} else {
		text += " with no result"
	}
	return text + when(answer.Degraded, ", degraded") + when(answer.RetryQuota, "; the SDK's own retry bucket refused a retry, locally")
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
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
