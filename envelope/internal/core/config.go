package core

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Config holds the numbers that a charter tested. It has no defaults: print
// one with `cutoff export` and read it with [ParseConfig].
type Config struct {
	// Revision identifies these settings in the ledger.
	Revision string `json:"revision"`
	// Deadline runs from a task's intake to its cutoff.
	Deadline Duration `json:"deadline"`
	// OfflineDeadline, if set, takes its place for an offline task. It is no shorter.
	OfflineDeadline Duration `json:"offlineDeadline,omitzero"`
	// An attempt goes only if Allowance, Validation and Margin together end
	// strictly before the cutoff. Each may be zero.
	Allowance  Duration `json:"allowance"`
	Validation Duration `json:"validation"`
	Margin     Duration `json:"margin"`
	// Calls is the number of usable replies that one task needs.
	Calls      int        `json:"calls"`
	Accept     Accept     `json:"accept"`
	Route      Route      `json:"route"`
	Fallback   *Fallback  `json:"fallback,omitempty"`
	Retry      Retry      `json:"retry"`
	Allocation Allocation `json:"allocation"`
}

// Accept is the content rule that an answer must pass to be released.
type Accept struct {
	StopReasons []string `json:"stopReasons"`
	Contains    []string `json:"contains,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	// NeedsCheck is set when the charter has a CUE shape. This package cannot
	// evaluate one, so it declines any task that brings no Check of its own.
	NeedsCheck bool `json:"needsCheck,omitempty"`
}

// Route is what every request must be bound to.
type Route struct {
	Region string `json:"region"`
	// Model is the ID or ARN that goes on the wire.
	Model string `json:"model"`
	// MaxTokens is the highest ceiling on output, and that of an input that sets none.
	MaxTokens int32 `json:"maxTokens"`
	// Burndown is the number of quota units that one output token costs.
	Burndown int64  `json:"burndown"`
	Tier     string `json:"tier"`
	Caching  bool   `json:"caching"`
	// RequestTokens and ToolTokens are what the model adds to any request, and to one with tools.
	// An estimate takes them where they are above what is known of the model.
	RequestTokens int64 `json:"requestTokens,omitempty"`
	ToolTokens    int64 `json:"toolTokens,omitempty"`
}

// Fallback is an approved second route. The application and worker layers
// retry on it once a task has failed After attempts.
type Fallback struct {
	Route
	After int `json:"after"`
}

// Retry describes every layer that may send a task again. All counts include
// the first attempt.
type Retry struct {
	// MaxAttempts bounds the sends of one call, all layers together.
	MaxAttempts int      `json:"maxAttempts"`
	SDK         SDKRetry `json:"sdk"`
	App         Layer    `json:"app"`
	Gateway     Gateway  `json:"gateway"`
	Worker      Layer    `json:"worker"`
	// AttemptTimeout ends the wait for one attempt. Zero waits until the cutoff.
	AttemptTimeout Duration `json:"attemptTimeout,omitzero"`
	// IdleTimeout is the silence after which a stream is hung up on. Zero waits out any.
	IdleTimeout Duration `json:"idleTimeout,omitzero"`
	// Linger is how long an attempt is listened to after the wait for it ends.
	Linger Duration `json:"linger"`
}

// SDKRetry configures the AWS SDK's own retryer.
type SDKRetry struct {
	Mode     string `json:"mode"`
	Attempts int    `json:"attempts"`
}

// Layer is a retry loop whose wait starts at Backoff and doubles up to 20 s.
type Layer struct {
	Attempts int      `json:"attempts"`
	Backoff  Duration `json:"backoff"`
	// Jitter is "full" or "none".
	Jitter string `json:"jitter"`
}

// Gateway is a resending hop after the client. An envelope makes the resends
// of a guarded one itself, and cannot see those of any other.
type Gateway struct {
	Layer
	Guarded bool `json:"guarded"`
}

// Allocation is the share of the quota that this application allows itself.
// A nil limit is no limit.
type Allocation struct {
	// Units is a fixed batch, or the amount per sliding Window if one is set.
	Units  *int64   `json:"units,omitempty"`
	Window Duration `json:"window,omitzero"`
	// Concurrency bounds the attempts being waited for.
	Concurrency *int `json:"concurrency,omitempty"`
	// Queue bounds the attempts waiting for a slot, in each Envelope.
	Queue int `json:"queue"`
}

// Duration is a [time.Duration] that JSON spells as text, such as "1.5s".
type Duration struct{ time.Duration }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = time.ParseDuration(string(text))
	return err
}

// ParseConfig decodes and validates a configuration.
func ParseConfig(data []byte) (Config, error) {
	var c Config
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&c); err != nil {
		return Config{}, fmt.Errorf("envelope: config: %w", err)
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return Config{}, errors.New("envelope: config: more text follows it: write the file again with cutoff export")
	}
	return c, c.validate()
}

func (c *Config) deadline(offline bool) time.Duration {
	if offline {
		return max(c.Deadline.Duration, c.OfflineDeadline.Duration)
	}
	return c.Deadline.Duration
}

// Units is what input and output tokens cost in quota. Input counts cache writes, and not cache reads.
func (r *Route) Units(input, output int64) int64 { return input + output*r.Burndown }

// reserve is how long before the cutoff the time gate closes.
func (c *Config) reserve() time.Duration {
	return c.Allowance.Duration + c.Validation.Duration + c.Margin.Duration
}

// memory is how long after intake a task is remembered.
func (c *Config) memory(offline bool) time.Duration {
	return c.deadline(offline) + c.Retry.Linger.Duration
}

func (c *Config) terms() *ledger.Terms {
	return &ledger.Terms{
		Revision:    c.Revision,
		Deadline:    c.Deadline.Duration,
		Allowance:   c.Allowance.Duration,
		Validation:  c.Validation.Duration,
		Margin:      c.Margin.Duration,
		Linger:      c.Retry.Linger.Duration,
		MaxAttempts: c.Retry.MaxAttempts,
		Calls:       c.Calls,
	}
}

func (c *Config) validate() error {
	var problems []error
	need := func(ok bool, field, want string) {
		if !ok {
			problems = append(problems, fmt.Errorf("envelope: config: %s must be %s", field, want))
		}
	}
	route := func(name string, r Route) {
		need(r.Region != "", name+".region", "set")
		need(r.Model != "", name+".model", "set")
		need(r.MaxTokens > 0, name+".maxTokens", "at least 1")
		need(r.Burndown > 0, name+".burndown", "at least 1")
		need(r.Tier != "", name+".tier", "set")
	}
	layer := func(name string, l Layer) {
		need(l.Attempts > 0, name+".attempts", "at least 1")
		need(l.Backoff.Duration >= 0, name+".backoff", "0s or more")
		need(l.Jitter == "full" || l.Jitter == "none", name+".jitter", `"full" or "none"`)
	}

	need(c.Deadline.Duration > 0, "deadline", "above 0s")
	offline := c.OfflineDeadline.Duration
	need(offline == 0 || offline >= c.Deadline.Duration, "offlineDeadline", "at least deadline")
	need(c.Allowance.Duration >= 0, "allowance", "0s or more")
	need(c.Validation.Duration >= 0, "validation", "0s or more")
	need(c.Margin.Duration >= 0, "margin", "0s or more")
	need(c.Calls > 0, "calls", "at least 1")
	need(len(c.Accept.StopReasons) > 0, "accept.stopReasons", "a list of at least one")
	route("route", c.Route)
	if c.Fallback != nil {
		route("fallback", c.Fallback.Route)
		need(c.Fallback.After > 0, "fallback.after", "at least 1")
	}

	r := c.Retry
	need(r.MaxAttempts > 0, "retry.maxAttempts", "at least 1")
	need(r.SDK.Mode == "standard" || r.SDK.Mode == "adaptive", "retry.sdk.mode", `"standard" or "adaptive"`)
	need(r.SDK.Attempts > 0, "retry.sdk.attempts", "at least 1")
	layer("retry.app", r.App)
	layer("retry.gateway", r.Gateway.Layer)
	layer("retry.worker", r.Worker)
	need(r.AttemptTimeout.Duration >= 0, "retry.attemptTimeout", "0s or more")
	need(r.IdleTimeout.Duration >= 0, "retry.idleTimeout", "0s or more")
	need(r.Linger.Duration >= 0, "retry.linger", "0s or more")

	a := c.Allocation
	need(a.Units == nil || *a.Units >= 0, "allocation.units", "0 or more")
	need(a.Concurrency == nil || *a.Concurrency > 0, "allocation.concurrency", "at least 1")
	need(a.Window.Duration >= 0, "allocation.window", "0s or more")
	need(a.Window.Duration == 0 || a.Units != nil, "allocation.units", "set when there is a window")
	need(a.Queue >= 0, "allocation.queue", "0 or more")
	return errors.Join(problems...)
}
