package bedrock_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

type stillClock struct{}

func (stillClock) Now() time.Duration { return 0 }

func (stillClock) After(_ time.Duration, f func()) { go f() }

// FuzzRequest holds that any body gets a well-formed reply, with usage that is not negative.
func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"messages":[{"role":"user","content":[{"text":"`+wire.Prompt("t 1", 3, true)+wire.Ref{Task: "a", Number: 1}.Marker(7)+`"},{"cachePoint":{"ttl":"1h"}}]}],`+
		`"system":[{"text":"x"}],"toolConfig":{"tools":[{"toolSpec":{}}]},"inferenceConfig":{"maxTokens":5,"topP":1},"serviceTier":{"type":"flex"},"requestMetadata":{"a":"b"}}`),
		"AWS4-HMAC-SHA256 Credential=K/20000101/us-east-1/bedrock/aws4_request, attempt=2; max=3")
	f.Add([]byte(`{"anthropic_version":"bedrock-2023-05-31","max_tokens":5,"system":"x","tools":[{"name":"a","cache_control":{"type":"ephemeral"}}],`+
		`"messages":[{"role":"user","content":[{"type":"tool_result","content":[{"type":"image","source":{}}]},{"type":"text","text":"x"}]}]}`), "")
	f.Add([]byte(`{"schemaVersion":"v","messages":[{"role":"user","content":[{"text":"x"}]}],"inferenceConfig":{"max_new_tokens":5}}`), "")
	f.Add([]byte(`{"prompt":"x","max_gen_len":5,"images":["x"]}`), "")
	f.Add([]byte(`{"messages":[{"role":"assistant","tool_calls":[{"function":{"arguments":"{"}}]},{"role":"tool","content":"x"}],"tools":[{}]}`), "")
	f.Fuzz(func(t *testing.T, body []byte, header string) {
		service := bedrock.New(bedrock.Config{
			Routes: []bedrock.Route{{Burndown: 1}}, Pools: []bedrock.Limits{{}}, DefaultMaxTokens: 10, Answer: bedrock.Answer{Text: "An answer.", Marks: []int{10}}, Stateless: true,
			Passes: func(string) bool { return true }, Clock: stillClock{}, Observe: func(*wire.Event) {},
		})
		service.Echoes(string(body))
		// The second request may find the first in the cache.
		for _, path := range []string{"m/converse", "m/converse", "openai.m/invoke", "anthropic.m/invoke", "amazon.nova/invoke", "meta.llama/invoke"} {
			request, _ := http.NewRequest(http.MethodPost, "http://inert.invalid/model/"+path, bytes.NewReader(body))
			request.Header = http.Header{"Authorization": {header}, "Amz-Sdk-Request": {header}, "User-Agent": {header}}
			response, err := service.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			reply, _ := io.ReadAll(response.Body)
			if !json.Valid(reply) || strings.Contains(string(reply), `Tokens":-`) {
				t.Fatalf("status %d: %s", response.StatusCode, reply)
			}
		}
	})
}
