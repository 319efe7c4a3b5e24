package serve_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/runner/internal/fortests/recordings"
)

// shapes lists each field of a stream's events with its type, and each kind of event with the kind that follows it.
func shapes(t *testing.T, body []byte) map[string]bool {
	found := map[string]bool{}
	var walk func(path string, v *fastjson.Value)
	walk = func(path string, v *fastjson.Value) {
		found[path+" "+v.Type().String()] = true
		v.GetObject().Visit(func(key []byte, field *fastjson.Value) { walk(path+"."+string(key), field) })
	}
	previous := "the start"
	for _, frame := range recordings.Frames(t, body) {
		v := fastjson.MustParseBytes(frame.JSON)
		kind := cmp.Or(string(v.GetStringBytes("type")), frame.Event)
		for _, wrapper := range []string{"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop", "metadata"} {
			if v.Exists(wrapper) {
				kind = wrapper
			}
		}
		walk(kind, v)
		found[fmt.Sprint(frame.Headers)] = true
		found[previous+" then "+kind] = true
		previous = kind
	}
	found[previous+" then the end"] = true
	return found
}

func TestFramesHaveTheRecordedShapes(t *testing.T) {
	all := recordings.All(t)
	const tool = `service.answer={tool: "report", input: {}}`
	messages := `"messages": [{"role": "user", "content": [{"text": "Hello"}]}]`
	claude := `"anthropic_version": "bedrock-2023-05-31", "max_tokens": 500, "messages": [{"role": "user", "content": "Hello"}]`
	for _, c := range []struct{ model, operation, body, answer string }{
		{"", "ConverseStream", messages, ""},
		{"", "ConverseStream", messages, tool},
		{"anthropic.claude-3", "InvokeModelWithResponseStream", claude, ""},
		{"anthropic.claude-3", "InvokeModelWithResponseStream", claude, tool},
		{"amazon.nova", "InvokeModelWithResponseStream", messages, ""},
		{"amazon.nova", "InvokeModelWithResponseStream", messages, tool},
		{"meta.llama", "InvokeModelWithResponseStream", `"prompt": "Hello"`, ""},
	} {
		recorded := map[string]bool{}
		// These are known from plain replies, since no stream of a Claude that has them was recorded.
		for _, name := range []string{"cache_read_input_tokens", "cache_creation_input_tokens"} {
			recorded["message_start.message.usage."+name+" number"] = true
		}
		always := map[string]int{}
		streams := 0
		for _, r := range all {
			if r.Operation == c.operation && r.Status == http.StatusOK && strings.Contains(r.Model, c.model) {
				streams++
				for shape := range shapes(t, r.Body) {
					recorded[shape] = true
					always[shape]++
				}
			}
		}

		url, _ := start(t, nil, cmp.Or(c.answer, "service.answer=Some words."))
		path := map[string]string{"ConverseStream": "/converse-stream"}[c.operation]
		response, err := http.Post(url+"/model/"+c.model+"-x"+cmp.Or(path, "/invoke-with-response-stream"), "application/json", strings.NewReader("{"+c.body+"}"))
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if response.Header.Get("Content-Type") != "application/vnd.amazon.eventstream" {
			t.Fatalf("%s: %s", c.model, body)
		}
		own := shapes(t, body)
		for _, shape := range slices.Sorted(maps.Keys(own)) {
			// A recorded tool call always follows some text.
			opensWithTool := c.answer == tool && shape == "messageStart then contentBlockStart"
			// Nova's own input comes in one piece, after a silence that would trip an idle timeout.
			inPieces := c.answer == tool && shape == "contentBlockDelta then contentBlockDelta"
			if !recorded[shape] && !opensWithTool && !inPieces {
				t.Errorf("%s %s: no recording has %s", c.operation, c.model, shape)
			}
		}
		for shape, count := range always {
			if count == streams && !own[shape] && c.answer == "" {
				t.Errorf("%s %s: every recording has %s", c.operation, c.model, shape)
			}
		}
	}
}
