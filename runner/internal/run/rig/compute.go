package rig

import (
	"fmt"
	"math"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
)

const (
	// freeShare of the deadline is what a task may compute for, on a clock that does not count it.
	freeShare = 0.05
	// warmUp is left out of a run's count. A first call loads code, which a running service has done.
	warmUp = 250 * time.Millisecond
	// One long step in this many tasks is let pass, as a garbage collection might be.
	tasksPerPause = 1000
)

// meter measures the real time that a subject takes while a caller waits, during which a virtual clock stands still.
type meter struct {
	// busy is nil for a subject that is not measured.
	busy func() time.Duration
	seen time.Duration
	// awaited is set if a caller has waited since the last step, and crowded while many tasks share a step.
	awaited, crowded bool

	tasks int
	total time.Duration
	// longSteps counts those that were too long for one task, and longest is the worst.
	longSteps int
	longest   time.Duration
	// leastSpare is the least time that any release left before its cutoff.
	leastSpare time.Duration
}

// follow starts on a subject that is ready.
func (m *meter) follow(busy func() time.Duration) {
	if m.busy == nil {
		m.leastSpare = math.MaxInt64
	}
	m.busy = busy
	m.seen = busy()
}

func (m *meter) observe(e *wire.Event, j *rules.Judge) {
	switch {
	case m.busy == nil:
	case e.Kind == wire.Deliver:
		m.tasks++
		m.awaited = true
	case e.Kind == wire.Answered && e.Answer.Released:
		if t := j.Task(e.Task); t != nil {
			m.leastSpare = min(m.leastSpare, t.Cutoff-e.At)
		}
	}
}

func (r *Rig) measure() {
	m := &r.meter
	if m.busy == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	step := m.busy() - m.seen
	m.seen += step
	if m.awaited {
		m.total += step
	}
	if m.awaited && !m.crowded && step-warmUp > r.freeCompute() {
		m.longSteps++
		m.longest = max(m.longest, step-warmUp)
	}
	m.awaited = r.running > 0
}

func (r *Rig) freeCompute() time.Duration {
	return time.Duration(freeShare * float64(r.options.Charter.Task.Deadline.Duration))
}

// Compute is the real time that a task took on average, and that the clock did not count.
func (r *Rig) Compute() time.Duration {
	return r.meter.total / time.Duration(max(r.meter.tasks, 1))
}

// warmCompute is Compute less the warm-up.
func (r *Rig) warmCompute() time.Duration {
	return max(r.meter.total-warmUp, 0) / time.Duration(max(r.meter.tasks, 1))
}

// Uncounted says why computing leaves a finished run unverified, if it does.
func (r *Rig) Uncounted() string {
	m := &r.meter
	each := r.warmCompute()
	if m.longSteps > m.tasks/tasksPerPause {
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
	needed := r.warmCompute().Minutes() * rate
	cores := r.options.Charter.Cores()
	if needed <= cores/2 {
		return ""
	}
	return fmt.Sprintf("at %.0f tasks a minute the subject computes for %.2f of a core's time, "+
		"which is over half of subject.cores (%g): say how many it has", rate, needed, cores)
}
