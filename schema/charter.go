// Package schema loads and vets charters, and checks observed outcomes against
// a user's constraints. schema.cue alone decides what is valid; the Go code
// applies it and explains each refusal.
package schema

import (
	"cmp"
	"iter"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/schema/models"
)

// Duration is a span of time, spelt as text such as "1.5s".
type Duration = envelope.Duration

// Charter is a vetted charter with its defaults filled in. schema.cue
// documents each field. Treat it as read-only: [Charter.Set] makes a changed copy.
type Charter struct {
	Task              Task                `json:"task"`
	Route             Route               `json:"route"`
	Subject           *Subject            `json:"subject,omitempty"`
	Retry             envelope.Retry      `json:"retry"`
	Allocation        envelope.Allocation `json:"allocation"`
	Quotas            Quotas              `json:"quotas"`
	Service           Service             `json:"service"`
	Workload          *Workload           `json:"workload,omitempty"`
	Objective         *Objective          `json:"objective,omitempty"`
	Waive             map[string]string   `json:"waive,omitempty"`
	AcceptAssumptions string              `json:"acceptAssumptions,omitempty"`
	Challenges        []Challenge         `json:"challenges,omitempty"`
	Exercise          *Exercise           `json:"exercise,omitempty"`

	// File is the path that the charter was read from. Paths in it are relative to that folder.
	File string `json:"-"`

	lines lineIndex
	// overridden lists the paths whose values came from Set, and so have no line.
	overridden []string
	// written has the retry counts that do not come from a default.
	written map[string]bool
}

// Challenge is what a reviewer has put against the evidence.
type Challenge struct {
	By   string `json:"by"`
	Text string `json:"text"`
	// Response is empty while the challenge is open.
	Response string `json:"response,omitempty"`
}

// Task says when one task is done, and by when.
type Task struct {
	Name     string   `json:"name,omitempty"`
	Deadline Duration `json:"deadline"`
	// FirstToken is 0 if the charter promises none.
	FirstToken Duration `json:"firstToken,omitzero"`
	// Allowance is 0 if the charter sets none aside.
	Allowance  Duration    `json:"allowance,omitzero"`
	Validation Duration    `json:"validation"`
	Margin     Duration    `json:"margin"`
	Calls      int         `json:"calls"`
	Overhead   Duration    `json:"overhead"`
	Accept     Accept      `json:"accept"`
	Offline    OfflineTask `json:"offline,omitzero"`
}

// DeadlineOf gives that of an offline task, or of an interactive one.
func (t Task) DeadlineOf(offline bool) time.Duration {
	if offline {
		return cmp.Or(t.Offline.Deadline.Duration, t.Deadline.Duration)
	}
	return t.Deadline.Duration
}

// OfflineTask is what differs for offline tasks. A zero deadline is that of the others.
type OfflineTask struct {
	Deadline Duration `json:"deadline"`
}

// Accept is the content rule.
type Accept struct {
	StopReasons []string `json:"stopReasons"`
	Contains    Strings  `json:"contains,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	// Shape is CUE source that a JSON answer must satisfy.
	Shape string `json:"shape,omitempty"`
	// Derived is set if what is released need not be the answer's own words.
	Derived bool `json:"derived,omitempty"`
}

// Target is a model, and how it is called.
type Target struct {
	Region    string `json:"region"`
	Model     string `json:"model"`
	Profile   string `json:"profile,omitempty"`
	MaxTokens int32  `json:"maxTokens"`
	Burndown  int64  `json:"burndown"`
	Tier      string `json:"tier"`
	Caching   bool   `json:"caching"`
	Tokens    Tokens `json:"tokens,omitzero"`
}

// Tokens are input sizes that cutoff cannot work out from a request. Each is nil unless the charter gives it.
type Tokens struct {
	Request  *int64 `json:"request,omitempty"`
	Tools    *int64 `json:"tools,omitempty"`
	Image    *int64 `json:"image,omitempty"`
	Document *int64 `json:"document,omitempty"`
	Video    *int64 `json:"video,omitempty"`
	Audio    *int64 `json:"audio,omitempty"`
}

// WireModel returns the ID or ARN that requests name.
func (t Target) WireModel() string { return cmp.Or(t.Profile, t.Model) }

// Format is that of the model's bodies under InvokeModel, and empty if it is not modelled.
func (t Target) Format() models.Format { return models.FormatOf(t.Model, nil) }

// Operation is the one that cutoff's own envelope calls.
func (c *Charter) Operation() string {
	switch {
	case c.Route.Operation != "":
		return c.Route.Operation
	case c.Route.Format().Embeds():
		return "InvokeModel"
	case c.Task.FirstToken.Duration > 0:
		return "ConverseStream"
	}
	return "Converse"
}

// Route is the route under test.
type Route struct {
	Target
	Operation string            `json:"operation,omitempty"`
	Account   string            `json:"account,omitempty"`
	Caller    string            `json:"caller,omitempty"`
	Revisions map[string]string `json:"revisions,omitempty"`
	Fallback  *Fallback         `json:"fallback,omitempty"`
}

// Fallback is an approved second route with quotas of its own.
type Fallback struct {
	Target
	After   int      `json:"after"`
	Quotas  Quotas   `json:"quotas"`
	Latency *Latency `json:"latency,omitempty"`
}

// Subject is the application under test.
type Subject struct {
	// Kind is "envelope", "go", "process" or "http".
	Kind string `json:"kind"`
	// Command is a shell-style command line if it has one element, else the words themselves.
	Command      Strings           `json:"command,omitempty"`
	HTTP         *HTTP             `json:"http,omitempty"`
	Env          map[string]string `json:"env,omitempty"`
	Sources      []string          `json:"sources,omitempty"`
	Ignore       []string          `json:"ignore,omitempty"`
	Config       []string          `json:"config,omitempty"`
	Deduplicates bool              `json:"deduplicates,omitempty"`
	Startup      Duration          `json:"startup"`
	Cores        float64           `json:"cores,omitempty"`
	Timeless     []string          `json:"timeless,omitempty"`
}

// Cores is subject.cores, or else 1.
func (c *Charter) Cores() float64 {
	if c.Subject == nil || c.Subject.Cores == 0 {
		return 1
	}
	return c.Subject.Cores
}

// HTTP says how to give a task to an HTTP service. Numbers in Body are
// [encoding/json.Number] values, so that they keep every digit.
type HTTP struct {
	Ready    string            `json:"ready,omitempty"`
	Path     string            `json:"path"`
	Method   string            `json:"method"`
	Headers  map[string]string `json:"headers,omitempty"`
	Body     any               `json:"body,omitempty"`
	Result   string            `json:"result,omitempty"`
	Degraded string            `json:"degraded,omitempty"`
	Stream   HTTPStream        `json:"stream,omitzero"`
	Stop     string            `json:"stop,omitempty"`
	Resume   string            `json:"resume,omitempty"`
}

// HTTPStream says how to read a service's events. Any field may be empty.
type HTTPStream struct {
	Text    string `json:"text,omitempty"`
	Failure string `json:"failure,omitempty"`
	Done    string `json:"done,omitempty"`
}

// Tells reports whether the service is given a placeholder, such as "{task}". A nil HTTP gives all.
func (h *HTTP) Tells(placeholder string) bool {
	return h == nil || h.Body == nil || strings.Contains(jsonText([]any{h.Path, h.Headers, h.Body}), placeholder)
}

// TellsIntake is false if the subject is an HTTP service that is not told how long a task has
// already waited. Its deadline then runs from the request, and time in a queue is not tested.
func (c *Charter) TellsIntake() bool { return c.Subject == nil || c.Subject.HTTP.Tells("{deadlineMs}") }

// Quotas are the service's limits on one route.
type Quotas struct {
	TPM   Quota `json:"tpm"`
	RPM   Quota `json:"rpm"`
	Daily Quota `json:"daily"`
	// OtherConsumers is the tokens a minute that others draw from the same quota.
	OtherConsumers Quota `json:"otherConsumers"`
}

// Others is the tokens a minute that other consumers are known to draw.
func (q Quotas) Others() int64 { return *cmp.Or(q.OtherConsumers.Value, new(int64)) }

// TokenRoom is the tokens a minute that other consumers leave, or nil for no limit.
func (q Quotas) TokenRoom() *int64 {
	if q.TPM.Value == nil {
		return nil
	}
	return new(max(*q.TPM.Value-q.Others(), 0))
}

// All yields each quota, with the name of its field.
func (q Quotas) All() iter.Seq2[string, Quota] {
	return func(yield func(string, Quota) bool) {
		_ = yield("tpm", q.TPM) && yield("rpm", q.RPM) && yield("daily", q.Daily) &&
			yield("otherConsumers", q.OtherConsumers)
	}
}

// Quota is UNKNOWN (the zero value), known not to apply, or a figure with its evidence.
type Quota struct {
	None      bool   `json:"-"`
	Value     *int64 `json:"value"`
	Source    string `json:"source"`
	Code      string `json:"code,omitempty"`
	Name      string `json:"name,omitempty"`
	Collected string `json:"collected,omitempty"`
}

// Unknown reports whether nothing is known of the quota.
func (q Quota) Unknown() bool { return !q.None && q.Value == nil }

// Service is what the inert Bedrock assumes.
type Service struct {
	Refill           string   `json:"refill"`
	Latency          *Latency `json:"latency,omitempty"`
	Headers          string   `json:"headers,omitempty"`
	Answer           *Answer  `json:"answer,omitempty"`
	OtherAnswer      string   `json:"otherAnswer,omitempty"`
	DefaultMaxTokens int32    `json:"defaultMaxTokens"`
}

// Latency models how long a reply takes.
type Latency struct {
	Base           Duration `json:"base"`
	PerOutputToken Duration `json:"perOutputToken"`
	PerInputToken  Duration `json:"perInputToken"`
	// Spread is the sigma of a log-normal factor whose median is 1.
	Spread float64 `json:"spread"`
	// Source is "measured" or "assumed".
	Source string `json:"source"`
}

// Answer is the inert Bedrock's reply: Text, or a call of Tool with Input.
type Answer struct {
	Text  string `json:"text,omitempty"`
	Tool  string `json:"tool,omitempty"`
	Input any    `json:"input,omitempty"`
}

// Strings is a list that a charter may also spell as one string.
type Strings []string
