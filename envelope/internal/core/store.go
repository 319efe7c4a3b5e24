package core

import (
	"context"
	"fmt"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Store holds what must be decided once for all workers: the allocation, each
// task's attempt count and release, and Stop. Each method is one atomic
// decision. Any error from Dispatch or Release refuses the work.
type Store interface {
	// Open gives the store its limits. Until ctx ends, the store calls follow
	// when it learns that another Envelope has stopped or resumed it, and at once
	// if it is stopped. A reload calls Open again with the same ctx, and a successor
	// with another. Neither may make the store forget anything.
	Open(ctx context.Context, config Config, follow func(stopped bool)) error
	// Dispatch counts and reserves one attempt. It returns [ErrAlreadyReleased],
	// or else the first [Refusal] that applies of stop, attempts, time and allocation.
	// Of the allocation it checks slots first, and refuses with [ErrSlotsTaken].
	Dispatch(ctx context.Context, claim Claim) (Grant, error)
	// Settle is called once when the wait for an attempt ends, which frees its
	// slot, and once more, marked Late, if its usage becomes known after that.
	// It takes effect even if ctx has ended: ctx bounds only the caller's wait.
	Settle(ctx context.Context, settlement Settlement) error
	// Release marks the grant's task as released. It returns [ErrAlreadyReleased],
	// or a [Refusal] if there has been a Stop since the grant or the cutoff has come.
	Release(ctx context.Context, grant Grant, now time.Time) error
	Stop(ctx context.Context) error
	Resume(ctx context.Context) error
}

// Claim asks for one attempt.
type Claim struct {
	Task string
	// Call counts the task's calls from 0. Each has its own attempt budget.
	Call int
	// Route names the route that the attempt would take.
	Route string
	// Intake and Offline count only on a task's first claim.
	Intake  time.Time
	Offline bool
	Now     time.Time
	// Until is when the wait for the attempt ends at the latest. A shared store
	// frees the slot then, in case the worker has died.
	Until time.Time
	Units int64
}

// Grant is an attempt that has been counted and reserved.
type Grant struct {
	// ID is the store's own name for the attempt's hold.
	ID   uint64
	Task string
	// Attempt counts the task's attempts, and Sends those of this call, this one included.
	Attempt, Sends int
	Units          int64
	// Epoch grows with each Stop.
	Epoch uint64
}

// Settlement says what an attempt counts for from now on.
type Settlement struct {
	Grant Grant
	// Units is the known usage, or the grant's own units while usage is Unknown.
	Units   int64
	Unknown bool
	Late    bool
	// NotBefore, if set, is the end of a delay that the service asked for. The
	// store refuses the task's claims until then, for time.
	NotBefore time.Time
}

// Refusal is a store's decision against an attempt or a release.
type Refusal ledger.Reason

// The refusals.
const (
	RefusedStop       = Refusal(ledger.ReasonStop)
	RefusedAttempts   = Refusal(ledger.ReasonAttempts)
	RefusedTime       = Refusal(ledger.ReasonTime)
	RefusedAllocation = Refusal(ledger.ReasonAllocation)
)

// ErrSlotsTaken is the case of [RefusedAllocation] that a queued task waits out.
var ErrSlotsTaken = fmt.Errorf("%w: every slot is taken", RefusedAllocation)

func (r Refusal) Error() string { return "refused at the guard for " + string(r) }
