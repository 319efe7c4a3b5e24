package load

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/wire"
)

// Cause is why a task was not accepted.
type Cause string

// The causes, which String explains.
const (
	TPMHeld     Cause = "tpm-held"
	TPMSettled  Cause = "tpm-settled"
	RPM         Cause = "rpm"
	Daily       Cause = "daily"
	Allocation  Cause = "allocation"
	Concurrency Cause = "concurrency"
	Latency     Cause = "latency"
	Ceiling     Cause = "ceiling"
	Content     Cause = "content"
	Invalid     Cause = "invalid"
	Capacity    Cause = "capacity"
	Outage      Cause = "outage"
	Subject     Cause = "subject"
)

var causeTexts = map[Cause]string{
	TPMHeld:     "TPM, through held output tokens",
	TPMSettled:  "TPM, through settled tokens",
	RPM:         "RPM",
	Daily:       "the daily quota",
	Allocation:  "the local allocation",
	Concurrency: "concurrency",
	Latency:     "latency",
	Ceiling:     "answers cut at the ceiling",
	Content:     "the content rule",
	Invalid:     "refused input",
	Capacity:    "capacity errors",
	Outage:      "the outage",
	Subject:     "the subject's own refusal",
}

func (c Cause) String() string { return cmp.Or(causeTexts[c], string(c)) }

// Intrinsic reports whether the task would have been lost on an idle system too.
func (c Cause) Intrinsic() bool {
	return c == Latency || c == Ceiling || c == Content || c == Invalid
}

// Ranked lists the keys of counts, largest first.
func Ranked[K cmp.Ordered](counts map[K]int) []K {
	return slices.SortedFunc(maps.Keys(counts), func(a, b K) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
}

// causeOf names what lost a task.
func causeOf(t *rules.Task, disposition, reason string, terms *rules.Terms) Cause {
	started, _ := t.Started()
	switch {
	case disposition == "rejected" && reason == "truncated":
		return Ceiling
	case disposition == "rejected":
		return Content
	case reason == "allocation" && t.SlotsFull:
		return Concurrency
	case reason == "allocation":
		return Allocation
	case len(t.Attempts) > 0:
		return causeOnWire(t, started, terms)
	case started+terms.Reserve >= t.Cutoff:
		return Latency
	case t.SlotsFull, terms.Concurrency != nil && t.AnsweredAt-started > terms.Tolerance:
		return Concurrency
	case terms.Units != nil && reason == "":
		return Allocation
	}
	return Subject
}

func causeOnWire(t *rules.Task, started time.Duration, terms *rules.Terms) Cause {
	last := t.Attempts[len(t.Attempts)-1]
	if failed(last) {
		return causeOfError(last.Reply)
	}
	// A reply that would have been in time, had it been asked for at once, was lost to whatever delayed it.
	took := t.Cutoff - last.At
	if last.Reply != nil {
		took = last.RepliedAt - last.At
	}
	if started+took >= t.Cutoff-terms.Tolerance || terms.AttemptTimeout > 0 && took >= terms.AttemptTimeout {
		return Latency
	}
	for _, a := range slices.Backward(t.Attempts) {
		if failed(a) {
			return causeOfError(a.Reply)
		}
	}
	if t.Attempts[0].At-started > terms.Tolerance {
		return Concurrency
	}
	return Latency
}

func failed(a *rules.Attempt) bool { return a.Reply != nil && a.Reply.Error != "" }

func causeOfError(reply *wire.Reply) Cause {
	switch {
	case reply.Overheld:
		return TPMHeld
	case reply.Cause == wire.CauseTPM, reply.Cause == wire.CauseNeighbour:
		return TPMSettled
	}
	// The other causes have the same names on the wire, where a real service gives none.
	return Cause(cmp.Or(string(reply.Cause), reply.Error))
}
