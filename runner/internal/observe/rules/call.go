package rules

import "slices"

// Call is one question to a model: an attempt, and its retries.
type Call struct {
	// Number counts the task's calls from 1, in the order in which they were told apart.
	Number   int
	Attempts []*Attempt
}

// place puts a new attempt in its call. Sends of one body are one call, until one of them
// gets a reply that can be used. A task that has only one call may change its body between attempts.
func (t *Task) place(a *Attempt) {
	call := t.latestCallLike(a)
	if call == nil {
		call = t.beginCall()
	} else if answered := t.lastAnswerIn(call); answered >= 0 {
		// Those sent after the one that was answered were already asking again.
		later := call.Attempts[answered+1:]
		call.Attempts = slices.Clip(call.Attempts[:answered+1])
		call = t.beginCall()
		call.add(later...)
	}
	call.add(a)
}

func (t *Task) beginCall() *Call {
	call := &Call{Number: len(t.Calls) + 1}
	t.Calls = append(t.Calls, call)
	return call
}

func (c *Call) add(attempts ...*Attempt) {
	for _, a := range attempts {
		a.Call = c
		c.Attempts = append(c.Attempts, a)
	}
}

// latestCallLike finds the call that an attempt repeats. With another ceiling, as on a fallback,
// it repeats only a call that is no longer waited for: beside one that is, it is a call of its own.
func (t *Task) latestCallLike(a *Attempt) *Call {
	sameCeiling := func(other *Attempt) bool { return other.Request.MaxTokens == a.Request.MaxTokens }
	awaited := func(other *Attempt) bool { return other.Awaited }

	var idle *Call
	for _, call := range slices.Backward(t.Calls) {
		if t.terms.Calls == 1 {
			return call
		}
		if call.Attempts[0].Request.Body != a.Request.Body {
			continue
		}
		if slices.ContainsFunc(call.Attempts, sameCeiling) {
			return call
		}
		if idle == nil && !slices.ContainsFunc(call.Attempts, awaited) {
			idle = call
		}
	}
	return idle
}

// lastAnswerIn gives the index of the last attempt whose reply the task could go on from, or -1.
func (t *Task) lastAnswerIn(call *Call) int {
	if t.terms.Calls == 1 {
		return -1
	}
	for i, a := range slices.Backward(call.Attempts) {
		if t.usable(a) && !a.Late {
			return i
		}
	}
	return -1
}
