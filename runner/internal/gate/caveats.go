package gate

import (
	"slices"

	"github.com/cutoff/cutoff/runner/internal/record"
)

// Caveats lists what the user chose to leave out of a record's pass. Any other verdict has none.
func Caveats(r *record.Record) (caveats []string) {
	if r.Decision.Kind != record.Bounded {
		return nil
	}
	if r.Results.Exploration == nil {
		caveats = append(caveats, "nothing was explored, so no ordering beyond the fixtures and scripts was tried")
	}
	has := func(name string) bool {
		return slices.ContainsFunc(r.Inputs, func(input record.Input) bool { return input.Name == name })
	}
	if has("workload.runsPerDay") {
		caveats = append(caveats, "the rate holds for as long and as often as the workload says, and not all day")
	}
	return caveats
}
