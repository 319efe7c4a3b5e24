package schema_test

import (
	"slices"
	"testing"

	"github.com/cutoff/cutoff/schema"
)

func TestKnownModels(t *testing.T) {
	const (
		sonnet      = "anthropic.claude-sonnet-4-5-20250929-v1:0"
		arn         = "arn:aws:bedrock:us-east-1:123456789012:"
		application = arn + "application-inference-profile/a1b2c3d4e5f6"
	)
	for _, test := range []struct{ model, profile, want string }{
		{sonnet, "", "Claude Sonnet 4.5"},
		{sonnet + ":200k", "", "Claude Sonnet 4.5"},
		{"us-gov." + sonnet, "", "Claude Sonnet 4.5"},
		{"newplace." + sonnet, "", "Claude Sonnet 4.5"},
		{"arn:aws:bedrock:::foundation-model/" + sonnet, "", "Claude Sonnet 4.5"},
		{arn + "inference-profile/global." + sonnet, "", "Claude Sonnet 4.5"},
		{sonnet, application, "Claude Sonnet 4.5"},
		{"m", "eu." + sonnet, "Claude Sonnet 4.5"},
		{sonnet, "us.anthropic.claude-opus-4-8", "Claude Opus 4.8"},
		{"anthropic.claude-opus-4-20250514-v1:0", "", "Claude Opus 4"},
		{"anthropic.claude-opus-4-6-v1", "", "Claude Opus 4.6"},
		{"anthropic.claude-sonnet-5", "", "Claude Sonnet 5"},
		{"global.openai.gpt-5.6-luna", "", "GPT-5.6 Luna"},
		{"anthropic.claude-sonnet-5-5", "", ""},
		{"anthropic.claude-opus-4-9", "", ""},
		{"anthropic.claude-3-5-sonnet-20241022-v2:0", "", ""},
		{"amazon.nova-pro-v2:0", "", ""},
		{application, "", ""},
	} {
		got := schema.Target{Model: test.model, Profile: test.profile}.Known()
		if got.Name != test.want {
			t.Errorf("model %q with profile %q is %q, want %q", test.model, test.profile, got.Name, test.want)
		}
	}
}

func TestContradictions(t *testing.T) {
	const fallback = `route.fallback={region: "us-west-2", model: "anthropic.claude-opus-4-8", maxTokens: 128001, burndown: 14}`
	base := set(t, parse(t, "c.cue", minimal), "route.model=anthropic.claude-sonnet-5", "route.burndown=10")
	for _, test := range []struct {
		assignments []string
		// want has each finding's field, and "!" for a fatal one.
		want []string
	}{
		{[]string{"route.maxTokens=128000"}, nil},
		{[]string{"route.burndown=11"}, nil},
		{[]string{"route.maxTokens=128001"}, []string{"!route.maxTokens"}},
		{[]string{"route.burndown=9"}, []string{"route.burndown"}},
		{[]string{fallback}, []string{"!route.fallback.maxTokens", "route.fallback.burndown"}},
		{[]string{"route.model=anthropic.claude-sonnet-5-5", "route.burndown=1", "route.maxTokens=999999"}, nil},
		{[]string{"route.model=anthropic.claude-opus-5", "route.maxTokens=999999"}, nil},
	} {
		charter := set(t, base, test.assignments...)
		var got []string
		for _, f := range charter.Contradictions() {
			if !slices.Contains(charter.Findings(), f) {
				t.Errorf("%v: Findings leaves out %s", test.assignments, f)
			}
			if f.Fatal {
				f.Field = "!" + f.Field
			}
			got = append(got, f.Field)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%v: got %v, want %v", test.assignments, got, test.want)
		}
	}
}
