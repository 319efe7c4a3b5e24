package rig

import (
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/inert"
)

// Stages names the points on an attempt's way at which it can be deferred.
var Stages = []string{classUnwind: "failure", classReply: "reply", classSend: "send", classAttempt: "attempt"}

type deferral struct {
	task  string
	class int
}

// Defer makes a task, or any if it is [inert.AnyTask], wait at one of [Stages]
// from now on, each time until the clock is about to move. It reports false on
// the real clock, where no two things happen at one instant.
func (r *Rig) Defer(task, stage string) bool {
	c := r.virtual
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deferrals = append(c.deferrals, deferral{task, slices.Index(Stages, stage)})
	return true
}

// Deferred reports whether some task is waiting at a stage now.
func (r *Rig) Deferred(stage string) bool {
	c := r.virtual
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.held, func(h heldEvent) bool { return Stages[c.deferrals[h.rank].class] == stage })
}

// orderAnswer keeps the answers to one task's deliveries, if they come together, in the order of delivery.
func (r *Rig) orderAnswer(t *task, number int) {
	r.mu.Lock()
	several := t.deliveries > 1
	r.mu.Unlock()
	if several && r.virtual != nil {
		turn := make(chan struct{})
		r.virtual.schedule(0, classAnswer, t.order<<20+number, func() { close(turn) })
		<-turn
	}
}

// checkTimer ends a slow check after the subject's own timers of that instant, and not among them.
func (r *Rig) checkTimer(t *task) func(time.Duration) <-chan struct{} {
	return func(d time.Duration) <-chan struct{} {
		ended := make(chan struct{})
		r.clock.schedule(d, classCheck, t.order, func() { close(ended) })
		return ended
	}
}

// heldEvent is due, and kept back by the deferral whose index is rank.
type heldEvent struct {
	event
	rank int
}

// hold keeps an event back if a deferral applies to it. It needs c.mu.
func (c *virtualClock) hold(class int, e event) bool {
	rank := slices.IndexFunc(c.deferrals, func(d deferral) bool {
		return d.class == class && (d.task == e.task || d.task == inert.AnyTask)
	})
	if rank < 0 {
		return false
	}
	c.held = append(c.held, heldEvent{e, rank})
	slices.SortStableFunc(c.held, func(a, b heldEvent) int { return a.rank - b.rank })
	return true
}
