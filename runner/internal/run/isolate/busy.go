package isolate

import (
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/cutoff/cutoff/runner/internal/run/clock"
)

// waited is the real time for which the virtual clock stood still with nothing running.
var waited atomic.Int64

// Spent is the real time that this copy has taken: on a processor, or waiting, as for a subprocess.
func Spent() clock.Spent {
	return clock.Spent{Computing: processorTime(), Waiting: time.Duration(waited.Load())}
}

// countWaits lets about d pass. It counts samples and not time, so a busy machine adds nothing.
func countWaits(d time.Duration) {
	const interval = 10 * time.Millisecond
	samples := []metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"},
		{Name: "/sched/goroutines/runnable:goroutines"},
	}
	for range d / interval {
		before := clock.Steps()
		time.Sleep(interval)
		metrics.Read(samples)
		alone := samples[0].Value.Uint64() <= 1 && samples[1].Value.Uint64() == 0
		if alone && clock.Steps() == before {
			waited.Add(int64(interval))
		}
	}
}
