package ledger

import "slices"

// Task is one task's state, rebuilt by applying its events in order. The zero
// value is a task of which nothing is known.
type Task struct {
	Attempts []Attempt
	Released bool
	// Answered is false while a delivery is still running, or if its worker died.
	Answered bool
	// Ending is the reason given with the latest answer.
	Ending Reason
}

// Attempt is one send and what came of it.
type Attempt struct {
	// Call is the number of the call that it is for, and Number its own among the task's attempts.
	Call    int
	Number  int
	Layer   Layer
	Request *Request
	// Response is nil while no outcome has been observed.
	Response *Response
	// Rejection is why the content failed its check, if it did.
	Rejection Reason
}

// Apply folds one of the task's events into its state.
func (t *Task) Apply(e *Event) {
	switch e.Kind {
	case Start:
		t.Answered = false
	case Dispatch:
		t.Attempts = append(t.Attempts, Attempt{Call: e.Call, Number: e.Attempt, Layer: e.Layer, Request: e.Request})
	case Unsent:
		t.Attempts = slices.DeleteFunc(t.Attempts, func(a Attempt) bool { return a.Number == e.Attempt })
	case Reply:
		if a := t.attempt(e.Attempt); a != nil {
			a.Response = e.Response
		}
	case Validate:
		if a := t.attempt(e.Attempt); a != nil {
			a.Rejection = e.Reason
		}
	case Release, Withheld:
		t.Released = e.Kind == Release
	case Answer:
		t.Answered = true
		t.Ending = e.Reason
	}
}

func (t *Task) attempt(number int) *Attempt {
	for i := len(t.Attempts) - 1; i >= 0; i-- {
		if t.Attempts[i].Number == number {
			return &t.Attempts[i]
		}
	}
	return nil
}

// Disposition says how the task ended, on what is known so far. A late reply
// may still refine it. A task that was sent and never answered is Unresolved.
func (t *Task) Disposition() (Disposition, Reason) {
	switch {
	case t.Released:
		return Accepted, ""
	case len(t.Attempts) == 0:
		return Declined, t.Ending
	case !t.Answered:
		return Unresolved, ""
	case t.Ending == ReasonStop:
		return Stopped, ReasonStop
	case slices.ContainsFunc(t.Attempts, Attempt.hasValidContent):
		return Late, ReasonTime
	}
	for _, a := range slices.Backward(t.Attempts) {
		if a.Rejection != "" {
			return Rejected, a.Rejection
		}
	}
	switch {
	case slices.ContainsFunc(t.Attempts, func(a Attempt) bool { return a.Response == nil }):
		return Unresolved, t.Ending
	case t.Ending == ReasonTime:
		return Expired, ReasonTime
	}
	return Unavailable, t.Ending
}

// hasValidContent counts a check that is still running as passed, since it can
// only end too late.
func (a Attempt) hasValidContent() bool {
	return a.Response != nil && a.Response.Final && a.Rejection == ""
}
