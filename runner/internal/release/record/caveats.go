package record

import (
	"fmt"
	"strings"
)

// Caveats lists what the user chose to leave out of a record's pass. Any other verdict has none.
func (r *Record) Caveats() (caveats []string) {
	if r.Decision.Kind != Bounded {
		return nil
	}
	if r.Results.Exploration == nil {
		caveats = append(caveats, "nothing was explored, so no ordering beyond the fixtures and scripts was tried")
	}
	inputs := map[string]string{}
	for _, input := range r.Inputs {
		inputs[input.Name] = strings.Trim(input.Value, `"`)
	}
	if inputs["service.refill"] == "bucket" {
		caveats = append(caveats,
			"the quota is taken to refill as a bucket, the most lenient of the rules that AWS might use")
	}
	if inputs["workload.trace.cut"] == "true" && r.Decision.RateFrom == FromLoad {
		caveats = append(caveats, "the trace was played only as far as the workload's duration or phases")
	}
	if inputs["workload.runsPerDay"] != "" {
		caveats = append(caveats, "the rate holds for as long and as often as the workload says, and not all day")
	}
	for _, c := range r.Challenges {
		if c.Response == "" {
			caveats = append(caveats, fmt.Sprintf("a challenge by %q has no response", c.By))
		}
	}
	return caveats
}
