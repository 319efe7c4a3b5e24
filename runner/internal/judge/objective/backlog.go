package objective

import (
	"fmt"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Backlog shows whether a queue is hiding a rate that its server cannot keep up
// with. Its figures are sums, in seconds, so that runs can be pooled.
type Backlog struct {
	// Slots is how many tasks are served at once, and 0 if nothing queues for them.
	Slots int `json:"slots"`
	// Service runs from each task's first send to its last reply.
	Service Total `json:"service"`
	// Drain has the time for which the queue was not empty, and the tasks that were sent from it.
	Drain Total `json:"drain"`
	// Early has the waits of the tasks from the run's first half, and Late those from its last quarter.
	Early Total `json:"earlyWaits"`
	Late  Total `json:"lateWaits"`
}

// Total is a time, and the tasks that it is spread over.
type Total struct {
	Seconds float64 `json:"seconds"`
	Tasks   int     `json:"tasks"`
}

// Add pools another.
func (t *Total) Add(other Total) {
	t.Seconds += other.Seconds
	t.Tasks += other.Tasks
}

func (t Total) mean() float64 { return t.Seconds / float64(max(t.Tasks, 1)) }

// poolBacklogs also gives the tasks that arrive in a second, on average.
func poolBacklogs(runs []Run) (b Backlog, perSecond float64) {
	var tasks, minutes float64
	for _, run := range runs {
		b.Slots = max(b.Slots, run.Backlog.Slots)
		b.Service.Add(run.Backlog.Service)
		b.Drain.Add(run.Backlog.Drain)
		b.Early.Add(run.Backlog.Early)
		b.Late.Add(run.Backlog.Late)
		tasks += float64(run.Offered)
		minutes += run.minutes()
	}
	return b, tasks / max(60*minutes, 1e-9)
}

// SlotFill is the share of the slots behind a queue that the runs' rate needs. From 1 up, the queue can only grow.
func SlotFill(runs []Run) float64 {
	b, perSecond := poolBacklogs(runs)
	if b.Slots == 0 {
		return 0
	}
	return perSecond * b.Service.mean() / float64(b.Slots)
}

func (g *Goal) backlog(runs []Run) Checks {
	if g.Ends(runs...) {
		// The queue empties between runs, and each run was seen whole.
		return nil
	}
	b, perSecond := poolBacklogs(runs)
	f := Check{Kind: Limit, Cause: Concurrency, Limit: 1, Seen: SlotFill(runs)}
	switch {
	case f.Seen >= 1:
		f.Verdict = verdict.Fail
		f.Fix = "let more calls run at once: look for a thread pool, a connection pool or a semaphore of that size"
		if limit := g.charter.Allocation.Concurrency; limit != nil && b.Slots >= *limit {
			f.Fix = "raise allocation.concurrency, or lower the rate"
		}
		observed := fmt.Sprintf("this rate cannot be kept up: never more than %s calls at once, where it needs %s, "+
			"so the queue only grows",
			text.Number(b.Slots), text.Number(f.Seen*float64(b.Slots)))
		return Checks{f.worded(observed, keptUp)}
	case runs[0].Rate > 0 && b.growing(perSecond):
		f.Verdict = verdict.Unverified
		f.Fix = "lengthen workload.duration until the waits level off, or lower the rate"
		return Checks{f.worded("this rate may not be kept up: waits were still rising at the end", keptUp)}
	}
	return nil
}

// growing reports whether waits were still rising at the end of a run at one rate, whatever
// the queue is for. A rise is put down to chance if the queue, while it had tasks, let them go faster than that rate.
func (b Backlog) growing(perSecond float64) bool {
	const rise, jitter = 1.25, 0.1
	return b.Late.mean() > rise*b.Early.mean()+jitter && perSecond*b.Drain.mean() >= 1
}
