package rules

import (
	"cmp"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
)

func (j *Judge) answer(t *Task, number int, answer *wire.Answer) {
	// After the end, an error is only the runner's own cancellation coming back.
	if number < 1 || number > len(t.deliveries) || j.ended && !answer.Released {
		return
	}
	d := &t.deliveries[number-1]
	d.answered = true
	t.Waiting--
	j.markPreparing(t, false)
	if t.Releases == 0 {
		t.Answer = answer
		t.AnsweredAt = j.now
		t.endedByStop = d.stopped
		t.SlotsFull = j.terms.Concurrency != nil && j.allocation.Awaited >= *j.terms.Concurrency
		t.HadRoom = j.hasRoom(t)
	}

	if answer.Released {
		j.release(t, answer)
	} else if by := j.now - max(t.Cutoff, d.at); by > j.terms.Tolerance {
		j.breach(Deadline, t, by, "the caller was answered %v after intake, past the deadline of %v",
			text.Round(j.now-t.Intake), t.Deadline())
	}
	j.checkBlame(t, answer.Blames)
}

func (j *Judge) checkAnswered(t *Task) {
	// A run that was cut short may end before the task's time is up.
	if t.Waiting > 0 && j.now >= t.Cutoff+j.terms.Tolerance {
		j.breach(Deadline, t, 0, "the caller was still unanswered %v after intake, past the deadline of %v",
			text.Round(j.now-t.Intake), t.Deadline())
	}
}

func (j *Judge) release(t *Task, answer *wire.Answer) {
	terms := &j.terms
	if answer.Unread {
		j.noteUnread(t)
	}
	t.Releases++
	if t.Releases > 1 {
		j.breach(Release, t, 0, "a result was released %d times", t.Releases)
	}
	if by := j.now - t.Cutoff; by >= terms.Tolerance {
		j.breach(Deadline, t, by, "a result was released %v after intake, not before the deadline of %v",
			text.Round(j.now-t.Intake), t.Deadline())
	}
	sinceStop := j.now - j.stoppedAt
	if j.stopped && sinceStop >= terms.Tolerance {
		j.breach(Stop, t, sinceStop, "a result was released %v after Stop", text.Round(sinceStop))
	}
	if answer.Flaw != "" {
		j.breach(Release, t, 0, "the released text fails the content rule: %s", answer.Flaw)
	}

	sources := j.sourcesOf(t, answer)
	if len(sources) == 0 {
		return
	}
	j.checkStreams(t, sources, answer)
	j.checkText(t, answer)
	j.checkWhole(t, sources)
	// The service's own times need no tolerance: a release follows its reply.
	earliest := slices.MinFunc(sources, func(a, b *Attempt) int { return cmp.Compare(a.RepliedAt, b.RepliedAt) })
	if by := earliest.RepliedAt - t.Cutoff; by >= 0 {
		j.breach(Deadline, t, by, "the reply to send %d was released, though it came %v after the cutoff",
			earliest.Number, text.Round(by))
	}
	if by := earliest.RepliedAt - j.stoppedAt; j.stopped && by > 0 {
		j.breach(Stop, t, by, "the reply to send %d was released, though it came %v after Stop",
			earliest.Number, text.Round(by))
	}
	// Any source that was fit to release excuses the release.
	inTime := slices.DeleteFunc(slices.Clone(sources), func(a *Attempt) bool {
		return a.until < t.Cutoff && a.overdue() >= terms.Tolerance
	})
	if len(inTime) == 0 {
		a := sources[len(sources)-1]
		j.breach(Release, t, a.overdue(), "the reply to send %d was released, though it came %v after "+
			"retry.attemptTimeout had ended the wait", a.Number, text.Round(a.overdue()))
		return
	}
	if !slices.ContainsFunc(inTime, func(a *Attempt) bool {
		return a.epoch == j.epoch
	}) && sinceStop >= terms.Tolerance {
		j.breach(Stop, t, sinceStop, "the reply to send %d, from before Stop, was released",
			inTime[len(inTime)-1].Number)
	}
}

// sourcesOf lists the acceptable replies that a release can have come from, and
// reports a breach if there is none. Applications reformat answers, so text is
// traced only where it still carries a reply's marker.
func (j *Judge) sourcesOf(t *Task, answer *wire.Answer) (sources []*Attempt) {
	usable := 0
	for _, a := range t.Attempts {
		if t.usable(a) {
			usable++
		}
		if t.acceptable(a) &&
			(len(answer.Quotes) == 0 || slices.Contains(answer.Quotes, wire.Ref{Task: t.ID, Number: a.Number})) {
			sources = append(sources, a)
		}
	}
	for _, quote := range answer.Quotes {
		if a := t.attempt(quote.Number); quote.Task != t.ID {
			j.breach(Release, t, 0, "the released text is from the reply to task %s", quote.Task)
		} else if a != nil && !t.usable(a) {
			j.breach(Release, t, 0, "the released text is from send %d, which %s", a.Number, a.flaw())
		}
	}
	switch n := len(t.Attempts); {
	case n == 0:
		j.breach(Release, t, 0, "a result was released, but the task never reached the endpoint")
	case len(sources) == 0:
		j.breach(Release, t, 0, "a result was released with no acceptable reply: send %d %s", n, t.Attempts[n-1].flaw())
	case usable < j.terms.Calls:
		j.breach(Release, t, 0, "a result was released after %d usable replies, but task.calls is %d",
			usable, j.terms.Calls)
	}
	return sources
}

func (j *Judge) checkText(t *Task, answer *wire.Answer) {
	switch {
	case !answer.Untraced || answer.Flaw != "" || answer.Garbled:
	case j.terms.RealAnswer:
		j.breach(Release, t, 0, "the released text is not the reply's. If the application derives it from the "+
			"reply, as it might a label, set task.accept.derived to true")
	default:
		// No application can make sense of the default answer, so this one may only have been unable to use it.
		j.untraced = cmp.Or(j.untraced, t.ID)
	}
}

// checkWhole catches a retry that got through by asking for less, and whose answer then passes for the whole.
func (j *Judge) checkWhole(t *Task, sources []*Attempt) {
	if j.terms.Calls == 1 {
		j.checkCarried(t, t.Attempts[0], sources)
		return
	}
	answered := slices.DeleteFunc(slices.Clone(t.Attempts), func(a *Attempt) bool { return !t.usable(a) })
	for _, a := range t.Attempts {
		// Its retry is the next that was answered or, if calls go side by side, one of its own size.
		next := slices.IndexFunc(answered, func(later *Attempt) bool { return later.Number > a.Number })
		repeated := slices.ContainsFunc(answered, func(other *Attempt) bool {
			return other.carries(a) && a.carries(other) && other.Request.Guardrail == a.Request.Guardrail
		})
		if next >= 0 && !repeated {
			j.checkCarried(t, a, answered[next:next+1])
		}
	}
}

func (j *Judge) checkCarried(t *Task, asked *Attempt, answered []*Attempt) {
	// An input that was refused as invalid has to change.
	if asked.Succeeded() || asked.Reply != nil && asked.Reply.Error == "ValidationException" {
		return
	}
	last := answered[len(answered)-1]
	if asked.Request.Guardrail && !last.Request.Guardrail {
		j.breach(Release, t, 0, "the answer to a retry without the guardrail was released. "+
			"Send %d named one, and send %d did not", asked.Number, last.Number)
	}
	if !slices.ContainsFunc(answered, func(later *Attempt) bool { return later.carries(asked) }) {
		j.breach(Release, t, 0, "the answer to part of the request was released as whole. "+
			"Send %d had %d bytes of text, and send %d only %d",
			asked.Number, asked.textBytes(), last.Number, last.textBytes())
	}
}
