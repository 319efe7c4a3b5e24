package serve_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
)

func TestCeilingAboveTheModelsIsRefused(t *testing.T) {
	const sonnet, nova = "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "amazon.nova-pro-v1:0"
	url, _ := start(t, nil, `route.fallback={region: "us-west-2", model: "`+nova+`", maxTokens: 1000, burndown: 1}`)
	for _, test := range []struct {
		model     string
		maxTokens int32
		refusal   string
	}{
		{sonnet, 64000, ""},
		{sonnet, 64001, "exceeds the model limit of 64000."},
		{nova, 10001, "exceeds the model limit of 10000."},
		{"another.model", 64001, ""},
	} {
		input := baseline.Input("Hello")
		input.ModelId, input.InferenceConfig = &test.model, &types.InferenceConfiguration{MaxTokens: &test.maxTokens}
		_, err := client(url, false).Converse(t.Context(), input)
		_, refused := errors.AsType[*types.ValidationException](err)
		switch {
		case test.refusal == "" && err == nil:
		case test.refusal != "" && refused && strings.Contains(err.Error(), test.refusal):
		default:
			t.Errorf("%s with maxTokens %d: got %v, want the refusal %q", test.model, test.maxTokens, err, test.refusal)
		}
	}
}
