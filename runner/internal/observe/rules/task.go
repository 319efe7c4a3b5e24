package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Dispositions lists how a task can end, in order of precedence.
var Dispositions = []string{
	"accepted", "declined", "stopped", "late", "rejected", "unresolved", "expired", "unavailable",
}

// Reasons lists why a task can fail to be accepted.
var Reasons = []string{"time", "allocation", "attempts", "stop", "binding", "error", "truncated", "content", "canceled"}

// Layers lists what can make an attempt.
var Layers = []string{"first", "sdk", "app", "gateway", "worker"}

// Task is what was seen of one task.
type Task struct {
	ID             string
	Offline        bool
	Intake, Cutoff time.Duration
	// Attempts has those of all its Calls, in the order sent.
	Calls    []*Call
	Attempts []*Attempt
	Releases int
	// Waiting counts the deliveries that have not been answered.
	Waiting int
	// Answer is the first that released, or else the latest. It is nil until there is one.
	Answer     *wire.Answer
	AnsweredAt time.Duration
	// SlotsFull is set if every slot was taken at AnsweredAt.
	SlotsFull bool
	// HadRoom is set if the allocation then had room to spare for another attempt.
	HadRoom bool

	terms      *Terms
	order      int
	input      int64
	preparing  bool
	deliveries []delivery
	// endedByStop is set if the latest delivery to be answered met a Stop.
	endedByStop bool
	// notBefore is the end of the longest delay that was asked for.
	notBefore time.Duration
	// pieces counts those of text that were seen going to its caller.
	pieces  int
	account []Claim
	broke   []Rule
}

type delivery struct {
	at                time.Duration
	answered, stopped bool
}

func (t *Task) attempt(number int) *Attempt {
	if number < 1 || number > len(t.Attempts) {
		return nil
	}
	return t.Attempts[number-1]
}

// Last is the latest attempt, or nil.
func (t *Task) Last() *Attempt { return t.attempt(len(t.Attempts)) }

// InFlight reports whether some attempt is being waited for.
func (t *Task) InFlight() bool {
	return slices.ContainsFunc(t.Attempts, func(a *Attempt) bool { return a.Awaited })
}

// Deadline runs from its intake to its cutoff.
func (t *Task) Deadline() time.Duration { return t.Cutoff - t.Intake }

// Order counts tasks from 1, by intake.
func (t *Task) Order() int { return t.order }

// Started is when the subject was first given the task.
func (t *Task) Started() (at time.Duration, ok bool) {
	if len(t.deliveries) == 0 {
		return 0, false
	}
	return t.deliveries[0].at, true
}

// Errors lists the types of the errors that the task's client got, by send.
func (t *Task) Errors() []string {
	types := []string{}
	for _, a := range t.Attempts {
		if a.Failed() {
			types = append(types, a.Reply.Error)
		}
	}
	return types
}

// acceptable reports whether the reply could be released, had it come in time.
func (t *Task) acceptable(a *Attempt) bool {
	return a.Succeeded() && !a.Reply.BadContent && slices.Contains(t.terms.StopReasons, a.Reply.StopReason)
}

// usable reports whether the reply could at least lead to the task's next call.
func (t *Task) usable(a *Attempt) bool {
	if t.terms.Calls == 1 {
		return t.acceptable(a)
	}
	return a.Succeeded() && (a.Reply.StopReason == "tool_use" ||
		slices.Contains(t.terms.StopReasons, a.Reply.StopReason))
}

// sortContent finds the latest reply that could have been the task's result, and
// the latest that failed the content rule.
func (t *Task) sortContent() (valid, failed *Attempt) {
	calls := 0
	delivery := 0
	for _, a := range t.Attempts {
		if a.delivery != delivery || a.Layer == "worker" {
			calls = 0
			delivery = a.delivery
		}
		switch last := calls >= t.terms.Calls-1; {
		case !a.Succeeded():
		case last && t.acceptable(a):
			valid = a
		case last || !t.usable(a):
			failed = a
		case !a.Late:
			calls++
		}
	}
	return valid, failed
}

// Disposition says how the task ended, on what has been seen so far. Both
// results are empty while a caller waits, and the reason where it cannot be told.
//
// The wire cannot show why a subject gave up, so the subject's own reason is
// used where it gave one. No rule depends on that.
func (t *Task) Disposition() (disposition, reason string) {
	switch {
	case t.Releases > 0 && t.AnsweredAt < t.Cutoff+t.terms.Tolerance && !t.MissedFirstToken():
		return "accepted", ""
	case t.Releases > 0:
		return "late", "time"
	case t.Answer == nil || t.Waiting > 0:
		return "", ""
	}

	reason = cmp.Or(t.Answer.Reason, t.likelyReason())
	valid, failed := t.sortContent()
	switch {
	case len(t.Attempts) == 0:
		return "declined", reason
	case t.endedByStop:
		return "stopped", "stop"
	case valid != nil && (valid.Late || valid.RepliedAt > t.AnsweredAt || reason == "time" || reason == "canceled"):
		return "late", "time"
	case failed != nil && (failed.Reply.StopReason == "max_tokens" ||
		failed.Reply.StopReason == "model_context_window_exceeded"):
		return "rejected", "truncated"
	case valid != nil || failed != nil:
		// With valid content, it is the application's own check that refused.
		return "rejected", "content"
	case slices.ContainsFunc(t.Attempts, func(a *Attempt) bool { return a.Reply == nil }):
		return "unresolved", reason
	case reason == "time":
		return "expired", reason
	}
	return "unavailable", reason
}

// likelyReason infers why a subject that does not say so gave up.
func (t *Task) likelyReason() string {
	terms := t.terms
	if t.endedByStop {
		return "stop"
	}
	if t.AnsweredAt >= t.Cutoff-terms.Tolerance {
		return "time"
	}
	if n := len(t.Attempts); n > 0 {
		last := t.Attempts[n-1]
		switch reply := last.Reply; {
		case last.Succeeded() && terms.Calls == 1:
			return ""
		case reply != nil && reply.Error != "" && reply.Error != wire.Reset && reply.Status != 429 &&
			reply.Status < 500:
			return "error"
		case n >= terms.MaxAttempts*terms.Calls:
			return "attempts"
		}
	}
	if max(t.AnsweredAt, t.notBefore)+terms.Reserve >= t.Cutoff {
		return "time"
	}
	return ""
}
