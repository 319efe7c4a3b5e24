// Package wire describes what can be seen of a subject from outside: what the
// inert Bedrock received and replied, and what each caller was handed. The
// rules judge a stream of these events, which hold no prompts or answers.
package wire

import "time"

// Kind says what was observed.
type Kind string

// The kinds of observation.
const (
	Intake     Kind = "intake"   // a task's clock began
	Deliver    Kind = "deliver"  // the subject was given the task
	Sent       Kind = "send"     // a request to a model arrived
	Token      Kind = "token"    // a stream's first text went to its client
	Shown      Kind = "text"     // a reply's text went to the caller before the answer: the first piece, and any that the rules heed
	Replied    Kind = "reply"    // the service finished a request, heard or not
	HangUp     Kind = "hangup"   // the client went away before its reply
	Answered   Kind = "answer"   // a delivery returned
	Stopping   Kind = "stopping" // the subject was told to stop
	Stop       Kind = "stop"     // the Stop boundary
	Resume     Kind = "resume"
	Restart    Kind = "restart"    // the subject was replaced by a new one
	Foreign    Kind = "foreign"    // a request for anything but a model
	Unmodelled Kind = "unmodelled" // a request to a model, in an operation or a format that is not simulated
	End        Kind = "end"        // no caller is waited for any longer
)

// Event is one observation.
type Event struct {
	// At is the time since the run began.
	At   time.Duration `json:"atNs"`
	Kind Kind          `json:"kind"`
	Task string        `json:"task,omitempty"`
	// Call, on a Sent, counts the task's calls from 1. It is what the rules could tell at that moment:
	// equal sends that run side by side count as one call until one is answered. A log that none has judged lacks it.
	Call int `json:"call,omitempty"`
	// Number counts the task's attempts from 1 over all its calls, or its deliveries in a Deliver or an Answered.
	Number int `json:"number,omitempty"`
	// Slice and Phase place an Intake in its workload.
	Slice string `json:"slice,omitempty"`
	Phase string `json:"phase,omitempty"`
	// Offline and Input give an Intake's class and its input tokens.
	Offline bool  `json:"offline,omitempty"`
	Input   int64 `json:"input,omitempty"`

	Request *Request `json:"request,omitempty"`
	Reply   *Reply   `json:"reply,omitempty"`
	Answer  *Answer  `json:"answer,omitempty"`
}

// Request is what a send asked for.
type Request struct {
	// Operation is empty for Converse.
	Operation string `json:"operation,omitempty"`
	// Embedding is set if it asks for vectors, and so has no output and no ceiling.
	Embedding bool `json:"embedding,omitempty"`
	// Route names the charter's route that it draws on.
	Route  string `json:"route,omitempty"`
	Region string `json:"region,omitempty"`
	Model  string `json:"model,omitempty"`
	// MaxTokens is the ceiling on the wire, or the assumed one if NoCeiling is set.
	MaxTokens int64  `json:"maxTokens,omitempty"`
	NoCeiling bool   `json:"noCeiling,omitempty"`
	Tier      string `json:"tier,omitempty"`
	Caching   bool   `json:"caching,omitempty"`
	// Guardrail is set if the request names one.
	Guardrail bool `json:"guardrail,omitempty"`
	// Input counts cache writes, and not cache reads.
	Input int64 `json:"input,omitempty"`
	// Unforeseen is the part of Input that its sender could not see: cache reads that missed, and
	// earlier replies' tokens beyond their text.
	Unforeseen int64 `json:"unforeseen,omitempty"`
	// Unsized is a kind of block, such as "document", whose tokens are not known.
	Unsized string `json:"unsized,omitempty"`
	// MessageBytes and SystemBytes measure the text that was really sent.
	MessageBytes int `json:"messageBytes,omitempty"`
	SystemBytes  int `json:"systemBytes,omitempty"`

	// Invocation numbers the task's calls into its SDK from 1, and SDKAttempt the sends within one.
	Invocation int    `json:"invocation,omitempty"`
	SDKAttempt int    `json:"sdkAttempt,omitempty"`
	SDK        string `json:"sdk,omitempty"`
	// Body numbers the task's distinct request bodies, when a task has several calls.
	Body int `json:"body,omitempty"`
}

// The names of a charter's route and of its fallback.
const (
	MainRoute     = "main"
	FallbackRoute = "fallback"
)

// The operations other than Converse.
const (
	ConverseStream = "ConverseStream"
	InvokeModel    = "InvokeModel"
	InvokeStream   = "InvokeModelWithResponseStream"
)

// Streams reports whether it asks for its reply in pieces.
func (r *Request) Streams() bool { return r.Operation == ConverseStream || r.Operation == InvokeStream }

// Held is what the service holds of its quota while the request runs.
func (r *Request) Held() int64 { return r.Input + r.MaxTokens }

// Units is what input and output tokens cost in quota. Input counts cache writes, and not cache reads.
func Units(input, output, burndown int64) int64 { return input + output*burndown }

// Reply is how the service ended an attempt, which began with its Sent.
type Reply struct {
	Status int `json:"status,omitempty"`
	// Error is the native type, the bare status of an untyped error, [Reset] or [Incomplete].
	Error      string        `json:"error,omitempty"`
	Cause      Cause         `json:"cause,omitempty"`
	RetryAfter time.Duration `json:"retryAfterNs,omitempty"`
	StopReason string        `json:"stopReason,omitempty"`
	// FirstToken is the time from the send to the first text, and LongestGap the longest
	// pause after that. Both are 0 for a reply that came whole. An Error may follow the first text.
	FirstToken time.Duration `json:"firstTokenNs,omitempty"`
	LongestGap time.Duration `json:"longestGapNs,omitempty"`
	Usage      *Usage        `json:"usage,omitempty"`
	// BadContent is set if the text fails the charter's content rule.
	BadContent bool `json:"badContent,omitempty"`
	// Overheld is set on a throttle for tokens a minute that came of holding more than was used.
	Overheld bool `json:"overheld,omitempty"`
	// Unheard is set if the client had hung up.
	Unheard bool `json:"unheard,omitempty"`
}

// Usage is a reply's count of tokens. Input excludes both kinds of cached token.
type Usage struct {
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cacheRead,omitempty"`
	CacheWrite int64 `json:"cacheWrite,omitempty"`
}

// Units is what the reply settles at.
func (u *Usage) Units(burndown int64) int64 { return Units(u.Input+u.CacheWrite, u.Output, burndown) }

// Cause is why the service gave an error, which a real client could not see.
type Cause string

// The causes of an error.
const (
	CauseScripted  Cause = "scripted"
	CauseInvalid   Cause = "invalid"
	CauseTPM       Cause = "tpm"
	CauseNeighbour Cause = "neighbour" // it would have fitted but for other consumers
	CauseRPM       Cause = "rpm"
	CauseDaily     Cause = "daily"
	CauseCapacity  Cause = "capacity"
	CauseOutage    Cause = "outage"
)

// Answer is what a caller was handed.
type Answer struct {
	Released bool `json:"released,omitempty"`
	Degraded bool `json:"degraded,omitempty"`
	// Reason is the subject's own, if it gave one of the documented reasons.
	Reason string `json:"reason,omitempty"`
	// Blames is the native error type that the subject's failure names, if any.
	Blames string `json:"blames,omitempty"`
	// RetryQuota is set if the SDK's own retry bucket refused the last retry.
	RetryQuota bool `json:"retryQuota,omitempty"`
	// Flaw says how released text fails the content rule.
	Flaw string `json:"flaw,omitempty"`
	// Untraced is set if the released text is not that of any reply, and the charter does not say that it is derived.
	Untraced bool `json:"untraced,omitempty"`
	// Restarts is set if the caller's text begins a reply twice, and Garbled if it has lost a piece of one.
	Restarts bool `json:"restarts,omitempty"`
	Garbled  bool `json:"garbled,omitempty"`
	// Unread is set if the answer went to the caller in events whose text could not be found.
	Unread bool `json:"unread,omitempty"`
	// Quotes lists the replies whose markers are in the released text.
	Quotes []Ref `json:"quotes,omitempty"`
}

// Ref names one send.
type Ref struct {
	Task   string `json:"task"`
	Number int    `json:"number"`
}

// The errors that have neither a type nor a status.
const (
	// Reset is a connection that was reset.
	Reset = "reset"
	// Incomplete is a stream whose body ended with no stop event.
	Incomplete = "incomplete"
)

// Errors gives the HTTP status of each native error type.
var Errors = map[string]int{
	"ThrottlingException":                 429,
	"ModelNotReadyException":              429,
	"ServiceUnavailableException":         503,
	"InternalServerException":             500,
	"ModelTimeoutException":               408,
	"ModelErrorException":                 424,
	"ModelStreamErrorException":           424,
	"ValidationException":                 400,
	"ServiceQuotaExceededException":       400,
	"AccessDeniedException":               403,
	"UnrecognizedClientException":         403,
	"ExpiredTokenException":               403,
	"InvalidSignatureException":           403,
	"IncompleteSignatureException":        403,
	"MissingAuthenticationTokenException": 403,
	"ResourceNotFoundException":           404,
}

// Header is the first line of a saved log of observations.
var Header = struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}{"cutoff-wire", 2}
