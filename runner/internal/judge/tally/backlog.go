package tally

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/schema"
)

func (t *Tally) addToBacklog(e *ending) {
	one := func(d time.Duration) objective.Total { return objective.Total{Seconds: max(d, 0).Seconds(), Tasks: 1} }
	b := &t.backlog
	if len(e.Attempts) > 0 {
		first := e.Attempts[0]
		last := e.Last()
		freed := e.answered
		if t.terms.Concurrency != nil && last.Reply != nil {
			// A slot of the allocation is not held during the content check.
			freed = min(freed, last.RepliedAt)
		}
		b.Service.Add(one(freed - first.At))
		if e.queueAge > 0 && first.At < t.planned {
			b.Drain.Tasks++
		}
	}
	switch {
	case e.Intake < t.planned/2:
		b.Early.Add(one(e.queueAge))
	case e.Intake >= t.planned-t.planned/4:
		b.Late.Add(one(e.queueAge))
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
