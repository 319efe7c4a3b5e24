package rig

import (
	"fmt"
	"time"

	"github.com/cutoff/cutoff/runner/internal/text"
)

const (
	// freeShare of the deadline is what a task may compute for, on a clock that does not count it.
	freeShare = 0.05
	// firstTokenShare is the same, of task.firstToken. It is larger, since much of the computing follows the first text.
	firstTokenShare = 0.25
	// warmUp is left out of the count after each start. A first call loads code, which a running service has done.
	warmUp = 250 * time.Millisecond
	// rareShare of the tasks may meet a long pause, such as a garbage collection, if the objective can spare them.
	rareShare = 0.001
)

func (r *Rig) freeCompute() time.Duration {
	free, _ := r.computeLimit()
	return free
}

// computeLimit is what a task may compute for, also in words.
func (r *Rig) computeLimit() (time.Duration, string) {
	task := &r.options.Charter.Task
	free := time.Duration(freeShare * float64(task.Deadline.Duration))
	if forFirst := time.Duration(firstTokenShare * float64(task.FirstToken.Duration)); forFirst > 0 && forFirst < free {
		return forFirst, "25% of task.firstToken"
	}
	return free, "5% of its deadline"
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
	otherwise := text.When(r.options.Subject.IsProcess(), ", or run with --speed 1")
	free, limit := r.computeLimit()
	cause := fmt.Sprintf("a task computes, or waits outside the virtual clock, for about %v, which is over %s",
		text.Round(each), limit)
	tooMuch := each > free
	switch {
	case tooMuch && each > r.options.Charter.Task.Overhead.Duration:
		return cause + ": allow for it in task.overhead" + otherwise
	case tooMuch && each > m.leastSpare:
		return fmt.Sprintf("%s, and an answer came only %v before its cutoff: have the app give up sooner%s",
			cause, text.Round(max(m.leastSpare, 0)), otherwise)
	case m.overtaken > 0:
		return fmt.Sprintf("tasks that compute at the same time would hold an answer up for about %v, "+
			"and so past its cutoff: give the subject's cores in subject.cores%s", text.Round(m.overtaken), otherwise)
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
