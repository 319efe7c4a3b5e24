package tally

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
)

// disturbance follows one stretch of trouble, and the quiet up to the next.
type disturbance struct {
	objective.Disturbance
	during count
	// after counts the tasks that arrive in the quiet, in bins of width.
	after []count
	width time.Duration
}

type count struct {
	lost, replayed       int
	interactive, offline classCount
}

type classCount struct {
	tasks int
	// overloaded counts the lost tasks that an idle system would have served.
	overloaded int
}

// excess is the losses of a set of tasks, less those that its objective allows.
func (c count) excess(of objective.Share) (excess float64) {
	if of.Has(false) {
		excess += float64(c.interactive.overloaded) - of.Allowed()*float64(c.interactive.tasks)
	}
	if of.Has(true) {
		excess += float64(c.offline.overloaded) - of.Allowed()*float64(c.offline.tasks)
	}
	return excess
}

func findDisturbances(phases []workload.Phase) (found []*disturbance) {
	for _, d := range workload.Disturbances(phases) {
		found = append(found,
			&disturbance{Disturbance: objective.Disturbance{Name: d.Name, Start: d.Start, End: d.End}})
	}
	for i, d := range found {
		d.Watched = phases[len(phases)-1].End() - d.End
		if i+1 < len(found) {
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
	case e.answered < d.Start, since > 0 && since >= d.Watched:
		return
	case since > 0:
		bin := int(since / d.width)
		d.after = append(d.after, make([]count, max(bin+1-len(d.after), 0))...)
		c = &d.after[bin]
	}
	class := &c.interactive
	if e.Offline {
		class = &c.offline
	}
	class.tasks++
	if e.replayed {
		c.replayed++
	}
	if e.cause != "" {
		c.lost++
	}
	if e.cause != "" && !e.cause.Intrinsic() {
		class.overloaded++
	}
}

// binsToRecover ends where a set's losses since End most exceed what its objective
// allows, so that every stretch which starts there meets it.
func (d *disturbance) binsToRecover(of objective.Share) (bins int) {
	var excess, most float64
	for i, c := range d.after {
		excess += c.excess(of)
		if excess > most {
			most = excess
			bins = i + 1
		}
	}
	return bins
}

// result puts the recovery where the last set of tasks recovers. At least a deadline
// of quiet must have been seen after that. ended is when tasks stopped arriving.
func (d *disturbance) result(shares []objective.Share, deadline, ended time.Duration) objective.Disturbance {
	r := d.Disturbance
	r.Watched = max(min(r.Watched, ended-r.End), 0)
	bins := 0
	for _, share := range shares {
		bins = max(bins, d.binsToRecover(share))
	}
	r.LastLoss = time.Duration(bins) * d.width
	if bins < len(d.after) && r.Watched-r.LastLoss >= deadline {
		r.Recovery = new(r.LastLoss)
	} else {
		bins = len(d.after)
	}
	r.Lost = d.during.lost
	r.Replayed = d.during.replayed
	for _, c := range d.after[:bins] {
		r.Lost += c.lost
		r.Replayed += c.replayed
	}
	return r
}
