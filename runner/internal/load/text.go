package load

import (
	"fmt"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/objective"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// Counts writes counts, largest first, as "3 late, 1 rejected".
func Counts[K ~string](counts map[K]int) string {
	var parts []string
	for _, key := range Ranked(counts) {
		if counts[key] > 0 {
			parts = append(parts, text.Number(counts[key])+" "+string(key))
		}
	}
	return strings.Join(parts, ", ")
}

// Shares writes each cause's losses as a share of tasks.
func Shares(losses map[objective.Cause]int, tasks int) string {
	var parts []string
	for _, cause := range Ranked(losses) {
		parts = append(parts, fmt.Sprintf("%s to %v", text.Percent(share(losses[cause], tasks)), cause))
	}
	return strings.Join(parts, "; ")
}
