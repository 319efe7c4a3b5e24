package runner_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/smithy-go"
	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/fortests/recordings"
	"github.com/cutoff/cutoff/schema"
)

// replaying is the transport and the ledger of one recording.
type replaying struct {
	recordings.Recording
	reply *ledger.Response
}

func (r *replaying) Do(*http.Request) (*http.Response, error) {
	header := http.Header{}
	for name, value := range r.Headers {
		header.Set(name, value)
	}
	header.Del("Content-Length")
	return &http.Response{StatusCode: r.Status, Header: header, Body: io.NopCloser(bytes.NewReader(r.Body)), ContentLength: -1}, nil
}

func (r *replaying) Append(e ledger.Event) error {
	r.reply = cmp.Or(e.Response, r.reply)
	return nil
}

// told is what a recording holds, found by looking everywhere that any format has it.
type told struct {
	text, stop string
	// tools has the input of each call that is for the client.
	tools         []string
	input, output int64
}

func tell(t *testing.T, r recordings.Recording) (want told) {
	parts := []recordings.Frame{{JSON: r.Body}}
	if r.Operation != "InvokeModel" {
		parts = recordings.Frames(t, r.Body)
	}
	want.input, _ = strconv.ParseInt(r.Headers["x-amzn-bedrock-input-token-count"], 10, 64)
	want.output, _ = strconv.ParseInt(r.Headers["x-amzn-bedrock-output-token-count"], 10, 64)
	onServer := false
	for _, part := range parts {
		v := fastjson.MustParseBytes(part.JSON)
		at := func(path string) *fastjson.Value { return v.Get(strings.Split(path, ".")...) }
		text := func(paths string) (found string) {
			for path := range strings.FieldsSeq(paths) {
				found += string(at(path).GetStringBytes())
			}
			return found
		}
		want.text += text("delta.text contentBlockDelta.delta.text generation choices.0.message.content")
		for _, block := range append(v.GetArray("content"), v.GetArray("output", "message", "content")...) {
			want.text += string(block.GetStringBytes("text"))
			if input := cmp.Or(block.Get("input"), block.Get("toolUse", "input")); input != nil {
				want.tools = append(want.tools, input.String())
			}
		}
		if vectors := cmp.Or(at("embedding"), at("embeddings")); vectors != nil {
			want.text, want.stop = vectors.String(), "end_turn"
		}
		if text("start.toolUse.name contentBlockStart.start.toolUse.name content_block.name") != "" {
			if onServer = text("start.toolUse.type") == "server_tool_use"; !onServer {
				want.tools = append(want.tools, "")
			}
		}
		if piece := text("delta.toolUse.input contentBlockDelta.delta.toolUse.input delta.partial_json"); piece != "" && !onServer {
			want.tools[len(want.tools)-1] += piece
		}
		want.stop = cmp.Or(text("stopReason messageStop.stopReason stop_reason delta.stop_reason choices.0.finish_reason"), want.stop)
		want.input = max(want.input, at("usage.inputTokens").GetInt64(), at("amazon-bedrock-invocationMetrics.inputTokenCount").GetInt64())
		want.output = max(want.output, at("usage.outputTokens").GetInt64(), at("usage.output_tokens").GetInt64(),
			at("amazon-bedrock-invocationMetrics.outputTokenCount").GetInt64())
	}
	want.stop = cmp.Or(map[string]string{"stop": "end_turn", "length": "max_tokens"}[want.stop], want.stop)
	if regexp.MustCompile(`guardrailAction": ?"INTERVENED`).Match(parts[len(parts)-1].JSON) {
		want.stop = "guardrail_intervened"
	}
	return want
}

func sameJSON(a, b string) bool {
	var x, y any
	return json.Unmarshal([]byte(a), &x) == nil && json.Unmarshal([]byte(b), &y) == nil && reflect.DeepEqual(x, y)
}

func TestRecordingsThroughTheEnvelope(t *testing.T) {
	charter, err := schema.Load(charterFile)
	if err != nil {
		t.Fatal(err)
	}
	otherModels := regexp.MustCompile(`titan-text|j2-mid|cohere.command|mistral-7b|sagemaker|nova-2-multimodal`)
	counts := map[string]int{}
	for i, recorded := range recordings.All(t) {
		r := &replaying{Recording: recorded}
		config, cfg := charter.Envelope(), baseline.Config()
		config.Route.Model, config.Retry.MaxAttempts, config.Allocation.Units, cfg.HTTPClient = r.Model, 1, nil, r
		config.Accept.StopReasons = []string{"end_turn", "stop_sequence", "tool_use", "max_tokens", "guardrail_intervened", "content_filtered"}
		if r.Status != http.StatusOK {
			config.Route.Model = "anthropic.any"
		}
		// No request was recorded, so this one has the fields of every format.
		body := `{"messages": [], "prompt": "", "input_type": ""}`
		if strings.Contains(r.Model, "titan-embed") || strings.Contains(r.Model, "inference-profile") {
			body = `{"inputText": ""}`
		} else if strings.HasPrefix(r.Model, "arn:") {
			body = `{"prompt": ""}`
		}
		task := envelope.Task{ID: "t", Intake: time.Now(), Invoke: &bedrockruntime.InvokeModelInput{Body: []byte(body)}}
		if r.Operation == "ConverseStream" {
			task.Invoke, task.Input = nil, &bedrockruntime.ConverseInput{Messages: baseline.Input("Hello").Messages}
		}
		var emitted string
		if r.Operation != "InvokeModel" {
			task.Emit = func(_ context.Context, text string) error {
				emitted += text
				return nil
			}
		}
		e, err := envelope.New(cfg, config, envelope.Options{Ledger: r})
		if err != nil {
			t.Fatal(err)
		}
		result, err := e.Do(t.Context(), task)
		_ = e.Close()

		_, typed := errors.AsType[smithy.APIError](err)
		if r.Status != http.StatusOK {
			counts["errors"]++
			if !typed || r.reply.Status != r.Status {
				t.Errorf("%d: %v", i, err)
			}
			continue
		}
		first := r.Body
		if task.Emit != nil {
			first = recordings.Frames(t, r.Body)[0].JSON
		}
		if r.Operation != "ConverseStream" && (otherModels.MatchString(r.Model) || fastjson.Exists(first, "completion")) {
			counts["not modelled"]++
			if !errors.Is(err, envelope.ErrNotModelled) || emitted != "" {
				t.Errorf("%d, %s: %v, after %q", i, r.Model, err, emitted)
			}
			continue
		}

		counts["read"]++
		want := tell(t, recorded)
		if u := r.reply.Usage; u == nil || u.Input != want.input || u.Output != want.output || r.reply.StopReason != want.stop {
			t.Errorf("%d, %s: %+v with %+v, want %s, %d and %d", i, r.Model, r.reply, u, want.stop, want.input, want.output)
		}
		if task.Emit != nil && emitted != want.text {
			t.Errorf("%d, %s: the caller got %q, want %q", i, r.Model, emitted, want.text)
		}
		if want.stop == "tool_use" {
			want.text = cmp.Or(want.tools[0], "{}")
		}
		if result.Text != want.text && !sameJSON(result.Text, want.text) {
			t.Errorf("%d, %s: released %.200q, want %.200q: %v", i, r.Model, result.Text, want.text, err)
		}
	}
	t.Log(counts)
	if counts["errors"]+counts["not modelled"]+counts["read"] != 150 || counts["read"] < 115 {
		t.Errorf("the recordings were %v", counts)
	}
}
