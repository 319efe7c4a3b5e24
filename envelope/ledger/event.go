// Package ledger records what happened to each task and attempt, and rebuilds
// a task's state from that record.
//
// An event holds identifiers, times, counts and error types. It never holds a
// prompt, an answer, an error message or a credential.
package ledger

import "time"

// Sink receives events. Append is called from many goroutines, and in order
// for any one task. An attempt whose Dispatch cannot be appended is not sent.
type Sink interface {
	Append(Event) error
}

// Kind says what an event records.
type Kind string

// The kinds of event. Open, Stop, Resume and Close belong to no task.
const (
	Open     Kind = "open"     // an envelope began or reloaded, under Terms
	Intake   Kind = "intake"   // the task's clock began
	Start    Kind = "start"    // a worker took a delivery, under its own Terms or else the latest Open's
	Dispatch Kind = "dispatch" // an attempt crossed the guard
	Unsent   Kind = "unsent"   // it was not sent after all: Stop or the time gate came while its Dispatch was written
	Emit     Kind = "emit"     // its first text went to the caller, and cannot be taken back
	Abandon  Kind = "abandon"  // the task stopped waiting for an attempt
	Reply    Kind = "reply"    // an attempt's outcome came
	Retry    Kind = "retry"    // a layer scheduled another attempt or, with a Reason, could not
	Validate Kind = "validate" // the content check ended; a Reason means that it failed
	Release  Kind = "release"  // the result was handed over
	Withheld Kind = "withheld" // it was not after all: the cutoff came while its Release or Answer was written
	Answer   Kind = "answer"   // the caller was answered
	Stop     Kind = "stop"
	Resume   Kind = "resume"
	Close    Kind = "close"
)

// Disposition is how a task ended. A task has the first that fits.
type Disposition string

// The dispositions, in order of precedence.
const (
	Accepted    Disposition = "accepted"    // released
	Declined    Disposition = "declined"    // never sent
	Stopped     Disposition = "stopped"     // sent, then ended by Stop
	Late        Disposition = "late"        // valid content came, or its check ended, too late to release
	Rejected    Disposition = "rejected"    // content came, and failed the rule
	Unresolved  Disposition = "unresolved"  // some attempt has no observed outcome
	Expired     Disposition = "expired"     // every attempt failed, and the time gate refused another
	Unavailable Disposition = "unavailable" // every attempt failed, and something else forbade another
)

// Reason is why a task was not accepted, or a step refused.
type Reason string

// The reasons.
const (
	ReasonTime       Reason = "time"
	ReasonAllocation Reason = "allocation"
	ReasonAttempts   Reason = "attempts"
	ReasonStop       Reason = "stop"
	ReasonBinding    Reason = "binding"
	ReasonError      Reason = "error"
	ReasonTruncated  Reason = "truncated"
	ReasonContent    Reason = "content"
	ReasonCanceled   Reason = "canceled"
	// ReasonRetryQuota marks a Retry that the SDK's own retry bucket refused.
	ReasonRetryQuota Reason = "sdk-retry-quota"
)

// Layer names the retry layer that made an attempt.
type Layer string

// The layers.
const (
	LayerFirst   Layer = "first"
	LayerSDK     Layer = "sdk"
	LayerApp     Layer = "app"
	LayerGateway Layer = "gateway"
	LayerWorker  Layer = "worker"
)

// InputSource says where an attempt's count of input tokens came from.
type InputSource string

// The sources of an input count.
const (
	InputDeclared  InputSource = "declared"
	InputCounted   InputSource = "counted"
	InputEstimated InputSource = "estimated"
)

// Event is one line of a ledger. Fields that its Kind does not use are zero.
type Event struct {
	Kind Kind      `json:"kind"`
	Time time.Time `json:"time"`
	Task string    `json:"task,omitempty"`
	// Elapsed is measured from the task's intake, on the monotonic clock.
	Elapsed time.Duration `json:"elapsedNs,omitempty"`
	// Call counts the task's calls from 1. In a file of version 1, only a Dispatch has it.
	Call int `json:"call,omitempty"`
	// Attempt counts the task's sends from 1, over all its calls. With Task, it is the attempt's ID.
	Attempt int `json:"attempt,omitempty"`

	Layer Layer `json:"layer,omitempty"`
	// Wait is the delay that a Retry chose, or that the time gate refused in an Answer.
	Wait        time.Duration `json:"waitNs,omitempty"`
	Reason      Reason        `json:"reason,omitempty"`
	Disposition Disposition   `json:"disposition,omitempty"`

	Terms    *Terms    `json:"terms,omitempty"`
	Request  *Request  `json:"request,omitempty"`
	Response *Response `json:"response,omitempty"`
}

// Terms are the settings needed to redo an envelope's decisions from its ledger.
type Terms struct {
	Revision    string        `json:"revision"`
	Deadline    time.Duration `json:"deadlineNs"`
	Allowance   time.Duration `json:"allowanceNs"`
	Validation  time.Duration `json:"validationNs"`
	Margin      time.Duration `json:"marginNs"`
	Linger      time.Duration `json:"lingerNs"`
	MaxAttempts int           `json:"maxAttempts"`
	Calls       int           `json:"calls"`
}

// The names of a configuration's route and of its fallback.
const (
	MainRoute     = "main"
	FallbackRoute = "fallback"
)

// Request describes a dispatched attempt.
type Request struct {
	Revision string `json:"revision"`
	// Route names the route that the attempt took.
	Route       string      `json:"route,omitempty"`
	MaxTokens   int32       `json:"maxTokens"`
	InputTokens int64       `json:"inputTokens"`
	InputSource InputSource `json:"inputSource"`
	Reserved    int64       `json:"reserved"`
}

// Response describes how an attempt ended.
type Response struct {
	Status int `json:"status,omitempty"`
	// Error is the native type, the bare status of an untyped error, "reset" for a
	// connection that failed, or "incomplete" for a stream that ended with no stop event.
	Error      string        `json:"error,omitempty"`
	RequestID  string        `json:"requestId,omitempty"`
	RetryAfter time.Duration `json:"retryAfterNs,omitempty"`
	StopReason string        `json:"stopReason,omitempty"`
	// FirstToken is the time from the dispatch to the first output, and LongestGap the longest
	// pause after that. Both are 0 for a reply that came whole. An Error may follow the first text.
	FirstToken time.Duration `json:"firstTokenNs,omitempty"`
	LongestGap time.Duration `json:"longestGapNs,omitempty"`
	// Usage is nil, and null in a file, when it is UNKNOWN.
	Usage *Usage `json:"usage"`
	// Late is set if the task had stopped waiting.
	Late bool `json:"late,omitempty"`
	// Final is set on a successful reply to the task's last call: a candidate for release.
	Final bool `json:"final,omitempty"`
}

// Usage is what an attempt is known to have cost. It is all zero for a typed
// refusal before inference.
type Usage struct {
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cacheRead,omitempty"`
	CacheWrite int64 `json:"cacheWrite,omitempty"`
	// Units is the quota consumed: input + cache writes + output × burndown.
	Units int64 `json:"units"`
}
