package serve_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
)

const (
	nova   = "us.amazon.nova-lite-v1:0"
	llama  = "meta.llama3-1-70b-instruct-v1:0"
	gptOSS = "openai.gpt-oss-120b-1:0"
	jamba  = "ai21.jamba-1-5-mini-v1:0"
)

var plainBodies = map[string]string{
	claude: `{"anthropic_version": "bedrock-2023-05-31", "max_tokens": 200, "messages": [{"role": "user", "content": "Hello"}]}`,
	nova:   `{"messages": [{"role": "user", "content": [{"text": "Hello"}]}], "inferenceConfig": {"max_new_tokens": 200}}`,
	llama:  `{"prompt": "Hello", "max_gen_len": 200}`,
	jamba:  `{"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 200}`,
}

// invoke gives the reply's body, and a reader of its count headers.
func invoke(t *testing.T, server, model, body string, guardrail *string) ([]byte, func(string) float64) {
	t.Helper()
	out, err := client(server, false).InvokeModel(t.Context(), &bedrockruntime.InvokeModelInput{
		ModelId: &model, Body: []byte(body), GuardrailIdentifier: guardrail,
	})
	if err != nil {
		t.Fatal(err)
	}
	header := awsmiddleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response).Header
	return out.Body, func(name string) float64 {
		count, _ := strconv.ParseFloat(header.Get("X-Amzn-Bedrock-"+name+"-Token-Count"), 64)
		return count
	}
}

func TestEachFormatCostsWhatConverseDoes(t *testing.T) {
	const (
		schema   = `{"type": "object", "properties": {"city": {"type": "string"}}}`
		converse = `"system": [{"text": "Be <brief>."}], "messages": [
			{"role": "user", "content": [{"text": "Is it cold in Oslo?"}]},
			{"role": "assistant", "content": [{"toolUse": {"name": "weather", "input": {"city": "Oslo"}}}]},
			{"role": "user", "content": [{"toolResult": {"content": [{"text": "-3 °C"}]}}]}],
			"toolConfig": {"toolChoice": {"any": {}}, "tools": [
				{"toolSpec": {"name": "weather", "description": "Today's.", "inputSchema": {"json": ` + schema + `}}}]}`
	)
	server, _ := start(t, nil, "quotas=null")
	for _, c := range []struct{ model, body, converse string }{
		{nova, `{` + converse + `}`, converse},
		{llama, plainBodies[llama], `"messages": [{"role": "user", "content": [{"text": "Hello"}]}]`},
		{claude, `{"anthropic_version": "bedrock-2023-05-31", "max_tokens": 200, "system": "Be <brief>.", "messages": [
			{"role": "user", "content": "Is it cold in Oslo?"},
			{"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}}]},
			{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "-3 °C"}]}],
			"tool_choice": {"type": "any"}, "tools": [{"name": "weather", "description": "Today's.", "input_schema": ` + schema + `}]}`, converse},
		{gptOSS, `{"messages": [{"role": "system", "content": "Be <brief>."},
			{"role": "user", "content": [{"type": "text", "text": "Is it cold in Oslo?"}]},
			{"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "weather", "arguments": "{\"city\": \"Oslo\"}"}}]},
			{"role": "tool", "content": "-3 °C"}], "tool_choice": "required",
			"tools": [{"type": "function", "function": {"name": "weather", "description": "Today's.", "parameters": ` + schema + `}}]}`, converse},
	} {
		_, count := invoke(t, server, c.model, c.body, nil)
		if want := counted(t, server, c.model, []byte(`{`+c.converse+`}`)); count("Input") != want || count("Output") != 100 {
			t.Errorf("%s: %g tokens in and %g out, want %g and 100", c.model, count("Input"), count("Output"), want)
		}
	}
}

func TestEachFormatTellsOfACutAnswer(t *testing.T) {
	server, _ := start(t, nil, "quotas=null")
	for model, want := range map[string]string{
		claude: `"stop_reason":"max_tokens"`, nova: `"stopReason":"max_tokens"`,
		llama: `"stop_reason":"length"`, jamba: `"finish_reason":"length"`,
	} {
		body, count := invoke(t, server, model, strings.Replace(plainBodies[model], "200", "20", 1), nil)
		if !bytes.Contains(body, []byte(want)) || count("Output") != 20 {
			t.Errorf("%s: %g tokens out, in %s", model, count("Output"), body)
		}
	}
}

func TestWhatAWSWouldRefuseIsNotAnswered(t *testing.T) {
	server, _ := start(t, nil, "quotas=null")
	with := func(old, with string) string { return strings.Replace(plainBodies[claude], old, with, 1) }
	cases := [][3]string{
		{claude, with("bedrock-2023-05-31", "latest"), "anthropic_version"},
		{claude, with("200", "null"), "max_tokens"},
		{claude, with("200", `200, "temperature": 5`), "temperature"},
		{claude, with("200", `200, "thinking": {"type": "enabled", "budget_tokens": 200}`), "budget_tokens"},
		{claude, with("200", `200, "output_format": {}`), `does not model InvokeModel with the field \"output_format`},
		{claude, with(`"Hello"`, `[{"text": "Hello"}]`), "type: Field required"},
		{nova, `{"taskType": "SINGLE_EMBEDDING"}`, "does not model"},
	}
	for model := range plainBodies {
		for other, body := range plainBodies {
			if other != model {
				cases = append(cases, [3]string{model, body, "message"})
			}
		}
	}
	for _, c := range cases {
		status, reply := post(t, server, c[0], "invoke", strings.NewReader(c[1]))
		if status != 400 || !bytes.Contains(reply, []byte(c[2])) {
			t.Errorf("%s to %s: %d %s", c[1], c[0], status, reply)
		}
	}
}

func TestCountTokensOfInvokeModel(t *testing.T) {
	server, _ := start(t, nil, "quotas=null")
	model := strings.TrimPrefix(claude, "us.")
	out, err := client(server, false).CountTokens(t.Context(), &bedrockruntime.CountTokensInput{
		ModelId: &model,
		Input:   &types.CountTokensInputMemberInvokeModel{Value: types.InvokeModelTokensRequest{Body: []byte(plainBodies[claude])}},
	})
	_, count := invoke(t, server, model, plainBodies[claude], nil)
	if err != nil || float64(*out.InputTokens) != count("Input") {
		t.Errorf("got %+v, %v, want %g", out, err, count("Input"))
	}
}

func TestAnthropicsCacheMarker(t *testing.T) {
	server, _ := start(t, nil, "quotas=null")
	body := fmt.Sprintf(`{"anthropic_version": "bedrock-2023-05-31", "max_tokens": 200, "messages": [{"role": "user", "content": "Hello"}],
		"system": [{"type": "text", "text": %q, "cache_control": {"type": "ephemeral"}}]}`, strings.Repeat("word", 2000))
	_, first := invoke(t, server, claude, body, nil)
	reply, second := invoke(t, server, claude, body, nil)
	if first("Cache-Write-Input") != 2000 || second("Cache-Read-Input") != 2000 || !bytes.Contains(reply, []byte(`"cache_read_input_tokens":2000`)) {
		t.Errorf("wrote %g, and then read %g in %s", first("Cache-Write-Input"), second("Cache-Read-Input"), reply)
	}
}

func TestAGuardrailLeavesTheModelsStopReason(t *testing.T) {
	blocked := &bedrock.Reply{Task: bedrock.AnyTask, Kind: bedrock.KindOK, Times: bedrock.Forever, StopReason: "guardrail_intervened"}
	server, _ := start(t, []*bedrock.Reply{blocked}, "quotas=null")
	for want, guardrail := range map[string]*string{"end_turn": aws.String("abc"), "refusal": nil} {
		body, _ := invoke(t, server, claude, plainBodies[claude], guardrail)
		if !bytes.Contains(body, []byte(`"stop_reason":"`+want)) || !bytes.Contains(body, []byte(`guardrailAction":"INTERVENED"`)) {
			t.Errorf("want %s, got %s", want, body)
		}
	}
}

func addPaths(paths map[string]bool, prefix string, v any) {
	switch v := v.(type) {
	case map[string]any:
		for name, field := range v {
			addPaths(paths, prefix+"."+name, field)
		}
	case []any:
		for _, item := range v {
			addPaths(paths, prefix+"[]", item)
		}
	default:
		paths[fmt.Sprintf("%s %T", prefix, v)] = true
	}
}

func TestRepliesHaveOnlyRecordedFields(t *testing.T) {
	samples := os.Getenv("CUTOFF_SAMPLES")
	if samples == "" {
		t.Skip("CUTOFF_SAMPLES is not set")
	}
	data, err := os.ReadFile(filepath.Join(samples, "invoke_responses.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	server, _ := start(t, nil, "quotas=null")
	for model, maker := range map[string]string{claude: "anthropic.", nova: "nova-", llama: "llama", jamba: "jamba"} {
		recorded, own := map[string]bool{}, map[string]bool{}
		var v any
		for line := range bytes.Lines(data) {
			var row struct {
				Model string
				Body  []byte
			}
			if json.Unmarshal(line, &row) == nil && strings.Contains(row.Model, maker) && json.Unmarshal(row.Body, &v) == nil {
				addPaths(recorded, "", v)
			}
		}
		body, _ := invoke(t, server, model, plainBodies[model], nil)
		if err := json.Unmarshal(body, &v); err != nil {
			t.Fatal(err)
		}
		addPaths(own, "", v)
		for _, path := range slices.Sorted(maps.Keys(own)) {
			if !recorded[path] {
				t.Errorf("no recording of %s has %s", model, path)
			}
		}
	}
}
