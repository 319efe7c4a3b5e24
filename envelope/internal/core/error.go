package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Error is what the caller gets of a task that was not released.
type Error struct {
	Task        string
	Disposition ledger.Disposition
	Reason      ledger.Reason
	// Cause wraps the SDK's last error if there was one, so [errors.As] finds the native type.
	Cause error
}

func (e *Error) Error() string {
	if e.Reason == "" {
		return fmt.Sprintf("envelope: task %q: %v", e.Task, e.Cause)
	}
	return fmt.Sprintf("envelope: task %q %s (%s): %v", e.Task, e.Disposition, e.Reason, e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }

// ErrAlreadyReleased is the cause of the error for a task that an earlier
// delivery has released. A queue consumer should acknowledge the message.
var ErrAlreadyReleased = errors.New("an earlier delivery released it")

// ErrIncomplete is the cause of the error for a stream that ended with no stop event.
var ErrIncomplete = errors.New("the stream ended before the answer did")

// Invalid is the error for a task that cannot even be taken in.
func Invalid(id string, cause error) *Error {
	return &Error{Task: id, Disposition: ledger.Declined, Reason: ledger.ReasonError, Cause: cause}
}

var (
	errStopped        = errors.New("stopped")
	errCutoff         = errors.New("the cutoff came")
	errTimeGate       = errors.New("too little time is left for an attempt")
	errAttempts       = errors.New("no attempts are left")
	errNoSlot         = errors.New("every slot and place in the queue is taken")
	errAttemptTimeout = errors.New("no reply within retry.attemptTimeout")
	errEmitPanicked   = errors.New("the caller's Emit did not return")
	errIdle           = errors.New("the stream was silent for retry.idleTimeout")
)

// ending is why a delivery ended without a release.
type ending struct {
	reason ledger.Reason
	cause  error
	// wait is the delay that the time gate refused.
	wait time.Duration
}

func (e *ending) Error() string { return e.cause.Error() }

// RetryableError tells any retryer that asks not to try again.
func (e *ending) RetryableError() bool { return false }
