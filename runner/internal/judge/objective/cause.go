package objective

import "cmp"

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
	FirstToken  Cause = "first-token"
	Ceiling     Cause = "ceiling"
	Content     Cause = "content"
	Invalid     Cause = "invalid"
	Capacity    Cause = "capacity"
	Outage      Cause = "outage"
	Subject     Cause = "subject"
	// Room is a refusal for the allocation that the wire shows had room.
	Room Cause = "room"
)

var causeTexts = map[Cause]string{
	TPMHeld:     "TPM, through held output tokens",
	TPMSettled:  "TPM, through settled tokens",
	RPM:         "RPM",
	Daily:       "the daily quota",
	Allocation:  "the local allocation",
	Concurrency: "concurrency",
	Latency:     "latency",
	FirstToken:  "a late first token",
	Ceiling:     "answers cut at the ceiling",
	Content:     "the content rule",
	Invalid:     "refused input",
	Capacity:    "capacity errors",
	Outage:      "the outage",
	Subject:     "the subject's own refusal",
	Room:        "tasks declined while there was room",
}

func (c Cause) String() string { return cmp.Or(causeTexts[c], string(c)) }

// Intrinsic reports whether the task would have been lost on an idle system too.
func (c Cause) Intrinsic() bool {
	return c == Latency || c == FirstToken || c == Ceiling || c == Content || c == Invalid
}
