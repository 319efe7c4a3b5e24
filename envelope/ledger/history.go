package ledger

import (
	"fmt"
	"slices"
	"time"
)

// History is all that the ledgers hold of one task.
type History struct {
	Task
	ID     string
	Intake time.Time
	// Terms are those of the task's first delivery, with its own deadline.
	Terms *Terms
	// Sends has the times of each of Attempts.
	Sends    []Send
	Releases int
	// Entries is empty unless [Replay.Keep] asks for it.
	Entries []Entry
	// Again marks what came of a task after it was forgotten, such as a stale
	// delivery. The task has been visited before, and is not counted twice.
	Again bool
	// Partial marks a task whose beginning, or one of whose dispatches, is in none of
	// the files. Its disposition may be wrong, so it is not counted as a task.
	Partial bool

	workers []worker
	keep    bool
	// order counts histories by their first event, and last is the time of the latest.
	order int
	last  time.Time
	due   time.Time
	// earlier is a task of the same ID that is still remembered.
	earlier *History
}

// Send is when and where an attempt was made.
type Send struct {
	Ledger string
	Time   time.Time
	// Elapsed is measured from intake. Took runs from then to the reply, if one came.
	Elapsed, Took time.Duration

	part *part
	// abandoned is when the wait for it ended, and byStop whether Stop ended it.
	abandoned time.Time
	byStop    bool
}

// Entry is an event with its place, and the terms that it was decided under.
type Entry struct {
	Event
	Ledger string
	Line   int
	Under  *Terms
}

// worker is one writer's hold on a task.
type worker struct {
	part   *part
	intake time.Time
	// terms are those of its latest delivery.
	terms   *Terms
	running bool
}

func (h *History) worker(p *part) *worker {
	for i := range h.workers {
		if h.workers[i].part == p {
			return &h.workers[i]
		}
	}
	return nil
}

// busy reports whether a worker that has more to say is still running the task.
func (h *History) busy() bool {
	return slices.ContainsFunc(h.workers, func(w worker) bool { return w.running && !w.part.ended })
}

func (h *History) add(p *part, e *Event, line int) error {
	w := h.worker(p)
	if e.Kind == Start {
		w.terms = p.termsOf(e)
	}
	if h.keep {
		h.Entries = append(h.Entries, Entry{*e, p.name, line, w.terms})
	}
	if e.Time.After(h.last) {
		h.last = e.Time
	}
	switch e.Kind {
	case Start, Answer:
		w.running = e.Kind == Start
	case Release:
		h.Releases++
	case Withheld:
		h.Releases = max(h.Releases-1, 0)
		h.Released = h.Releases > 0
		return nil
	case Dispatch:
		for i, s := range h.Sends {
			if h.Attempts[i].Number == e.Attempt && s.Time.Equal(e.Time) {
				return fmt.Errorf("attempt %d of task %q is also in %s: "+
					"leave out the copy, or the ledger of another run", e.Attempt, h.ID, s.Ledger)
			}
		}
		h.Sends = append(h.Sends, Send{Ledger: p.name, Time: e.Time, Elapsed: e.Elapsed, part: p})
	case Unsent, Abandon, Reply, Validate:
		return h.addToAttempt(p, e)
	}
	h.Apply(e)
	return nil
}

// addToAttempt looks only at this worker's attempts, since workers that share no
// store each number theirs from 1.
func (h *History) addToAttempt(p *part, e *Event) error {
	for i := len(h.Sends) - 1; i >= 0; i-- {
		s := &h.Sends[i]
		if s.part != p || h.Attempts[i].Number != e.Attempt {
			continue
		}
		switch e.Kind {
		case Unsent:
			h.Sends = slices.Delete(h.Sends, i, i+1)
			h.Attempts = slices.Delete(h.Attempts, i, i+1)
			return nil
		case Abandon:
			s.abandoned = e.Time
			s.byStop = e.Reason == ReasonStop
		case Reply:
			s.Took = e.Elapsed - s.Elapsed
		}
		(&Task{Attempts: h.Attempts[i : i+1]}).Apply(e)
		return nil
	}
	if h.Again {
		return nil // The attempt has been counted as unknown, which is the safe side.
	}
	if len(p.gaps) > 0 {
		h.Partial = true
		return nil
	}
	return fmt.Errorf("a %s event for attempt %d of task %q, which was never dispatched", e.Kind, e.Attempt, h.ID)
}

// Totals is the population of one or several ledgers.
type Totals struct {
	Tasks        int                 `json:"tasks"`
	Attempted    int                 `json:"attempted"`
	Attempts     int                 `json:"attempts"`
	Releases     int                 `json:"releases"`
	Dispositions map[Disposition]int `json:"dispositions"`
	// Errors counts replies by native type.
	Errors map[string]int `json:"errors"`
	// Spent is the known usage in quota units. Unknown is the reservations still
	// held, by UnknownAttempts attempts. Unreplied of those have no reply at all.
	Spent           int64 `json:"spent"`
	Unknown         int64 `json:"unknown"`
	UnknownAttempts int   `json:"unknownAttempts"`
	Unreplied       int   `json:"unreplied"`
	// First and Last are the times of the earliest and latest event.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Revisions lists each configuration that a worker opened with.
	Revisions []string `json:"revisions"`
	// Stops has one boundary for each Stop of each worker, by time.
	Stops []*Boundary `json:"stops"`
	// Torn names the ledgers that lost their last line, and Unclosed those with a
	// worker that died or is still running.
	Torn     []string `json:"torn"`
	Unclosed []string `json:"unclosed"`
	// Partial names the pieces of rotated ledgers whose preceding events are in none
	// of the files. If there is one, the totals leave those events out.
	Partial []string `json:"partial,omitempty"`
}

// Boundary is one worker's Stop.
type Boundary struct {
	Ledger  string    `json:"ledger"`
	Time    time.Time `json:"time"`
	Resumed time.Time `json:"resumed,omitzero"`
	// Before is the worker's count of sends at Stop, and After its count on resuming
	// or ending. They differ only if a send crossed the closed guard.
	Before int `json:"before"`
	After  int `json:"after"`
	// InFlight lists the attempts whose reply was still listened for.
	InFlight []AttemptID `json:"inFlight"`
}

// AttemptID names one send.
type AttemptID struct {
	Task    string `json:"task"`
	Attempt int    `json:"attempt"`
}

func (t *Totals) add(h *History) {
	if !h.Again && !h.Partial {
		disposition, _ := h.Disposition()
		t.Tasks++
		t.Dispositions[disposition]++
		t.Attempted += min(len(h.Attempts), 1)
	}
	t.Attempts += len(h.Attempts)
	t.Releases += h.Releases
	for _, a := range h.Attempts {
		if a.Response == nil {
			t.Unreplied++
		} else if a.Response.Error != "" {
			t.Errors[a.Response.Error]++
		}
		if a.Response == nil || a.Response.Usage == nil {
			t.Unknown += a.Request.Reserved
			t.UnknownAttempts++
		} else {
			t.Spent += a.Response.Usage.Units
		}
	}
}
