package rig

import (
	"math"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/clock"
)

// meter measures the real time that a subject takes, during which a virtual clock stands still.
type meter struct {
	// spent is nil for a subject that is not measured.
	spent func() clock.Spent
	seen  clock.Spent
	// warmUp is what is left of that.
	warmUp time.Duration
	// crowded is set while many tasks share a step.
	crowded bool

	// share is what one caller would have borne who had waited from the start, each step being split
	// among all who wait. waiting has its value when each began to, and answered those who have just stopped.
	share    time.Duration
	waiting  map[string]time.Duration
	answered []answered

	tasks int
	// total is all that was spent while a caller waited, and warm is that less the warm-up.
	total, warm time.Duration
	// computing is the processor time, whether or not anyone waited for it.
	computing time.Duration
	// long counts the tasks and steps that took too much, and longest is the worst.
	long    int
	longest time.Duration
	// backlog is the processor time that the subject's cores would not have got through by the instant at.
	backlog, at time.Duration
	// overtaken is the longest backlog that was too much, and would have made an answer late.
	overtaken time.Duration
	// leastSpare is the least time left before its cutoff by an answer that computing would put off.
	leastSpare time.Duration
}

type answered struct {
	task string
	// spare is the time left before the cutoff, if computing would put the answer off.
	spare time.Duration
	sent  bool
}

const unbounded = time.Duration(math.MaxInt64)

// follow starts on a subject that is ready.
func (m *meter) follow(spent func() clock.Spent) {
	if m.spent == nil {
		m.leastSpare = unbounded
		m.waiting = map[string]time.Duration{}
	}
	m.spent = spent
	m.seen = spent()
	m.warmUp = warmUp
}

// meterEvent needs r.mu.
func (r *Rig) meterEvent(e *wire.Event) {
	m := &r.meter
	switch {
	case m.spent == nil:
	case e.Kind == wire.Deliver:
		m.tasks++
		if _, waits := m.waiting[e.Task]; !waits {
			m.waiting[e.Task] = m.share
		}
	case e.Kind == wire.Answered:
		a := answered{task: e.Task, spare: unbounded}
		// Go code is given the cutoff as an instant. A program may start its timeout after it has computed.
		putOff := e.Answer.Released || r.options.Subject.IsProcess()
		if t := r.judge.Task(e.Task); t != nil && putOff {
			a.spare = t.Cutoff - e.At
			a.sent = len(t.Attempts) > 0
		}
		m.answered = append(m.answered, a)
	}
}

func (r *Rig) measure() {
	m := &r.meter
	if m.spent == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := m.spent()
	computing := now.Computing - m.seen.Computing
	step := computing + now.Waiting - m.seen.Waiting
	m.seen = now
	if len(m.waiting) > 0 {
		forgiven := min(step, m.warmUp)
		m.warmUp -= forgiven
		computing -= min(forgiven, computing)
		m.charge(step, step-forgiven, r.freeCompute())
	}
	if !r.watching.Load() {
		m.computing += computing
	}
	perCore := time.Duration(float64(computing) / r.options.Charter.Cores())
	m.backlog = max(m.backlog-(r.Now()-m.at), 0) + perCore
	m.at = r.Now()
	for _, a := range m.answered {
		m.close(a, r.freeCompute())
	}
	m.answered = m.answered[:0]
}

func (m *meter) close(a answered, free time.Duration) {
	var own time.Duration
	if since, waited := m.waiting[a.task]; waited {
		own = m.share - since
		delete(m.waiting, a.task)
	}
	m.noteLong(own, free)
	// A task that is turned away at once does none of the computing that others do.
	if !a.sent && own <= free {
		return
	}
	m.leastSpare = min(m.leastSpare, a.spare)
	if m.backlog > max(free, a.spare) {
		m.overtaken = max(m.overtaken, m.backlog)
	}
}

func (m *meter) charge(step, warm, free time.Duration) {
	m.total += step
	m.warm += warm
	m.share += warm / time.Duration(len(m.waiting))
	// One step may hold up all who wait.
	if len(m.waiting) > 1 && !m.crowded {
		m.noteLong(warm, free)
	}
}

func (m *meter) noteLong(took, free time.Duration) {
	if took > free {
		m.long++
		m.longest = max(m.longest, took)
	}
}

func (m *meter) perTask(total time.Duration) time.Duration {
	return total / time.Duration(max(m.tasks, 1))
}
