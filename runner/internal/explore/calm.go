package explore

import (
	"cmp"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/inert"
	"github.com/cutoff/cutoff/runner/internal/rules"
)

// playCalm brings new tasks once all else is over, and notes whether they are owed acceptance.
func (r *run) playCalm() {
	switch {
	case len(r.schedule.Actions) == 0:
	case r.quiet > 0:
		r.rig.Advance(r.quiet)
	default:
		r.rig.Drain()
	}
	arrivals := r.schedule.calm(r.terrain).arrivals()
	r.rig.Inspect(func(j *rules.Judge) {
		if r.hasRoom(j.Tasks(), len(arrivals)) {
			r.owed = arrivals
		}
	})
	r.rig.Submit(arrivals...)
}

// hasRoom reports whether even a cautious subject, one that reserves twice what
// it must, has room for n more tasks.
func (r *run) hasRoom(earlier []*rules.Task, n int) bool {
	var used int64
	for _, t := range earlier {
		// The SDK's adaptive limiter may space sends out long after a throttle.
		if r.charter.Retry.SDK.Mode == "adaptive" && (n*r.Calls > 1 || r.quiet == 0) &&
			slices.ContainsFunc(t.Attempts, func(a *rules.Attempt) bool { return a.Reply != nil && a.Reply.Status == 429 }) {
			return false
		}
		if r.Window == 0 || r.rig.Now() <= t.Cutoff+r.Window+r.Tolerance {
			used += r.mostUsed(t)
		}
	}
	// One task with the allocation to itself is owed, as it is in the healthy fixture.
	return r.Units == nil || len(earlier) == 0 && n == 1 || *r.Units-used >= 2*int64(n*r.Calls)*(r.input+r.output)
}

// mostUsed is what a sound subject may have counted against a task. It need not
// hear a late reply. And it may have gone on where this one gave up for want of
// room, which must not fail the script once the fault is fixed.
func (r *run) mostUsed(t *rules.Task) (used int64) {
	reservation := r.input
	if first := r.schedule.submitOf(t.ID); first != nil {
		reservation = first.Input
	}
	costliest := slices.MaxFunc(r.Routes, func(a, b rules.Route) int { return cmp.Compare(a.MaxTokens*a.Burndown, b.MaxTokens*b.Burndown) })
	reservation += costliest.MaxTokens * costliest.Burndown
	for _, a := range t.Attempts {
		if used += a.Units; a.Late {
			used += max(reservation-a.Units, 0)
		}
	}
	if disposition, reason := t.Disposition(); disposition == "accepted" || reason != "" && reason != "allocation" {
		return used
	}

	replies := slices.DeleteFunc(slices.Clone(r.schedule.Replies), func(x reply) bool { return x.Task != t.ID })
	for n, calls := len(t.Attempts), 0; n < r.MaxAttempts*r.Calls && calls < r.Calls; n++ {
		next := reply{Kind: inert.KindOK}
		if n < len(replies) {
			next = replies[n]
		}
		inTime := next.After < min(r.patience, r.Reserve)
		if !inTime || next.Kind != "ThrottlingException" {
			used += reservation
		}
		if inTime && next.Kind == inert.KindOK {
			calls++
		}
	}
	return used
}
