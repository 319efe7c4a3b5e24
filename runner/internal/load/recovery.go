package load

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/objective"
	"github.com/cutoff/cutoff/runner/internal/workload"
)

// disturbance follows one stretch of trouble, and the calm up to the next.
type disturbance struct {
	objective.Disturbance
	during count
	// after counts the tasks that arrive in the calm, in bins of width.
	after []count
	width time.Duration
}

type count struct {
	tasks, lost, replayed int
	// strained counts the lost tasks that an idle system would have served.
	strained int
}

func findDisturbances(phases []workload.Phase) (found []*disturbance) {
	for _, d := range workload.Disturbances(phases) {
		found = append(found, &disturbance{Disturbance: objective.Disturbance{Name: d.Name, Start: d.Start, End: d.End}})
	}
	for i, d := range found {
		if d.Watched = phases[len(phases)-1].End() - d.End; i+1 < len(found) {
			d.Watched = found[i+1].Start - d.End
		}
		const mostBins = 3600
		d.width = (d.Watched/mostBins + time.Second).Truncate(time.Second)
	}
	return found
}

func (d *disturbance) add(e *ending) {
	c := &d.during
	switch since := e.Intake - d.End; {
	case e.answered() < d.Start, since > 0 && since >= d.Watched:
		return
	case since > 0:
		bin := int(since / d.width)
		d.after = append(d.after, make([]count, max(bin+1-len(d.after), 0))...)
		c = &d.after[bin]
	}
	c.tasks++
	if e.replayed {
		c.replayed++
	}
	if e.cause != "" {
		if c.lost++; !e.cause.Intrinsic() {
			c.strained++
		}
	}
}

// result puts the recovery where the losses since End most exceed what onTime
// allows, so that every stretch which starts there meets it. At least a deadline
// of such calm must have been seen. ended is when tasks stopped arriving.
func (d *disturbance) result(onTime float64, deadline, ended time.Duration) objective.Disturbance {
	r := d.Disturbance
	r.Watched = max(min(r.Watched, ended-r.End), 0)
	var excess, most float64
	bins := 0
	for i, c := range d.after {
		if excess += float64(c.strained) - (1-onTime)*float64(c.tasks); excess > most {
			most, bins = excess, i+1
		}
	}
	if r.LastLoss = time.Duration(bins) * d.width; bins < len(d.after) && r.Watched-r.LastLoss >= deadline {
		r.Recovery = new(r.LastLoss)
	} else {
		bins = len(d.after)
	}
	r.Lost, r.Replayed = d.during.lost, d.during.replayed
	for _, c := range d.after[:bins] {
		r.Lost, r.Replayed = r.Lost+c.lost, r.Replayed+c.replayed
	}
	return r
}
