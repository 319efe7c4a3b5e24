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

	"github.com/aws/smithy-go/eventstream"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/schema"
)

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
			besideBare(b, e, envelope.Task{Input: baseline.Input(prompt), InputTokens: c.tokens}, baseline.Bare(prompt), 200)
		})
	}
}

const charterFile = "../scripts/scenarios/charter.cue"

// BenchmarkEnvelopeStream sets a stream through the envelope beside the bare SDK call on the same frames.
func BenchmarkEnvelopeStream(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	charter, err := schema.Load(charterFile)
	if err == nil {
		charter, err = charter.Set("allocation.units=1000000000000", "allocation.window=60s")
	}
	if err != nil {
		b.Fatal(err)
	}
	for _, pieces := range []int{1, 30, 1000} {
		b.Run(fmt.Sprint(pieces, "pieces"), func(b *testing.B) {
			var frames strings.Builder
			add := func(event, fields string) {
				_ = eventstream.NewEncoder().Encode(&frames, eventstream.Message{Payload: []byte(`{` + fields + `,"p":"abcdefghijklmnopqrstuvwxyzABCDEF"}`), Headers: eventstream.Headers{
					{Name: ":event-type", Value: eventstream.StringValue(event)},
					{Name: ":content-type", Value: eventstream.StringValue("application/json")},
					{Name: ":message-type", Value: eventstream.StringValue("event")},
				}})
			}
			add("messageStart", `"role":"assistant"`)
			for range pieces {
				add("contentBlockDelta", `"contentBlockIndex":0,"delta":{"text":" some words"}`)
			}
			add("contentBlockStop", `"contentBlockIndex":0`)
			add("messageStop", `"stopReason":"end_turn"`)
			add("metadata", `"usage":{"inputTokens":2000,"outputTokens":600,"totalTokens":2600},"metrics":{"latencyMs":1000}`)

			e, err := envelope.New(baseline.Replying(frames.String()), charter.Envelope(), envelope.Options{})
			if err != nil {
				b.Fatal(err)
			}
			prompt := strings.Repeat("some words", 800)
			task := envelope.Task{Input: baseline.Input(prompt), InputTokens: 2000, Emit: func(context.Context, string) error { return nil }}
			besideBare(b, e, task, baseline.BareStream(prompt, frames.String()), max(1000/(pieces+4), 5))
		})
	}
}

// besideBare alternates short batches of the two calls, so that noise falls on both alike.
func besideBare(b *testing.B, e *envelope.Envelope, task envelope.Task, bare func() error, batch int) {
	tasks := 0
	wrapped := func() error {
		tasks++
		task.ID, task.Intake = strconv.Itoa(tasks), time.Now()
		_, err := e.Do(context.Background(), task)
		return err
	}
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
}
