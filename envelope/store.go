package envelope

import "github.com/cutoff/cutoff/envelope/internal/core"

// What a store decides on.
type (
	// Store holds what must be decided once for all workers: the allocation, each
	// task's attempt count and release, and Stop.
	Store = core.Store
	// Claim asks for one attempt of one of a task's calls, which it counts from 0.
	Claim = core.Claim
	// Grant is an attempt that has been counted and reserved.
	Grant = core.Grant
	// Settlement says what an attempt counts for from now on.
	Settlement = core.Settlement
	// Refusal is a store's decision against an attempt or a release.
	Refusal = core.Refusal
)

// The refusals.
const (
	RefusedStop       = core.RefusedStop
	RefusedAttempts   = core.RefusedAttempts
	RefusedTime       = core.RefusedTime
	RefusedAllocation = core.RefusedAllocation
)

// ErrSlotsTaken is the case of [RefusedAllocation] that a queued task waits out.
var ErrSlotsTaken = core.ErrSlotsTaken

// NewMemoryStore returns a store for one route in one process. An Envelope's
// successor may be given it, before or after that one is closed; the latest
// that is open sets the limits. What it holds is lost when the process ends.
func NewMemoryStore() Store { return core.NewMemoryStore() }
