package tally

import (
	"cmp"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// causeOf names what lost a task.
func causeOf(t *rules.Task, disposition, reason string, terms *rules.Terms) objective.Cause {
	started, _ := t.Started()
	switch {
	case t.Releases > 0 && len(t.Attempts) > 0 && t.MissedFirstToken():
		return causeOfLateText(t, started, terms)
	case disposition == "rejected" && reason == "truncated":
		return objective.Ceiling
	case disposition == "rejected":
		return objective.Content
	case reason == "allocation" && t.SlotsFull:
		return objective.Concurrency
	case reason == "allocation" && t.HadRoom:
		return objective.Room
	case reason == "allocation":
		return objective.Allocation
	case len(t.Attempts) > 0:
		return causeOnWire(t, started, terms)
	case started+terms.Reserve >= t.Cutoff:
		return objective.Latency
	case t.SlotsFull, terms.Concurrency != nil && t.AnsweredAt-started > terms.Tolerance:
		return objective.Concurrency
	case reason == "time" && t.AnsweredAt-started <= terms.Tolerance:
		return objective.Latency
	case t.AnsweredAt-started > terms.Tolerance && reason == "time":
		// It waited for something until its time was up, as in a pool of threads that the charter does not know of.
		return objective.Concurrency
	case terms.Units != nil && reason == "" && t.HadRoom:
		return objective.Room
	case terms.Units != nil && reason == "":
		return objective.Allocation
	}
	return objective.Subject
}

func causeOnWire(t *rules.Task, started time.Duration, terms *rules.Terms) objective.Cause {
	last := t.Last()
	if last.Failed() {
		return causeOfError(last.Reply)
	}
	// A reply that would have been in time, had it been asked for at once, was lost to whatever delayed it.
	took := t.Cutoff - last.At
	if last.Reply != nil {
		took = last.RepliedAt - last.At
	}
	if last.Reply != nil && !last.Late {
		// What followed the reply, such as the content check, would have taken as long.
		took = max(t.AnsweredAt, last.RepliedAt) - last.At
	}
	if started+took >= t.Cutoff-terms.Tolerance || terms.AttemptTimeout > 0 && took >= terms.AttemptTimeout {
		return objective.Latency
	}
	return causeOfDelay(t, started, terms)
}

func causeOfLateText(t *rules.Task, started time.Duration, terms *rules.Terms) objective.Cause {
	at, _ := t.FirstText()
	if started+at-t.Last().At >= t.Intake+terms.FirstToken {
		return objective.FirstToken
	}
	return causeOfDelay(t, started, terms)
}

// causeOfDelay names what put the last send off.
func causeOfDelay(t *rules.Task, started time.Duration, terms *rules.Terms) objective.Cause {
	for _, a := range slices.Backward(t.Attempts) {
		if a.Failed() {
			return causeOfError(a.Reply)
		}
	}
	if t.Attempts[0].At-started > terms.Tolerance {
		return objective.Concurrency
	}
	return objective.Latency
}

func causeOfError(reply *wire.Reply) objective.Cause {
	switch {
	case reply.Overheld:
		return objective.TPMHeld
	case reply.Cause == wire.CauseTPM, reply.Cause == wire.CauseNeighbour:
		return objective.TPMSettled
	}
	// The other causes have the same names on the wire, where a real service gives none.
	return objective.Cause(cmp.Or(string(reply.Cause), reply.Error))
}
