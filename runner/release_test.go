package runner_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner"
)

// checkout has a charter that passes a short check.
func checkout(t *testing.T) (dir string, p runner.Params, options runner.CheckOptions) {
	dir = t.TempDir()
	p = runner.Params{
		Charter: filepath.Join(dir, "charter.cue"),
		Set:     []string{`subject={kind: "envelope"}`, "workload.duration=3m", "objective.onTime=0.8", "service.refill=sliding"},
	}
	write(t, p.Charter, read(t, "../scripts/apps/goapp/charter.cue"))
	return dir, p, runner.CheckOptions{Out: filepath.Join(dir, "out"), Sweep: new(false), Schedules: -1}
}

func TestScriptsBesideTheCharterRunByDefault(t *testing.T) {
	dir, p, options := checkout(t)
	write(t, filepath.Join(dir, "scripts", "wrong.txtar"), "submit t1\nexpect total tasks=2\n")
	results := runner.Evaluate(t, p)
	if last := results[len(results)-1]; !results[0].Fixture || last.Name != "wrong" {
		t.Errorf("the run is from %s to %s", results[0].Name, last.Name)
	}
	p.Fixtures = true
	if alone := runner.Evaluate(t, p); len(alone) != len(results)-1 {
		t.Errorf("the fixtures alone are %d of %d", len(alone), len(results))
	}
	if d := runner.EvaluateCheck(t, p, options).Decision; d.Verdict != "fail" {
		t.Errorf("got %+v", d)
	}
}

// goApplication is another module, whose test makes a short check that passes.
func goApplication(t *testing.T) (dir string) {
	dir = otherModule(t)
	charter := strings.NewReplacer("onTime: 0.99", "onTime: 0.8", `"1h"`, `"20m"`)
	test := strings.NewReplacer("package app", "package goapp", "CheckOptions{}", "CheckOptions{Sweep: new(false), Schedules: -1}")
	write(t, filepath.Join(dir, "charter.cue"), charter.Replace(read(t, "../scripts/apps/goapp/charter.cue")))
	write(t, filepath.Join(dir, "corrected.go"), read(t, "../scripts/apps/goapp/corrected.go"))
	write(t, filepath.Join(dir, "release_test.go"), test.Replace(docExample(t, "gate.md", "go")))
	return dir
}
