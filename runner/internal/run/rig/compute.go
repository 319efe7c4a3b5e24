package rig

import (
	"fmt"
	"math"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/text"
)

const (
	// freeShare of the deadline is what a task may compute for, on a clock that does not count it.
	freeShare = 0.05
	// warmUp is left out of the count after each start. A first call loads code, which a running service has done.
	warmUp = 250 * time.Millisecond
	// rareShare of the tasks may meet a long pause, such as a garbage collection, if the objective can spare them.
	rareShare = 0.001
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
	answered []string

	tasks int
	// total is all that was spent while a caller waited, and warm is that less the warm-up.
	total, warm time.Duration
	// computing is the processor time, whether or not anyone waited for it.
	computing time.Duration
	// long counts the tasks and steps that took too much, and longest is the worst.
	long    int
	longest time.Duration
	// leastSpare is the least time left before its cutoff by an answer that computing would put off.
	leastSpare time.Duration
}

// follow starts on a subject that is ready.
func (m *meter) follow(spent func() clock.Spent) {
	if m.spent == nil {
		m.leastSpare = math.MaxInt64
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
		m.answered = append(m.answered, e.Task)
		// Go code is given the cutoff as an instant. A program may start its timeout after it has computed.
		putOff := e.Answer.Released || r.options.Subject.IsProcess()
		if t := r.judge.Task(e.Task); t != nil && putOff && len(t.Attempts) > 0 {
			m.leastSpare = min(m.leastSpare, t.Cutoff-e.At)
		}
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
	for _, task := range m.answered {
		if since, waited := m.waiting[task]; waited {
			m.noteLong(m.share-since, r.freeCompute())
			delete(m.waiting, task)
		}
	}
	m.answered = m.answered[:0]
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

func (r *Rig) freeCompute() time.Duration {
	return time.Duration(freeShare * float64(r.options.Charter.Task.Deadline.Duration))
}

// Compute is the real time that a task took on average, and that the clock did not count.
func (r *Rig) Compute() time.Duration { return r.meter.perTask(r.meter.total) }

// excused is how many long pauses are let pass.
func (r *Rig) excused() int {
	share := rareShare
	if objective := r.options.Charter.Objective; objective != nil {
		share = min(share, (1-objective.OnTime)/10)
	}
	return int(share * float64(r.meter.tasks))
}

// Uncounted says why computing leaves a finished run unverified, if it does.
func (r *Rig) Uncounted() string {
	m := &r.meter
	each := m.perTask(m.warm)
	if m.long > r.excused() {
		each = max(each, m.longest)
	}
	if each <= r.freeCompute() {
		return ""
	}
	cause := fmt.Sprintf("a task computes, or waits outside the virtual clock, for about %v, "+
		"which is over %s of its deadline", text.Round(each), text.Percent(freeShare))
	otherwise := ""
	if r.options.Subject.IsProcess() {
		otherwise = ", or run with --speed 1"
	}
	switch {
	case each > r.options.Charter.Task.Overhead.Duration:
		return cause + ": allow for it in task.overhead" + otherwise
	case each > m.leastSpare:
		return fmt.Sprintf("%s, and an answer came only %v before its cutoff: have the app give up sooner%s",
			cause, text.Round(max(m.leastSpare, 0)), otherwise)
	}
	return ""
}

// TooBusy says why a finished run's subject could not keep up so many tasks a minute in real time, if it could not.
func (r *Rig) TooBusy(rate float64) string {
	needed := r.meter.perTask(r.meter.computing).Minutes() * rate
	cores := r.options.Charter.Cores()
	if needed <= cores/2 {
		return ""
	}
	return fmt.Sprintf("at %.0f tasks a minute the subject computes for %.2f of a core's time, "+
		"which is over half of subject.cores (%g): say how many it has", rate, needed, cores)
}
