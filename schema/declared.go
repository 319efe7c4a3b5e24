package schema

import (
	"maps"
	"strings"

	"cuelang.org/go/cue"
)

// retryCounts are the fields by which a charter can say that a call is sent again.
var retryCounts = []string{
	"retry.maxAttempts", "retry.sdk.attempts", "retry.app.attempts", "retry.gateway.attempts", "retry.worker.attempts",
}

// DeclaresRetries reports whether the charter itself, and not a default, says that a failed call is sent again.
func (c *Charter) DeclaresRetries() bool {
	r := c.Retry
	if r.MaxAttempts == 1 || r.SDK.Attempts*r.App.Attempts*r.Gateway.Attempts*r.Worker.Attempts == 1 {
		return false
	}
	counts := []int{r.MaxAttempts, r.SDK.Attempts, r.App.Attempts, r.Gateway.Attempts, r.Worker.Attempts}
	for i, field := range retryCounts {
		if c.written[field] && counts[i] > 1 {
			return true
		}
	}
	return false
}

// writtenCounts finds the retry counts that a vetted file settles, whether by a literal or a reference.
func writtenCounts(vetted cue.Value) map[string]bool {
	written := map[string]bool{}
	for _, field := range retryCounts {
		written[field] = vetted.LookupPath(cue.ParsePath("charter." + field)).IsConcrete()
	}
	return written
}

// withAssignment updates those for an assignment to path, which has left its top-level field as section.
func withAssignment(written map[string]bool, path string, section any) map[string]bool {
	updated := map[string]bool{}
	maps.Copy(updated, written)
	for _, field := range retryCounts {
		if !within(field, path) {
			continue
		}
		value := section
		for _, name := range strings.Split(field, ".")[1:] {
			fields, _ := value.(map[string]any)
			value = fields[name]
		}
		updated[field] = value != nil
	}
	return updated
}
