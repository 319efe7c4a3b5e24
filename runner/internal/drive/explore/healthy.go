package explore

import (
	"net/http"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
)

// playHealthy brings new tasks once all else is over, and notes whether they must be accepted.
func (r *run) playHealthy() {
	switch {
	case len(r.schedule.Actions) == 0:
	case r.quiet > 0:
		r.rig.Advance(r.quiet)
	default:
		r.rig.Drain()
	}
	arrivals := r.schedule.healthyTasks(r.boundaries).arrivals()
	r.rig.Inspect(func(j *rules.Judge) {
		if !r.mayBePaced(j.Tasks(), len(arrivals)) && r.hasRoom(j.Tasks(), len(arrivals)) {
			r.mustAccept = arrivals
		}
	})
	r.rig.Submit(arrivals...)
}

// mayBePaced reports whether the SDK's adaptive limiter could still space n tasks out, which it
// does long after a throttle.
func (r *run) mayBePaced(earlier []*rules.Task, n int) bool {
	oneCallAfterQuiet := n*r.Calls == 1 && r.quiet > 0
	if r.charter.Retry.SDK.Mode != "adaptive" || oneCallAfterQuiet {
		return false
	}
	throttled := func(a *rules.Attempt) bool {
		// One within a stream has the status 200.
		return a.Failed() && (a.Reply.Status == http.StatusTooManyRequests || a.Reply.Error == "ThrottlingException")
	}
	return slices.ContainsFunc(earlier, func(t *rules.Task) bool { return slices.ContainsFunc(t.Attempts, throttled) })
}

// hasRoom reports whether even a cautious subject, one that reserves twice what
// it must, has room for n more tasks.
func (r *run) hasRoom(earlier []*rules.Task, n int) bool {
	// One task with the allocation to itself must be accepted, as in the healthy fixture.
	alone := len(earlier) == 0 && n == 1
	if r.Units == nil || alone {
		return true
	}
	free := *r.Units
	for _, t := range earlier {
		if r.Window == 0 || r.rig.Now() <= t.Cutoff+r.Window+r.Tolerance {
			free -= r.mostUsed(t)
		}
	}
	return free >= 2*int64(n*r.Calls)*(r.input+r.output)
}

// mostUsed is what a sound subject may have counted against a task.
func (r *run) mostUsed(t *rules.Task) (used int64) {
	input := r.input
	if first := r.schedule.submitOf(t.ID); first != nil {
		input = first.Input
	}
	reservation := input + r.CostliestAnswer()
	for _, a := range t.Attempts {
		if a.Late {
			// It need not hear a late reply.
			used += max(a.Units, reservation)
		} else {
			used += a.Units
		}
	}
	disposition, reason := t.Disposition()
	if disposition != "accepted" && (reason == "" || reason == "allocation") {
		used += reservation * r.paidAttemptsLeft(t)
	}
	return used
}

// paidAttemptsLeft counts those that a sound subject may have gone on to, where this
// one gave up for want of room. They must not fail the script once that fault is fixed.
func (r *run) paidAttemptsLeft(t *rules.Task) (paid int64) {
	replies := slices.DeleteFunc(slices.Clone(r.schedule.Replies), func(x reply) bool { return x.Task != t.ID })
	answered := 0
	for n := len(t.Attempts); n < r.MaxAttempts*r.Calls && answered < r.Calls; n++ {
		next := reply{Kind: bedrock.KindOK}
		if n < len(replies) {
			next = replies[n]
		}
		inTime := next.After < min(r.patience, r.Reserve)
		if !inTime || next.Kind != "ThrottlingException" {
			paid++
		}
		if inTime && next.whole() {
			answered++
		}
	}
	return paid
}
