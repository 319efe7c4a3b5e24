package envelope_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go/eventstream"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
)

func frame(messageType, name, payload string) string {
	var b bytes.Buffer
	_ = eventstream.NewEncoder().Encode(&b, eventstream.Message{Payload: []byte(payload), Headers: eventstream.Headers{
		{Name: ":" + messageType + "-type", Value: eventstream.StringValue(name)},
		{Name: ":message-type", Value: eventstream.StringValue(messageType)},
	}})
	return b.String()
}

func delta(text string) string {
	return frame("event", "contentBlockDelta", `{"delta": {"text": "`+text+`"}}`)
}

var (
	stopFrame     = frame("event", "messageStop", `{"stopReason": "end_turn"}`)
	usageFrame    = frame("event", "metadata", `{"usage": {"inputTokens": 20, "outputTokens": 10}}`)
	throttleFrame = frame("exception", "throttlingException", `{"message": "secret detail"}`)
)

// streaming answers each send with its own steps, or the last one's. A step is a frame, a pause or an error.
func streaming(sends ...[]any) func(int, *http.Request) (*http.Response, error) {
	return func(n int, r *http.Request) (*http.Response, error) {
		body, w := io.Pipe()
		stop := context.AfterFunc(r.Context(), func() { _ = w.CloseWithError(r.Context().Err()) })
		go func() {
			defer stop()
			for _, step := range sends[min(n, len(sends))-1] {
				switch step := step.(type) {
				case string:
					_, _ = io.WriteString(w, step)
				case error:
					_ = w.CloseWithError(step)
				case time.Duration:
					select {
					case <-time.After(step):
					case <-r.Context().Done():
						_ = w.CloseWithError(r.Context().Err())
					}
				}
			}
			_ = w.Close()
		}()
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: body, ContentLength: -1}, nil
	}
}

func emitting(task envelope.Task, pieces *[]string) envelope.Task {
	task.Emit = func(_ context.Context, text string) error {
		*pieces = append(*pieces, fmt.Sprint(time.Since(task.Intake), " ", text))
		return nil
	}
	return task
}

func TestStreams(t *testing.T) {
	const s = time.Second
	whole := []any{delta("One"), s, delta("Two"), stopFrame, usageFrame}
	reasoning := frame("event", "contentBlockDelta", `{"delta": {"reasoningContent": {"text": "Hm."}}}`)
	for _, c := range []struct {
		name  string
		sends [][]any
		// replies has each one's error and units, and "?" for UNKNOWN.
		ending, pieces, replies string
		cause                   error
	}{
		{"each piece goes as it comes", [][]any{whole}, "accepted", "[0s One 1s Two]", "[ 70]", nil},
		{"usage may be missing", [][]any{{delta("One"), stopFrame, io.ErrUnexpectedEOF}}, "accepted", "[0s One]", "[ ?]", nil},
		{"a body that stays open", [][]any{{delta("One"), stopFrame, usageFrame, time.Hour}}, "accepted", "[0s One]", "[ 70]", nil},
		{"an early end", [][]any{{delta("One")}}, "unavailable error", "[0s One]", "[incomplete ?]", envelope.ErrIncomplete},
		{"a cut", [][]any{{delta("One"), io.ErrUnexpectedEOF}}, "unavailable error", "[0s One]", "[incomplete ?]", envelope.ErrIncomplete},
		{"half a stop event", [][]any{{delta("One"), stopFrame[:50]}}, "unavailable error", "[0s One]", "[incomplete ?]", envelope.ErrIncomplete},
		{"a bad checksum", [][]any{{delta("One"), strings.Replace(stopFrame, "end", "and", 1)}}, "unavailable error", "[0s One]", "[incomplete ?]", envelope.ErrIncomplete},
		{"a throttle after text", [][]any{{delta("One"), throttleFrame}, whole}, "unavailable error", "[0s One]", "[ThrottlingException ?]", nil},
		{"a throttle before text", [][]any{{delta(""), throttleFrame}, whole}, "accepted", "[1s One 2s Two]", "[ThrottlingException 0  70]", nil},
		{"a throttle after reasoning", [][]any{{reasoning, throttleFrame}, whole}, "accepted", "[1s One 2s Two]", "[ThrottlingException ?  70]", nil},
		{"no frames", [][]any{{}, whole}, "accepted", "[1s One 2s Two]", "[incomplete ?  70]", nil},
		{"silence before text", [][]any{{time.Hour}, whole}, "accepted", "[5s One 6s Two]", "[ 70]", nil},
		{"silence after text", [][]any{{delta("One"), 4 * s, delta("Two")}}, "unresolved error", "[0s One]", "[]", nil},
		{"a shorter pause", [][]any{{delta("One"), 4*s - 1, delta("Two"), stopFrame}}, "accepted", "[0s One 3.999999999s Two]", "[ ?]", nil},
		{"a drip is heard out for its usage", [][]any{{3 * s, reasoning, 3 * s, reasoning, 3 * s, reasoning, 3 * s, delta("One"), 3 * s, delta("Two"), stopFrame, usageFrame}},
			"unresolved time", "[12s One]", "[ 70]", nil},
		{"a cut answer", [][]any{{delta("One"), frame("event", "messageStop", `{"stopReason": "max_tokens"}`), usageFrame}}, "rejected truncated", "[0s One]", "[ 70]", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			bubble(t, func(t *testing.T, b *bench) {
				b.config.Retry.IdleTimeout.Duration = 4 * s
				b.serve = streaming(c.sends...)
				var pieces, replies []string
				err := wantEnding(t, b.open(t), emitting(task("t"), &pieces), c.ending)
				time.Sleep(time.Minute)
				for _, e := range b.all(ledger.Reply) {
					units := "?"
					if e.Response.Usage != nil {
						units = fmt.Sprint(e.Response.Usage.Units)
					}
					replies = append(replies, e.Response.Error, units)
				}
				if fmt.Sprint(pieces) != c.pieces || fmt.Sprint(replies) != c.replies || len(b.all(ledger.Emit)) != 1 {
					t.Errorf("the caller got %v, and the ledger %v with %d emit events", pieces, replies, len(b.all(ledger.Emit)))
				}
				if c.cause != nil && !errors.Is(err, c.cause) {
					t.Errorf("the cause is %v", err)
				}
				if _, typed := errors.AsType[*types.ThrottlingException](err); typed != (c.name == "a throttle after text") {
					t.Errorf("the error is %v", err)
				}
			})
		})
	}
}

func TestWhatEndsAStreamEarly(t *testing.T) {
	gone := errors.New("gone")
	for ending, setUp := range map[string]func(*bench, **envelope.Envelope) error{
		"stopped stop":        func(_ *bench, e **envelope.Envelope) error { return (*e).Stop(context.Background()) },
		"unresolved canceled": func(*bench, **envelope.Envelope) error { return gone },
	} {
		bubble(t, func(t *testing.T, b *bench) {
			b.serve = streaming([]any{delta("One"), delta("Two"), time.Second, stopFrame, usageFrame})
			e := b.open(t)
			given, pieces := task("t"), 0
			given.Emit = func(context.Context, string) error {
				pieces++
				return setUp(b, &e)
			}
			_ = wantEnding(t, e, given, ending)
			time.Sleep(time.Minute)
			if replies := b.all(ledger.Reply); pieces != 1 || len(replies) != 1 || replies[0].Response.Usage == nil {
				t.Errorf("%s: %d pieces, and replies %+v", ending, pieces, replies)
			}
		})
	}
}

func TestAPanicInEmitLeavesNothingOpen(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.serve = streaming([]any{delta("One"), time.Hour})
		e, given := b.open(t), task("t")
		given.Emit = func(context.Context, string) error { panic(http.ErrAbortHandler) }
		defer func() {
			p := recover()
			_ = e.Close()
			if p == nil || time.Since(given.Intake) > 0 || len(b.all(ledger.Abandon)) != 1 || len(b.all(ledger.Answer)) != 1 {
				t.Errorf("after %v: %v, with %+v", time.Since(given.Intake), p, b.events)
			}
		}()
		_, _ = e.Do(t.Context(), given)
	})
}

func TestTaggedReasoningIsNotPassedOn(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		var steps []any
		for _, choice := range []string{`"<reasoning>Hm,</reasoning>"}`, `"<reasoning> well"}`, `"</reasoning>One"}`, `"<reasoning>"}, "finish_reason": "stop"`} {
			chunk := base64.StdEncoding.EncodeToString([]byte(`{"choices": [{"delta": {"content": ` + choice + `}]}`))
			steps = append(steps, frame("event", "chunk", `{"bytes": "`+chunk+`"}`))
		}
		b.config.Route.Model, b.serve = "openai.gpt-oss-20b-1:0", streaming(steps)
		var pieces []string
		given := envelope.Task{ID: "t", Intake: time.Now(), Invoke: &bedrockruntime.InvokeModelInput{Body: []byte(`{"messages": []}`)}}
		_ = wantEnding(t, b.open(t), emitting(given, &pieces), "accepted")
		if fmt.Sprint(pieces) != "[0s One 0s <reasoning>]" {
			t.Errorf("the caller got %v", pieces)
		}
	})
}

func TestNoTextGoesThatIsNotOnRecord(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.serve = streaming([]any{delta("One"), time.Second, stopFrame})
		b.refuse = func(e ledger.Event) error {
			if e.Kind == ledger.Emit {
				return errors.New("the disk is full")
			}
			return nil
		}
		var pieces []string
		_ = wantEnding(t, b.open(t), emitting(task("t"), &pieces), "unresolved error")
		if len(pieces) > 0 {
			t.Errorf("the caller got %v", pieces)
		}
	})
}

func TestInvokeIsBound(t *testing.T) {
	const claude, nova = "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "amazon.nova-pro-v1:0"
	const profile = "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/abc"
	for _, c := range []struct{ model, body, want string }{
		{claude, `{"messages": [], "max_tokens": 10}`, `{"messages": [], "max_tokens": 10}`},
		{claude, `{"messages": []}`, `{"max_tokens":1000,"messages":[]}`},
		{profile, `{"messages": [], "anthropic_version": "x"}`, `"max_tokens":1000`},
		{nova, `{"messages": [], "inferenceConfig": {"topP": 1}}`, `{"inferenceConfig":{"maxTokens":1000,"topP":1}`},
		{nova, `{"messages": [], "inferenceConfig": {"max_new_tokens": 1001}}`, "allows 1 to 1000"},
		{nova, `{"messages": [], "inferenceConfig": {"max_new_tokens": 1, "maxTokens": 9999}}`, "two ceilings"},
		{claude, `{"messages": [], "max_tokens": "10"}`, "not a whole number"},
		{claude, `{"messages": [{"cache_control": {}}]}`, "cache point"},
		{claude, `{"messages": [{"content": "say \"cache_control\" and \"image\""}], "max_tokens": 1}`, `"max_tokens": 1`},
		{claude, `{"messages": [{"content": "video", "cache_control": null}], "tools": [{"input_schema": {"document": 1}}]}`, `"max_tokens":1000`},
		{claude, `{"messages": [{"type": "image"}]}`, "cannot be estimated"},
		{claude, `{"prompt": "", "max_tokens_to_sample": 9999}`, "not modelled"},
		{profile, `{"messages": []}`, "not modelled"},
		{claude, `[]`, "not a JSON object"},
	} {
		b := newBench(t)
		b.config.Route.Model, b.config.Allocation.Units = c.model, new(int64(1e6))
		var sent []byte
		b.serve = func(_ int, r *http.Request) (*http.Response, error) {
			sent, _ = io.ReadAll(r.Body)
			return respond(400, "{}")
		}
		_, err := b.open(t).Do(t.Context(), envelope.Task{ID: "t", Intake: time.Now(), Invoke: &bedrockruntime.InvokeModelInput{Body: []byte(c.body)}})
		if got := fmt.Sprint(string(sent), err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.body, got, c.want)
		}
	}
}
