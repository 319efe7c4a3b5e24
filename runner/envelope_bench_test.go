package runner_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/schema"
)

// BenchmarkEnvelope alternates short batches of the two calls, so that noise falls on both alike.
func BenchmarkEnvelope(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	charter, err := schema.Load(charterFile)
	if err == nil {
		charter, err = charter.Set("allocation.units=1000000000000", "allocation.window=60s")
	}
	if err != nil {
		b.Fatal(err)
	}
	for _, c := range []struct {
		name   string
		size   int
		tokens int64
		ledger bool
	}{{"declared", 10, 3, false}, {"declared", 8 << 10, 2000, false}, {"declared", 800 << 10, 200000, false}, {"estimated", 8 << 10, 0, false}, {"ledger", 8 << 10, 2000, true}} {
		b.Run(fmt.Sprintf("%s/%dB", c.name, c.size), func(b *testing.B) {
			var options envelope.Options
			if c.ledger {
				options.Ledger = ledger.NewWriter(io.Discard)
			}
			e, err := envelope.New(baseline.Config(), charter.Envelope(), options)
			if err != nil {
				b.Fatal(err)
			}
			prompt := strings.Repeat("some words", c.size/10)
			bare, input, tasks := baseline.Bare(prompt), baseline.Input(prompt), 0
			wrapped := func() error {
				tasks++
				_, err := e.Do(context.Background(), envelope.Task{ID: strconv.Itoa(tasks), Intake: time.Now(), Input: input, InputTokens: c.tokens})
				return err
			}

			const batch = 200
			var total [2]time.Duration
			for b.Loop() {
				for i, call := range []func() error{bare, wrapped} {
					took, err := baseline.Time(batch, call)
					if err != nil {
						b.Fatal(err)
					}
					total[i] += took
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(total[0].Microseconds())/float64(tasks), "µs/bare")
			b.ReportMetric(float64(total[1])/float64(total[0]), "×bare")
			if err := e.Close(); err != nil {
				b.Fatal(err)
			}
		})
	}
}

const charterFile = "../scripts/scenarios/charter.cue"
