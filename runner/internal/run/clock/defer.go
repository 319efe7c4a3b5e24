package clock

import "slices"

type deferral struct {
	task  string
	stage Stage
}

// heldEvent is due, and kept back by the deferral whose index is rank.
type heldEvent struct {
	event
	rank int
}

func (c *virtualTimeline) Defer(task string, stage Stage) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deferrals = append(c.deferrals, deferral{task, stage})
	return true
}

func (c *virtualTimeline) Deferred(stage Stage) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.held, func(h heldEvent) bool { return c.deferrals[h.rank].stage == stage })
}

// hold keeps an event back if a deferral applies to it. It needs c.mu.
func (c *virtualTimeline) hold(stage Stage, e event) bool {
	rank := slices.IndexFunc(c.deferrals, func(d deferral) bool {
		return d.stage == stage && (d.task == e.task || d.task == "*")
	})
	if rank < 0 {
		return false
	}
	c.held = append(c.held, heldEvent{e, rank})
	slices.SortStableFunc(c.held, func(a, b heldEvent) int { return a.rank - b.rank })
	return true
}
