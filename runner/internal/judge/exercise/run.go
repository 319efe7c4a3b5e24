package exercise

import (
	"maps"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
)

// Run is one unbroken stretch of a phase.
type Run struct {
	Figures
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Interrupted counts the tasks that a Stop or a crash ended.
	Interrupted int `json:"interrupted"`
	// Of those, Missed are known to have had no answer by their cutoffs, and Undecided may not have had.
	Missed    int `json:"interruptedAndMissed"`
	Undecided int `json:"interruptedAndUnknown"`
	// Input and Output are the mean tokens of a successful reply.
	Input  float64 `json:"input"`
	Output float64 `json:"output"`

	// replies counts the successful ones with usage, and unmeasured those without.
	replies, unmeasured  int
	sum                  *tally.Sum
	trouble              *Trouble
	interactive, offline fates
}

// add takes what the tally does not show of a task. alive is how long after its intake its process was known to run.
func (r *Run) add(h *ledger.History, task *rules.Task, alive time.Duration) {
	class := &r.interactive
	if task.Offline {
		class = &r.offline
	}
	if h.Released && !task.MissedFirstToken() {
		class.accepted++
	}
	missesBefore := len(r.trouble.misses)
	if interrupted(h) {
		r.interrupt(h, alive, class)
	}
	for _, e := range h.Entries {
		r.trouble.Observe(&e.Event)
		if e.Time.Before(r.Start) {
			r.Start = e.Time
		}
		if e.Time.After(r.End) {
			r.End = e.Time
		}
	}
	class.missed += len(r.trouble.misses) - missesBefore

	for _, a := range task.Attempts {
		if a.Succeeded() && a.Reply.Usage == nil {
			r.unmeasured++
		}
	}
}

func (r *Run) interrupt(h *ledger.History, alive time.Duration, class *fates) {
	r.Interrupted++
	if h.Released {
		return
	}
	switch fateOf(h, alive, r.trouble.charter.Allocation.Queue > 0) {
	case missedAnyway:
		r.Missed++
		r.trouble.miss(h.Intake.Add(h.Terms.Deadline))
	case undecided:
		r.Undecided++
		class.undecided++
	case excused:
	}
}

func (r *Run) finish() {
	total := r.sum.Total()
	r.Figures = Brief(total)
	maps.DeleteFunc(r.Dispositions, func(_ string, tasks int) bool { return tasks == 0 })
	usage := total.Usage
	r.replies = usage.Sends
	r.Input = float64(usage.Input+usage.CacheRead+usage.CacheWrite) / float64(max(r.replies, 1))
	r.Output = float64(usage.Output) / float64(max(r.replies, 1))
}
