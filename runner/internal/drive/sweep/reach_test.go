package sweep_test

import (
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/drive/sweep"
)

func TestSearchStopsShortOfWhatMemoryCannotHold(t *testing.T) {
	options := quick
	options.MaxRate = 1e7
	r := run(t, loose(t, quota("rpm", 60)), options)
	if r.Rate == nil || !strings.Contains(text(r), "no rate above") {
		t.Errorf("want a rate, and a note of the highest: %s", text(r))
	}
}

// Played end to end, or held steady, a workload can need far more than it does as written.
func TestOwnWorkloadThatFitsIsNeverRefused(t *testing.T) {
	bench := loose(t, "task.deadline=2h", "workload.duration=null", `workload.phases=[{name: "peak", duration: "1m", rate: 50000}]`)
	if _, err := sweep.RealTime(bench, quick); err != nil {
		t.Error(err)
	}
}
