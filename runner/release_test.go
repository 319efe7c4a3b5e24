package runner_test

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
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

func TestExportThatDiffersFailsTheCheck(t *testing.T) {
	dir, p, options := checkout(t)
	charter, err := schema.Load(p.Charter)
	if err != nil {
		t.Fatal(err)
	}
	config := charter.Envelope()
	config.Deadline.Duration = 2 * time.Minute
	data, err := json.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "envelope.json"), string(data))
	if d := runner.EvaluateCheck(t, p, options).Decision; d.Verdict != "fail" || !strings.Contains(d.Next, "envelope.json") {
		t.Errorf("got %+v", d)
	}
}

func TestRevisionOfAGoSubjectIsItsModule(t *testing.T) {
	dir := goApplication(t)
	write(t, filepath.Join(dir, "go.mod"), read(t, filepath.Join(dir, "go.mod"))+"replace example.com/lib => ../lib\n")
	write(t, filepath.Join(dir, "../go.work"), "go 1.26.0\nuse ./app\nuse ./member\n")
	files := []string{"prompts/summary.txt", "../lib/lib.go", "../member/member.go"}
	for _, name := range files {
		write(t, filepath.Join(dir, name), "text")
	}
	if out, err := goCommand(dir, "test", "."); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	out := filepath.Join(dir, "cutoff-out")
	for _, name := range append(files, "release_test.go", "go.sum", "../go.work") {
		whileChanged(t, filepath.Join(dir, name), "", "\n", func() {
			wantGate(t, out, gate.Options{}, verdict.Unverified, "by a change to "+regexp.QuoteMeta(name))
		})
	}
	wantGate(t, out, gate.Options{}, verdict.Pass, "")
}
