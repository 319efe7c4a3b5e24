package bedrock_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

func TestABodyIsTheSameWhateverItsCeiling(t *testing.T) {
	var bodies []int
	service := bedrock.New(bedrock.Config{
		Routes: []bedrock.Route{{Burndown: 1}}, Pools: []bedrock.Limits{{}}, NumberBodies: true,
		Passes: func(string) bool { return true }, Clock: stillClock{},
		Observe: func(e *wire.Event) {
			if e.Kind == wire.Sent {
				bodies = append(bodies, e.Request.Body)
			}
		},
	})
	for _, send := range []struct {
		question string
		ceiling  int
	}{{"one", 400}, {"one", 30}, {"two", 400}} {
		body := fmt.Sprintf(`{"messages": [{"role": "user", "content": [{"text": %q}]}], "inferenceConfig": {"maxTokens": %d}}`,
			wire.Prompt("a", 3, true)+send.question, send.ceiling)
		request := httptest.NewRequest(http.MethodPost, "http://inert.invalid/model/m/converse", strings.NewReader(body))
		if _, err := service.Do(request); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(bodies, []int{1, 1, 2}) {
		t.Errorf("the bodies are numbered %v", bodies)
	}
}
