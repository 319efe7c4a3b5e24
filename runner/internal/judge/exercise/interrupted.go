package exercise

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// fate is what the ledger shows of a task that a Stop or a crash ended.
type fate int

const (
	// excused tasks say nothing against the service: their answer came in time, or they never waited for it.
	excused fate = iota
	missedAnyway
	undecided
)

func interrupted(h *ledger.History) bool { return !h.Answered || h.Ending == ledger.ReasonStop }

// fateOf is given how long after the task's intake its process was last known to be alive.
func fateOf(h *ledger.History, alive time.Duration, mayQueue bool) fate {
	// heard is how long an answer would have been noticed for.
	var heard time.Duration
	if !h.Answered {
		heard = alive
	}
	timely := map[int]bool{}
	for _, e := range h.Entries {
		heard = max(heard, e.Elapsed)
		switch e.Kind {
		case ledger.Reply:
			whole := slices.Contains([]string{"end_turn", "stop_sequence", "tool_use"}, e.Response.StopReason)
			if e.Response.Final && whole && e.Elapsed+h.Terms.Validation < h.Terms.Deadline {
				timely[e.Attempt] = true
			}
		case ledger.Validate:
			if e.Reason != "" && e.Reason != ledger.ReasonStop {
				delete(timely, e.Attempt)
			}
		case ledger.Abandon:
			if slices.ContainsFunc(h.Attempts, func(a ledger.Attempt) bool {
				return a.Number == e.Attempt && a.Response == nil
			}) {
				heard = max(heard, min(e.Elapsed+h.Terms.Linger, alive))
			}
		}
	}
	switch {
	case len(timely) > 0:
		return excused
	case heard >= h.Terms.Deadline:
		return missedAnyway
	case len(h.Attempts) == 0 && !mayQueue:
		return excused
	}
	return undecided
}

// stretch runs from the opening of one envelope to its last event.
type stretch struct{ from, until time.Time }

func readStretches(path string) (all []stretch, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	_, err = ledger.Read(path, f, func(e *ledger.Event) error {
		if e.Kind == ledger.Open || all == nil {
			all = append(all, stretch{e.Time, e.Time})
		} else if last := &all[len(all)-1]; e.Time.After(last.until) {
			last.until = e.Time
		}
		return nil
	})
	return all, errors.Join(err, f.Close())
}

// aliveFor is how long after a task's intake its envelope wrote its last event.
func aliveFor(h *ledger.History, stretches []stretch) time.Duration {
	for _, s := range slices.Backward(stretches) {
		if !s.from.After(h.Intake) {
			return s.until.Sub(h.Intake)
		}
	}
	return 0
}
