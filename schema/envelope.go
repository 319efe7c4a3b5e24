package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/cutoff/cutoff/envelope"
)

// Envelope returns the configuration that runs this charter's numbers.
func (c *Charter) Envelope() envelope.Config {
	config := envelope.Config{
		Deadline:        c.Task.Deadline,
		OfflineDeadline: c.Task.Offline.Deadline,
		Allowance:       c.Task.Allowance,
		Validation:      c.Task.Validation,
		Margin:          c.Task.Margin,
		Calls:           c.Task.Calls,
		Accept: envelope.Accept{
			StopReasons: slices.Clone(c.Task.Accept.StopReasons),
			Contains:    slices.Clone(c.Task.Accept.Contains),
			Pattern:     c.Task.Accept.Pattern,
			NeedsCheck:  c.Task.Accept.Shape != "",
		},
		Route:      c.Route.binding(),
		Retry:      c.Retry,
		Allocation: c.Allocation,
	}
	if fallback := c.Route.Fallback; fallback != nil {
		config.Fallback = &envelope.Fallback{Route: fallback.binding(), After: fallback.After}
	}
	sum := sha256.Sum256([]byte(jsonText(config)))
	config.Revision = hex.EncodeToString(sum[:6])
	return config
}

func (t Target) binding() envelope.Route {
	return envelope.Route{
		Region:        t.Region,
		Model:         t.WireModel(),
		MaxTokens:     t.MaxTokens,
		Burndown:      t.Burndown,
		Tier:          t.Tier,
		Caching:       t.Caching,
		RequestTokens: *cmp.Or(t.Tokens.Request, new(int64)),
		ToolTokens:    *cmp.Or(t.Tokens.Tools, new(int64)),
	}
}
