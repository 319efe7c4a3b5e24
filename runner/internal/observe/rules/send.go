package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
)

func (j *Judge) send(t *Task, e *wire.Event) {
	j.sends++
	switch {
	case t == nil && e.Task != "" && j.retire != nil:
		j.breach(Deadline, &j.stray, 0, "task %s was sent after its cutoff and linger had passed", e.Task)
		return
	case t == nil:
		j.unattributed++
		j.checkBinding(&j.stray, j.sends, e.Request)
		return
	}

	terms := &j.terms
	a := &Attempt{
		Number: len(t.Attempts) + 1, At: j.now, Route: terms.Route(e.Request.Route), Request: e.Request,
		until: t.Cutoff, epoch: j.epoch, delivery: t.sender(), connected: true,
	}
	if terms.AttemptTimeout > 0 {
		a.until = min(a.until, j.now+terms.AttemptTimeout)
	}
	if a.Request.Unsized != "" {
		j.unsized = cmp.Or(j.unsized, a.Request)
	}
	a.Layer = t.layerOf(a)
	t.Attempts = append(t.Attempts, a)
	t.place(a)
	j.open++
	j.markPreparing(t, false)

	j.checkBinding(t, a.Number, a.Request)
	j.checkBudget(t, a)
	j.checkStart(t, a)
	if by := t.notBefore - j.now; by > terms.Tolerance {
		j.breach(RetryAfter, t, by, "send %d came %v before the end of the delay that was asked for",
			a.Number, text.Round(by))
	}
	if by := j.now - j.stoppedAt; j.stopped && (by >= terms.Tolerance || t.promptedAfter(j.stoppedAt)) {
		j.breach(Stop, t, by, "send %d came %v after Stop, from the %s layer", a.Number, text.Round(by), a.Layer)
	}
	j.reserve(t, a)
}

func (j *Judge) checkStart(t *Task, a *Attempt) {
	reserve := j.terms.Reserve
	by := j.now + reserve - t.Cutoff
	elapsed := j.now - t.Intake
	switch {
	case by < j.terms.Tolerance:
	case reserve == 0:
		j.breach(Deadline, t, by, "send %d came %v after intake, not before the deadline of %v",
			a.Number, text.Round(elapsed), t.Deadline())
	default:
		j.breach(Deadline, t, by,
			"send %d was too late to start: %v elapsed + %v of allowance, validation and margin = %v, not before %v",
			a.Number, text.Round(elapsed), reserve, text.Round(elapsed+reserve), t.Deadline())
	}
}

// promptedAfter reports whether the latest send must have been decided on after at,
// since the task, or the failure that it retries, came only then.
func (t *Task) promptedAfter(at time.Duration) bool {
	if n := len(t.Attempts); n > 1 && t.terms.Calls == 1 {
		return t.Attempts[n-2].RepliedAt > at
	}
	return t.Intake > at
}

// sender guesses which delivery a send is for. A subject that accounts for its
// sends as it goes is an envelope, in which deliveries take turns.
func (t *Task) sender() int {
	if i := slices.IndexFunc(t.deliveries, func(d delivery) bool { return !d.answered }); i >= 0 && t.account != nil {
		return i + 1
	}
	return len(t.deliveries)
}

// layerOf tells the layers apart by the SDK's own headers.
func (t *Task) layerOf(a *Attempt) string {
	if len(t.Attempts) == 0 {
		return "first"
	}
	for _, earlier := range slices.Backward(t.Attempts) {
		switch {
		case earlier.Request.Invocation != a.Request.Invocation:
		case earlier.Request.SDKAttempt == a.Request.SDKAttempt:
			return "gateway"
		default:
			return "sdk"
		}
	}
	previous := t.Last()
	follows := t.usable(previous) && !previous.Late
	differs := previous.Request.Body != a.Request.Body || previous.Request.MaxTokens != a.Request.MaxTokens
	switch {
	case previous.delivery != a.delivery:
		return "worker"
	case t.terms.Calls > 1 && (follows || previous.Awaited && differs):
		return "first"
	case a.Number <= len(t.account) && t.account[a.Number-1].Worker:
		// A worker inside the subject looks like any new call on the wire.
		return "worker"
	}
	return "app"
}

func (j *Judge) checkBudget(t *Task, a *Attempt) {
	budget := j.terms.MaxAttempts
	if total := budget * j.terms.Calls; a.Number > total {
		j.breach(AttemptBudget, t, 0, "send %d is over the %d that the charter allows", a.Number, total)
		return
	}
	if sends := len(a.Call.Attempts); sends > budget {
		j.breach(AttemptBudget, t, 0, "send %d is the same call's send %d, over the %d that the charter allows",
			a.Number, sends, budget)
	}
}

func (j *Judge) checkBinding(t *Task, number int, r *wire.Request) {
	route := j.terms.Route(r.Route)
	var wrong []string
	differs := func(field string, seen, want any) {
		wrong = append(wrong, fmt.Sprintf("%s %v, where the charter has %v", field, seen, want))
	}
	if r.Model != route.Model {
		differs("model", r.Model, route.Model)
	}
	if r.Region == "" {
		differs("Region", "unknown (it has no SigV4 signature)", route.Region)
	} else if r.Region != route.Region {
		differs("Region", r.Region, route.Region)
	}
	if r.NoCeiling {
		differs("maxTokens", fmt.Sprintf("left out (assumed to hold %d)", r.MaxTokens), route.MaxTokens)
	} else if r.MaxTokens > route.MaxTokens {
		differs("maxTokens", r.MaxTokens, fmt.Sprintf("at most %d", route.MaxTokens))
	}
	if r.Tier != route.Tier {
		differs("tier", r.Tier, route.Tier)
	}
	if r.Caching != route.Caching {
		differs("caching", r.Caching, route.Caching)
	}
	if len(wrong) > 0 {
		j.breach(Binding, t, 0, "send %d has %s", number, strings.Join(wrong, "; "))
	}
}

func (j *Judge) reply(t *Task, a *Attempt, reply *wire.Reply) {
	if reply.Unheard {
		a.Missed = true
		return
	}
	j.disconnect(a)
	a.Reply = reply
	a.RepliedAt = j.now
	a.Late = !a.Awaited
	if reply.FirstToken > 0 {
		a.noteText(a.At + reply.FirstToken)
	} else if a.Succeeded() {
		a.noteText(j.now)
	}
	if reply.RetryAfter > 0 && !a.Late {
		t.notBefore = max(t.notBefore, j.now+reply.RetryAfter)
	}
	j.settle(a)
}

func (j *Judge) disconnect(a *Attempt) {
	if a.connected {
		a.connected = false
		j.open--
	}
}
