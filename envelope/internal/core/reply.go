package core

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

const (
	errorReset      = "reset"
	errorIncomplete = "incomplete"
	// maxLabel bounds text from the service that reaches the ledger.
	maxLabel = 128
	// maxRetryAfter keeps an absurd header from overflowing a duration.
	maxRetryAfter = 365 * 24 * time.Hour
)

// Reply is how an attempt ended, as its adapter read it.
type Reply struct {
	// Status is 0 if the connection failed.
	Status int
	Header http.Header
	// Err is set for any end but a whole answer, and ErrorType is the service's name for it, if it gave one.
	Err       error
	ErrorType string

	StopReason string
	// Usage is nil for UNKNOWN. Its Units are left to the core.
	Usage *ledger.Usage
	// FirstToken and LongestGap are as in the ledger.
	FirstToken, LongestGap time.Duration
}

// describe gives a reply its ledger form.
func (a *Attempt) describe(reply Reply) *ledger.Response {
	response := &ledger.Response{
		Status:     reply.Status,
		RequestID:  label(reply.Header.Get("X-Amzn-Requestid")),
		FirstToken: reply.FirstToken,
		LongestGap: reply.LongestGap,
		Usage:      a.Route.charge(reply.Usage),
	}
	if reply.Err == nil {
		response.StopReason = label(reply.StopReason)
		response.Final = a.Call.Final()
		return response
	}
	response.Error = reply.errorName()
	response.RetryAfter = retryAfter(reply.Header)
	if response.Usage == nil && reply.FirstToken == 0 && comesBeforeInference(response.Error) {
		response.Usage = &ledger.Usage{}
	}
	return response
}

func (r *Reply) errorName() string {
	switch {
	case r.Status == 0:
		return errorReset
	case r.ErrorType != "":
		return label(r.ErrorType)
	case errors.Is(r.Err, ErrIncomplete):
		return errorIncomplete
	case r.Status < http.StatusMultipleChoices:
		return "DeserializationError"
	}
	return strconv.Itoa(r.Status)
}

// comesBeforeInference lists the errors that are known to cost nothing. Any other may have been paid for.
func comesBeforeInference(errorType string) bool {
	switch errorType {
	case "ThrottlingException", "ModelNotReadyException", "ValidationException", "ResourceNotFoundException",
		"AccessDeniedException", "UnrecognizedClientException", "ExpiredTokenException",
		"InvalidSignatureException", "IncompleteSignatureException", "MissingAuthenticationTokenException":
		return true
	}
	return false
}

func label(text string) string { return text[:min(len(text), maxLabel)] }

func isRetryable(r *ledger.Response) bool {
	switch r.Error {
	case "ModelTimeoutException":
		return false
	case errorReset, errorIncomplete:
		return true
	case "ThrottlingException", "ServiceUnavailableException", "InternalServerException", "ModelStreamErrorException":
		// Within a stream, they have the status of a success.
		return true
	}
	return r.Status == http.StatusTooManyRequests || r.Status >= http.StatusInternalServerError
}

// charge fills in the units. Usage that cannot be true is UNKNOWN.
func (r *Route) charge(u *ledger.Usage) *ledger.Usage {
	if u == nil || min(u.Input, u.Output, u.CacheRead, u.CacheWrite) < 0 {
		return nil
	}
	u.Units = r.Units(u.Input+u.CacheWrite, u.Output)
	return u
}

// retryAfter is the longer of Retry-After (seconds or a date), which the SDK
// never reads, and x-amz-retry-after (milliseconds), which it caps.
func retryAfter(header http.Header) (wait time.Duration) {
	number := func(text string, unit time.Duration) time.Duration {
		if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
			return time.Duration(min(n*float64(unit), float64(maxRetryAfter)) + 0.5)
		}
		return 0
	}
	if text := header.Get("Retry-After"); text != "" {
		wait = number(text, time.Second)
		if date, err := http.ParseTime(text); err == nil {
			wait = min(time.Until(date), maxRetryAfter)
		}
	}
	if text := header.Get("X-Amz-Retry-After"); text != "" {
		wait = max(wait, number(text, time.Millisecond))
	}
	return max(wait, 0)
}
