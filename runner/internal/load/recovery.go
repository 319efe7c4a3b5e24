package load

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/workload"
)

// disturbance follows one stretch of trouble, and the calm up to the next.
type disturbance struct {
	Disturbance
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

// findDisturbances joins troubled phases that touch. A burst is over at once,
// and a peak is a phase whose rate falls at its end.
func findDisturbances(phases []workload.Phase) (found []*disturbance) {
	for i, p := range phases {
		end := p.End()
		switch {
		case p.Slowdown > 1, p.CapacityErrors > 0, p.Outage:
		case i+1 < len(phases) && p.RampTo > phases[i+1].Rate:
		case p.Burst > 0:
			end = p.Start
		default:
			continue
		}
		if n := len(found); n > 0 && found[n-1].End == p.Start {
			found[n-1].Name, found[n-1].End = found[n-1].Name+" + "+p.Name, end
		} else {
			found = append(found, &disturbance{Disturbance: Disturbance{Name: p.Name, Start: p.Start, End: end}})
		}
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
func (d *disturbance) result(onTime float64, deadline, ended time.Duration) Disturbance {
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
