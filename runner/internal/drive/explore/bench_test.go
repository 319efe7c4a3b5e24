package explore

import (
	"flag"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

// TestCost is a benchmark, and runs only with -bench. It has the form of a test
// since a virtual clock needs a *testing.T.
//
// It sets whole schedules, from their making to their judgement, beside as many
// bare calls as they had sends. Short batches alternate, so that noise falls on both alike.
func TestCost(t *testing.T) {
	if flag.Lookup("test.bench").Value.String() == "" {
		t.Skip("a benchmark: run it with -bench . -run TestCost -v")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// The envelope stands in with a prompt that is only a marker, so the bare call has the same.
	bare := baseline.Bare(wire.Prompt("t1", 1000, false))

	for _, c := range []struct {
		name string
		set  []string
	}{
		{"example", nil},
		{"no allocation", []string{"allocation.units=null"}},
		{"every layer", []string{"retry.maxAttempts=6", "retry.sdk.attempts=2", "retry.gateway={attempts:2,guarded:true}", "retry.worker.attempts=2", "retry.attemptTimeout=2s", "allocation.units=null"}},
		{"one slot", []string{"allocation.concurrency=1", "retry.maxAttempts=1"}},
		{"200 slots", []string{"allocation.units=5000000", "allocation.window=60s", "allocation.concurrency=200", "allocation.queue=50"}},
	} {
		e := Explorer{Options: script.Options{Charter: example(t, c.set...)}}
		job := Job{Can: rig.Abilities{Stop: true, Resume: true, Intake: true, Check: true}, Schedules: math.MaxInt}
		var total Report
		var took, floor time.Duration
		for batch := range 60 {
			job.Families = job.Families[:0]
			for i := range 8 {
				job.Families = append(job.Families, batch*8+i)
			}
			start := time.Now()
			report := e.Do(t.Context(), t, job)
			took += time.Since(start)
			usual, err := baseline.Time(report.Sends, bare)
			if err != nil || report.Finding != nil {
				t.Fatal(err, report.Finding)
			}
			floor += usual
			total.add(report)
		}
		t.Logf("%-14s %5.1f sends and %5d µs a schedule: %.2f × bare", c.name,
			float64(total.Sends)/float64(total.Schedules), took.Microseconds()/int64(total.Schedules), took.Seconds()/floor.Seconds())
	}
}
