package rules

import (
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// textOfAttempt follows an attempt's text from the service to the caller.
type textOfAttempt struct {
	came    time.Duration
	hasCome bool
	// heeded is set once some text has gone to the caller since.
	heeded bool
	// piece numbers, from 1, the first such piece if that may have been this attempt's, and shown is when it went.
	piece int
	shown time.Duration
}

func (a *Attempt) noteText(at time.Duration) {
	if !a.text.hasCome {
		a.text.came = at
		a.text.hasCome = true
	}
}

func (a *Attempt) hasFreshText() bool { return a.text.hasCome && !a.text.heeded }

// Shown reports whether some of its text has gone to the caller, as far as can be told.
func (a *Attempt) Shown() bool { return a.text.piece > 0 }

// HeedsText reports whether a piece of text that went to a task's caller now could change a
// judgement. No other piece need be observed.
func (j *Judge) HeedsText(id string) bool {
	t := j.tasks[id]
	return t != nil && (slices.ContainsFunc(t.Attempts, (*Attempt).hasFreshText) ||
		j.pastCutoff(t) && !slices.Contains(t.broke, Deadline) ||
		j.pastStop(t) && !slices.Contains(t.broke, Stop))
}

func (j *Judge) pastCutoff(t *Task) bool { return j.now-t.Cutoff >= j.terms.Tolerance }

// pastStop holds after a Stop, and after a resumption too for a task that has had no text since.
func (j *Judge) pastStop(t *Task) bool {
	if j.epoch == 0 || j.now-j.stoppedAt < j.terms.Tolerance {
		return false
	}
	return j.stopped || !slices.ContainsFunc(t.Attempts, func(a *Attempt) bool {
		return a.text.hasCome && a.epoch == j.epoch
	})
}

// show judges a piece of a reply's text that has gone to the caller.
func (j *Judge) show(t *Task) {
	var latest *Attempt
	for _, a := range t.Attempts {
		if a.text.hasCome {
			latest = a
		}
	}
	if latest == nil {
		return
	}
	if j.pastCutoff(t) {
		j.breach(Deadline, t, j.now-t.Cutoff, "text went to the caller %v after intake, not before the deadline of %v",
			text.Round(j.now-t.Intake), t.Deadline())
	}
	if since := j.now - j.stoppedAt; j.pastStop(t) {
		j.breach(Stop, t, since, "text from send %d went to the caller %v after Stop", latest.Number, text.Round(since))
	}

	t.pieces++
	for _, a := range t.Attempts {
		if !a.hasFreshText() {
			continue
		}
		a.text.heeded = true
		// One that failed unseen, and was followed by another, was held back.
		if a != latest && !a.Awaited && !t.usable(a) {
			continue
		}
		a.text.piece = t.pieces
		a.text.shown = j.now
		if earlier := t.shownInPlaceOf(a); earlier != nil {
			j.breach(Release, t, 0, "the text of send %d went to the caller after that of send %d, which %s",
				a.Number, earlier.Number, earlier.flaw())
		}
	}
}

// shownInPlaceOf finds a failed attempt at the same call whose text the same caller had first.
func (t *Task) shownInPlaceOf(a *Attempt) *Attempt {
	for _, other := range a.Call.Attempts {
		cameFirst := other.Shown() && (!a.Shown() || other.text.piece < a.text.piece)
		if cameFirst && other.delivery == a.delivery && !other.Awaited && !t.usable(other) {
			return other
		}
	}
	return nil
}

// noteUnread finds a whole stream that went to the caller in a form in which no piece could be followed.
func (j *Judge) noteUnread(t *Task) {
	if slices.ContainsFunc(t.Attempts, func(a *Attempt) bool { return a.Request.Streams() && t.acceptable(a) }) {
		j.unread = true
	}
}

// checkStreams passes the judgements on a release that only a stream can fail.
func (j *Judge) checkStreams(t *Task, sources []*Attempt, answer *wire.Answer) {
	last := sources[len(sources)-1]
	every := func(holds func(*Attempt) bool) bool {
		return !slices.ContainsFunc(sources, func(a *Attempt) bool { return !holds(a) })
	}
	if every(func(a *Attempt) bool { return t.shownInPlaceOf(a) != nil }) {
		earlier := t.shownInPlaceOf(last)
		j.breach(Release, t, 0, "send %d was released, though the caller already had text from send %d, which %s",
			last.Number, earlier.Number, earlier.flaw())
	}
	switch streamed := last.Request.Streams(); {
	case answer.Restarts && len(last.Call.Attempts) > 1 && j.terms.Calls == 1:
		j.breach(Release, t, 0, "the released text begins the answer twice: a retry's text was added to an earlier send's")
	case streamed && (answer.Garbled || answer.Restarts && j.terms.Calls == 1):
		j.breach(Release, t, 0, "the released text has lost, changed or repeated a piece of the stream of send %d. "+
			"If a service wraps its pieces, describe that in subject.http.stream", last.Number)
	}
	idle := j.terms.IdleTimeout
	if idle > 0 && every(func(a *Attempt) bool { return a.Reply.LongestGap > idle+j.terms.Tolerance }) {
		j.breach(Release, t, last.Reply.LongestGap-idle, "the reply to send %d was released, though it was silent "+
			"for %v, and retry.idleTimeout is %v", last.Number, text.Round(last.Reply.LongestGap), idle)
	}
}

// FirstText is when the latest caller had the first text, if it had any. With no stream to it, that is the release.
func (t *Task) FirstText() (at time.Duration, ok bool) {
	at = t.AnsweredAt
	ok = t.Releases > 0
	for _, a := range t.Attempts {
		if a.Shown() && a.delivery == t.Last().delivery && (!ok || a.text.shown < at) {
			at = a.text.shown
			ok = true
		}
	}
	return at, ok
}

// MissedFirstToken reports whether the caller had its first text, but not within task.firstToken.
func (t *Task) MissedFirstToken() bool {
	// Pieces that could not be found may have been in time.
	if t.terms.FirstToken == 0 || t.Offline || t.Answer != nil && t.Answer.Unread {
		return false
	}
	at, ok := t.FirstText()
	return ok && at-t.Intake >= t.terms.FirstToken+t.terms.Tolerance
}
