package runner_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/cutoff/cutoff/runner"
)

// evaluateText runs one script, given as text, with the example charter unless p has another.
func evaluateText(t *testing.T, p runner.Params, text string) *runner.Result {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s.txtar")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if p.Scripts = []string{path}; p.Charter == "" {
		p.Charter = charterFile
	}
	return runner.Evaluate(t, p)[0]
}

// wantResult checks a verdict, and that what the user is told matches pattern.
func wantResult(t *testing.T, result *runner.Result, verdict, pattern string) {
	t.Helper()
	if told := runner.Details(result); string(result.Verdict) != verdict || !regexp.MustCompile("(?s)"+pattern).MatchString(told) {
		t.Errorf("%s: verdict %s, want %s with details that match %s:\n%s", result.Name, result.Verdict, verdict, pattern, told)
	}
}
