package load

import (
	"time"

	"github.com/cutoff/cutoff/schema"
)

// Backlog shows whether a queue is hiding a rate that its server cannot keep up
// with. Its figures are sums, in seconds, so that runs can be pooled.
type Backlog struct {
	// Slots is how many tasks are served at once, and 0 if nothing queues for them.
	Slots int `json:"slots"`
	// Service runs from each task's first send to its answer.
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

func (t *Total) add(other Total) { t.Seconds, t.Tasks = t.Seconds+other.Seconds, t.Tasks+other.Tasks }

func (t Total) mean() float64 { return t.Seconds / float64(max(t.Tasks, 1)) }

// Add pools another run of the same workload.
func (b *Backlog) Add(other Backlog) {
	b.Slots = max(b.Slots, other.Slots)
	b.Service.add(other.Service)
	b.Drain.add(other.Drain)
	b.Early.add(other.Early)
	b.Late.add(other.Late)
}

func (b *Backlog) retire(e *ending, planned time.Duration) {
	if len(e.Attempts) > 0 {
		b.Service.add(Total{max(e.answered()-e.Attempts[0].At, 0).Seconds(), 1})
		if e.queueAge > 0 && e.Attempts[0].At < planned {
			b.Drain.Tasks++
		}
	}
	if wait := (Total{e.queueAge.Seconds(), 1}); e.Intake < planned/2 {
		b.Early.add(wait)
	} else if e.Intake >= planned-planned/4 {
		b.Late.add(wait)
	}
}

// slots believes a standing queue over the charter: a subject may have fewer slots than it is allowed.
func slots(c *schema.Charter, seen Gauges) int {
	switch a, standing := c.Allocation, seen.Queue.Mean >= 1; {
	case standing && (a.Concurrency == nil || seen.Concurrency.Peak < *a.Concurrency):
		return seen.Concurrency.Peak
	case a.Concurrency != nil && (standing || a.Queue > 0):
		return *a.Concurrency
	}
	return 0
}

// Fill is the share of the slots that so many tasks a minute need. From 1 up, the queue can only grow.
func (b Backlog) Fill(rate float64) float64 {
	if b.Slots == 0 {
		return 0
	}
	return rate / 60 * b.Service.mean() / float64(b.Slots)
}

// Growing reports whether waits were still rising at the end of a run at one
// steady rate, whatever the queue is for. A rise is put down to chance if the
// queue, while it had tasks, let them go faster than that rate.
func (b Backlog) Growing(rate float64) bool {
	const rise, jitter = 1.25, 0.1
	return b.Late.mean() > rise*b.Early.mean()+jitter && rate/60*b.Drain.mean() >= 1
}
