package load_test

import (
	"flag"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
)

// TestCost is a benchmark, and runs only with -bench. It has the form of a test
// since a virtual clock needs a *testing.T.
//
// It sets whole runs beside as many bare calls with the same body as they had
// attempts. Short batches alternate, so that noise falls on both alike.
func TestCost(t *testing.T) {
	if flag.Lookup("test.bench").Value.String() == "" {
		t.Skip("a benchmark: run it with -bench . -run TestCost -v")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// Both sides collect as the command does.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	for _, c := range []struct {
		name   string
		padded bool
		set    []string
	}{
		{"example", false, nil},
		{"overloaded", false, []string{"workload.rate=150", "workload.duration=15m"}},
		{"8KB", true, []string{`workload.mix=[{name: "all", input: 2000, output: 300}]`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			bench := openFile(t, exampleCharter, append(c.set, "service.refill=sliding")...)
			if c.padded {
				// Any subject but the built-in one is given a prompt of its full size.
				bench.Subject.Build = subject.StandIn
			}
			bare, attempts := baseline.Bare(wire.Prompt("t1000", 2000, c.padded)), 0
			var took, floor time.Duration
			for range 20 {
				start := time.Now()
				r := play(t, bench)
				took += time.Since(start)
				usual, err := baseline.Time(r.Attempts, bare)
				if err != nil {
					t.Fatal(err)
				}
				floor, attempts = floor+usual, attempts+r.Attempts
			}
			t.Logf("%.1f µs an attempt: %.2f × bare", float64(took.Microseconds())/float64(attempts), took.Seconds()/floor.Seconds())
		})
	}
}
