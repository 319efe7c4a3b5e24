package check_test

import (
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// TestTimeOfTheGate is a benchmark that needs a test's virtual clock. For a million tasks:
//
//	CUTOFF_BENCH=1000m go test -v -run TimeOfTheGate ./runner/internal/check
func TestTimeOfTheGate(t *testing.T) {
	duration := os.Getenv("CUTOFF_BENCH")
	if duration == "" {
		t.Skip("CUTOFF_BENCH gives the workload's duration, at 1,000 tasks a minute")
	}
	p := newProject(t, "workload.rate=1000", "workload.duration="+duration, "service.refill=sliding", "quotas.rpm=none", "quotas.tpm.value=1100000", "allocation.units=2000000")
	timed := func(f func()) time.Duration {
		start := time.Now()
		f()
		return time.Since(start)
	}
	checking := timed(func() { p.check() })
	gating := timed(func() { p.gate(gate.Options{}, verdict.Pass) })
	r := p.record()
	drawing := timed(func() { p.must(report.Page(io.Discard, r)) })

	const calls = 20_000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	bare, err := baseline.Time(calls, baseline.Bare(strings.Repeat("word ", 400)))
	p.must(err)
	ratio := func(d time.Duration) float64 {
		return d.Seconds() / float64(r.Results.Load.Attempts) / (bare.Seconds() / calls)
	}
	t.Logf("%d tasks: check %v (%.2f× the bare calls), gate %v (%.2f×), page %v and %d KB, record %d KB", r.Results.Load.Tasks,
		checking, ratio(checking), gating, ratio(gating), drawing, len(p.read("out/report.html"))>>10, len(p.read("out/record.json"))>>10)
}
