package serve_test

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

type usage struct{ InputTokens, CacheReadInputTokens, CacheWriteInputTokens float64 }

func (u usage) total() float64 {
	return u.InputTokens + u.CacheReadInputTokens + u.CacheWriteInputTokens
}

// post sends a body as it is, with a bearer token, and gives the reply's status and body.
func post(t *testing.T, server, model, operation string, body io.Reader) (int, []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server+"/model/"+url.PathEscape(model)+"/"+operation, body)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer fake")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, reply
}

func counted(t *testing.T, server, model string, body []byte) float64 {
	t.Helper()
	status, reply := post(t, server, model, "converse", bytes.NewReader(body))
	var out struct{ Usage usage }
	if err := json.Unmarshal(reply, &out); err != nil || status != http.StatusOK {
		t.Errorf("%s: got %d %s", model, status, reply)
	}
	return out.Usage.total()
}

var undeclared = regexp.MustCompile(`"(s3Location|document)"`)

// TestRecordedRequests compares counts with AWS's own. The table of models was fitted to the 1st, 3rd and so on, and the others were kept back.
func TestRecordedRequests(t *testing.T) {
	samples := os.Getenv("CUTOFF_SAMPLES")
	if samples == "" {
		t.Skip("CUTOFF_SAMPLES is not set")
	}
	data, err := os.ReadFile(filepath.Join(samples, "converse_requests.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	server, _ := start(t, nil, "quotas=null")
	type pair struct{ ours, theirs float64 }
	groups := map[string][]pair{}
	for i, line := range slices.Collect(bytes.Lines(data)) {
		var row struct {
			Model, Kind string
			Request     json.RawMessage
			Usage       usage
		}
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		p := pair{counted(t, server, row.Model, row.Request), row.Usage.total()}
		switch {
		case row.Kind == "text" || row.Kind == "tools":
			name := row.Kind + [...]string{", fitted", ", kept back"}[i%2]
			groups[name] = append(groups[name], p)
		case row.Kind == "image" && !undeclared.Match(row.Request):
			groups["inline images"] = append(groups["inline images"], p)
		}
	}
	if len(groups) != 5 {
		t.Fatalf("got %d groups of rows", len(groups))
	}
	for name, pairs := range groups {
		var errors []float64
		near := 0
		for _, p := range pairs {
			off := math.Abs(p.ours - p.theirs)
			errors = append(errors, off/p.theirs)
			if off <= 0.35*p.theirs || off <= 30 {
				near++
			}
		}
		slices.Sort(errors)
		median, worst := errors[len(errors)/2], errors[len(errors)-1]
		t.Logf("%s: median error %.1f%%, worst %.0f%%; %d of %d within 35%% or 30 tokens", name, 100*median, 100*worst, near, len(pairs))
		if median > 0.15 || near*10 < len(pairs)*9 || name == "inline images" && worst > 0.35 {
			t.Errorf("%s: too far from AWS's counts", name)
		}
	}
}
