package envelope_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	diff "github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// TestRecordedReplies plays real Converse replies, from public test recordings.
func TestRecordedReplies(t *testing.T) {
	samples := os.Getenv("CUTOFF_SAMPLES")
	if samples == "" {
		t.Skip("CUTOFF_SAMPLES is not set")
	}
	data, err := os.ReadFile(filepath.Join(samples, "converse_responses.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	line := 0
	for text := range bytes.Lines(data) {
		line++
		var recorded struct {
			Status  int
			Headers map[string]string
			Body    json.RawMessage
		}
		var body struct {
			StopReason string
			Usage      struct{ InputTokens, OutputTokens, CacheReadInputTokens, CacheWriteInputTokens int64 }
		}
		if err := cmp.Or(json.Unmarshal(text, &recorded), json.Unmarshal(recorded.Body, &body)); err != nil {
			t.Fatal(err)
		}

		want := &ledger.Response{Status: recorded.Status, RequestID: recorded.Headers["x-amzn-requestid"]}
		disposition := ledger.Unavailable
		if u := body.Usage; recorded.Status == http.StatusOK {
			want.StopReason, want.Final = body.StopReason, true
			want.Usage = &ledger.Usage{Input: u.InputTokens, Output: u.OutputTokens, CacheRead: u.CacheReadInputTokens, CacheWrite: u.CacheWriteInputTokens,
				Units: u.InputTokens + u.CacheWriteInputTokens + 5*u.OutputTokens}
			// One reply holds reasoning and no answer.
			const onlyReasoning = 98
			if disposition = ledger.Accepted; body.StopReason == "max_tokens" || line == onlyReasoning {
				disposition = ledger.Rejected
			}
		} else if want.Error, _, _ = strings.Cut(recorded.Headers["x-amzn-errortype"], ":"); want.Error != "" {
			want.Usage = &ledger.Usage{}
		} else {
			want.Error = strconv.Itoa(recorded.Status)
		}

		b := newBench(t)
		b.config.Retry.MaxAttempts, b.config.Accept.StopReasons = 1, []string{"end_turn", "tool_use"}
		b.serve = func(int, *http.Request) (*http.Response, error) {
			var headers []string
			for name, value := range recorded.Headers {
				if name != "content-length" {
					headers = append(headers, name, value)
				}
			}
			return respond(recorded.Status, string(recorded.Body), headers...)
		}
		result, err := b.open(t).Do(t.Context(), task("t"))
		if difference := diff.Diff(want, b.all(ledger.Reply)[0].Response); difference != "" {
			t.Errorf("line %d (-want +got):\n%s", line, difference)
		}
		if result.Disposition != disposition {
			t.Errorf("line %d: %s, want %s: %v", line, result.Disposition, disposition, err)
		}
		// These run a code interpreter on the server, and then call the client's tool.
		both := body.StopReason == "tool_use" && bytes.Contains(recorded.Body, []byte(`"server_tool_use"`))
		if both && !strings.HasPrefix(result.Text, `{"result":`) {
			t.Errorf("line %d: released %s, want the client's call", line, result.Text)
		}
	}
	if line != 311 {
		t.Errorf("%d replies, want 311", line)
	}
}
