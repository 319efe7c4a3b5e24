package scripts_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/scripts/apps/goapp"
)

var (
	boto3 = []string{"python3", "-c", "import boto3; boto3.client('bedrock-runtime', 'us-east-1', aws_access_key_id='a', aws_secret_access_key='b').converse"}
	jsSDK = []string{"node", "-e", "require('@aws-sdk/client-bedrock-runtime')"}
)

// need skips a test whose tools are missing, except in CI.
func need(t *testing.T, check []string) {
	t.Helper()
	missing := t.Skipf
	if os.Getenv("CI") != "" {
		missing = t.Fatalf
	}
	if out, err := exec.Command(check[0], check[1:]...).CombinedOutput(); err != nil {
		missing("%s with its AWS SDK is needed (see docs/subjects.md): %v\n%.200s", check[0], err, out)
	}
}

// wantNaive checks that each fixture catches the fault that it is there for.
func wantNaive(t *testing.T, results []*runner.Result, want map[string]string) {
	t.Helper()
	for _, result := range results {
		var broken []string
		for _, v := range result.Violations {
			broken = append(broken, string(v.Rule))
		}
		switch rules, faulty := want[result.Name]; {
		case !faulty:
		case result.Verdict != "fail" || !slices.ContainsFunc(strings.Split(rules, " or "), func(rule string) bool { return slices.Contains(broken, rule) }):
			t.Errorf("%s: verdict %s with %v broken, want a fail for %s", result.Name, result.Verdict, broken, rules)
		}
		if result.Name == "healthy" && result.Verdict != "pass" {
			t.Errorf("healthy: verdict %s: %+v", result.Verdict, result.Problems)
		}
	}
}

func naiveFaults() map[string]string {
	return map[string]string{
		"throttle": "attempt-budget", "not-ready": "attempt-budget", "unknown-usage": "allocation", "output-limit": "release",
		"last-slot": "allocation", "stop-retry": "stop", "late-reply": "deadline or stop",
	}
}

func naiveGo(env runner.Env) (runner.Subject, error) {
	client := bedrockruntime.NewFromConfig(env.AWS)
	return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
		return goapp.SummariseNaively(ctx, client, task.Prompt)
	}}, nil
}

func TestNaiveGo(t *testing.T) {
	want := naiveFaults()
	delete(want, "stop-retry") // it cannot be stopped at all
	wantNaive(t, runner.Evaluate(t, runner.Params{Charter: "apps/goapp/charter.cue", Subject: naiveGo}), want)
}

func TestApps(t *testing.T) {
	for _, app := range []struct {
		name, naive string
		needs       []string
	}{{"python", "python3 naive.py", boto3}, {"node", "node naive.mjs", jsSDK}} {
		charter := filepath.Join("apps", app.name, "charter.cue")
		t.Run(app.name+"/corrected", func(t *testing.T) {
			need(t, app.needs)
			runner.Run(t, runner.Params{Charter: charter})
		})
		t.Run(app.name+"/naive", func(t *testing.T) {
			need(t, app.needs)
			params := runner.Params{Charter: charter, Set: []string{"subject.command=" + app.naive}}
			wantNaive(t, runner.Evaluate(t, params), naiveFaults())
		})
	}
}
