package scripts_test

import (
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner"
)

// These clients read none of the endpoint variables of AWS's SDKs.
func TestOtherClientsStayOffline(t *testing.T) {
	// Importing LiteLLM would fetch its price list.
	module := func(name string) []string {
		return []string{"python3", "-c", "import importlib.util, sys; sys.exit(not importlib.util.find_spec('" + name + "'))"}
	}
	npmPackage := []string{"node", "-e", "require('@anthropic-ai/bedrock-sdk')"}
	const python, node = "python3 testdata/clients/client.py ", "node testdata/clients/client.mjs"
	for _, c := range []struct {
		name, app string
		needs     []string
		// called is what breaks the binding rule, if anything does.
		called string
	}{
		{"litellm", python + "litellm", module("litellm"), ""},
		{"anthropic", python + "anthropic", module("anthropic"), "InvokeModel"},
		{"mantle", python + "mantle", module("anthropic"), "the AWS service bedrock-mantle"},
		{"anthropic on node", node, npmPackage, "InvokeModel"},
	} {
		t.Run(c.name, func(t *testing.T) {
			need(t, c.needs)
			result := runner.Evaluate(t, runner.Params{
				Charter: "scenarios/charter.cue", Scripts: []string{"testdata/clients"}, App: c.app,
				Set: []string{`subject={kind: "process", command: "unused", startup: "5m"}`},
			})[0]
			if c.called == "" && result.Verdict == "pass" {
				return
			}
			for _, v := range result.Violations {
				if c.called != "" && v.Rule == "binding" && strings.HasSuffix(v.Detail, c.called) {
					return
				}
			}
			t.Errorf("want the refused call %q, got %s: %+v %+v\n%s", c.called, result.Verdict, result.Problems, result.Violations, result.Output)
		})
	}
}
