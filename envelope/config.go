package envelope

import "github.com/cutoff/cutoff/envelope/internal/core"

// The configuration, whose fields are those of `cutoff export`.
type (
	// Config holds the numbers that a charter tested. It has no defaults: print
	// one with `cutoff export` and read it with [ParseConfig].
	Config = core.Config
	// Accept is the content rule that an answer must pass to be released.
	Accept = core.Accept
	// Route is what every request must be bound to.
	Route = core.Route
	// Fallback is an approved second route.
	Fallback = core.Fallback
	// Retry describes every layer that may send a task again.
	Retry = core.Retry
	// SDKRetry configures the AWS SDK's own retryer.
	SDKRetry = core.SDKRetry
	// Layer is a retry loop whose wait starts at Backoff and doubles up to 20 s.
	Layer = core.Layer
	// Gateway is a resending hop after the client.
	Gateway = core.Gateway
	// Allocation is the share of the quota that this application allows itself.
	Allocation = core.Allocation
	// Duration is a [time.Duration] that JSON spells as text, such as "1.5s".
	Duration = core.Duration
)

// ParseConfig reads the output of `cutoff export`. It refuses unknown fields,
// since a misspelt limit would otherwise be no limit.
func ParseConfig(data []byte) (Config, error) { return core.ParseConfig(data) }
