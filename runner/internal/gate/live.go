package gate

import (
	"github.com/cutoff/cutoff/runner/internal/record"
	"github.com/cutoff/cutoff/runner/internal/script"
)

// demandLive judges the live observations of the record in a folder, whose files have been verified.
func demandLive(_ string, r *record.Record) []record.Check {
	observed := record.Unknown + ": every figure is simulated"
	if r.Live != nil {
		observed = "the record names a window, but has no evidence from it"
	}
	return []record.Check{check("live", script.Unverified, "observed on the service", observed, "run an authorised live exercise")}
}
