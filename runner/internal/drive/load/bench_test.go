package load_test

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/fortests/recordings"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/schema"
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
	const streams = "route.operation=ConverseStream"
	for _, c := range []struct {
		name   string
		padded bool
		set    []string
	}{
		{"example", false, nil},
		{"overloaded", false, []string{"workload.rate=150", "workload.duration=15m"}},
		{"8KB", true, []string{`workload.mix=[{name: "all", input: 2000, output: 300}]`}},
		{"stream", false, []string{streams, `workload.mix=[{name: "all", input: 2000, output: 300}]`}},
		{"stream-8KB", true, []string{streams, `workload.mix=[{name: "all", input: 2000, output: 300}]`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			bench := openFile(t, exampleCharter, append(c.set, "service.refill=sliding")...)
			if c.padded {
				// Any subject but the built-in one is given a prompt of its full size.
				bench.Subject.Build = subject.StandIn
			}
			prompt := wire.Prompt("t1000", 2000, c.padded)
			bare, attempts := baseline.Bare(prompt), 0
			if slices.Contains(c.set, streams) {
				bare = baseline.BareStream(prompt, typicalFrames(t, bench.Charter, prompt))
			}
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

// eagerClock lets all that is scheduled happen as soon as it can.
type eagerClock struct{ now *atomic.Int64 }

func (c eagerClock) Now() time.Duration { return time.Duration(c.now.Load()) }

func (c eagerClock) After(d time.Duration, f func()) {
	c.now.Add(int64(d))
	go f()
}

// typicalFrames are those that the inert Bedrock streams for 300 tokens at its median latency.
func typicalFrames(t *testing.T, c *schema.Charter, prompt string) string {
	config := rig.Service(c, 0)
	config.Clock, config.Observe, config.Routes[0].Latency.Spread = eagerClock{new(atomic.Int64)}, func(*wire.Event) {}, 0
	service := bedrock.New(config)
	service.SetSize("t1000", bedrock.Size{Output: 300})
	body := fmt.Sprintf(`{"messages": [{"role": "user", "content": [{"text": %q}]}]}`, prompt)
	response, err := service.Do(httptest.NewRequest(http.MethodPost, "http://inert.invalid/model/m/converse-stream", strings.NewReader(body)))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	frames, _ := io.ReadAll(response.Body)
	t.Logf("%d frames", len(recordings.Frames(t, frames)))
	return string(frames)
}
