package scripts_test

import (
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner"
)

// These clients read none of the endpoint variables of AWS's SDKs.
func TestOtherClientsStayOffline(t *testing.T) {
	npmPackage := []string{"node", "-e", "require('@anthropic-ai/bedrock-sdk')"}
	const python, node = "python3 testdata/clients/client.py ", "node testdata/clients/client.mjs"
	for _, c := range []struct {
		name, app string
		needs     []string
		// called is what breaks the binding rule, if anything does.
		called string
	}{
		{"litellm", python + "litellm", pythonModule("litellm"), ""},
		{"litellm on InvokeModel", python + "litellm-invoke", pythonModule("litellm"), ""},
		{"anthropic", python + "anthropic", pythonModule("anthropic"), ""},
		{"mantle", python + "mantle", pythonModule("anthropic"), "the AWS service bedrock-mantle"},
		{"anthropic on node", node, npmPackage, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			need(t, c.needs)
			result := runner.Evaluate(t, runner.Params{
				Charter: "scenarios/charter.cue", Scripts: []string{"testdata/clients/one-task.txtar"}, App: c.app,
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

func TestAnthropicsRetriesAreTheSDKs(t *testing.T) {
	need(t, []string{"python3", "-c", "import anthropic"})
	result := runner.Evaluate(t, runner.Params{
		Charter: "faults/charter.cue", Scripts: []string{"faults/one-attempt-means-two.txtar"},
		App: "python3 testdata/clients/client.py anthropic", Set: []string{"retry.maxAttempts=2", "retry.app.attempts=2"},
	})[0]
	told := runner.Details(result)
	if result.Verdict != "fail" || !strings.Contains(told, "1 call × 3 SDK attempts") || !strings.Contains(told, "max_retries, or maxRetries, to 0") {
		t.Errorf("%s:\n%s", result.Verdict, told)
	}
}
