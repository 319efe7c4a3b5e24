package scripts_test

import (
	"testing"

	"github.com/cutoff/cutoff/runner"
)

func TestFixtures(t *testing.T) {
	runner.Run(t, runner.Params{Charter: "scenarios/charter.cue"})
}

func TestScenarios(t *testing.T) {
	runner.Run(t, runner.Params{Charter: "scenarios/charter.cue", Scripts: []string{"scenarios"}})
}

// TestControls shows that the runner can say no.
func TestControls(t *testing.T) {
	for dir, want := range map[string]string{"testdata/fail": "fail", "testdata/refused": "invalid"} {
		for _, result := range runner.Evaluate(t, runner.Params{Charter: "scenarios/charter.cue", Scripts: []string{dir}}) {
			if string(result.Verdict) != want {
				t.Errorf("%s: verdict %s, want %s", result.File, result.Verdict, want)
			}
		}
	}
}
