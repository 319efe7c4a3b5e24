//go:build unix

package runner_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestLogsOfGoTestHoldNothingPrivate(t *testing.T) {
	dir := otherModule(t)
	write(t, filepath.Join(dir, "app.sh"), `printf '\033[2J my key is %s\n' "$2"; echo arn:aws:iam::918273645546:root; exit 1`)
	write(t, filepath.Join(dir, "app_test.go"), `package app

import (
	"testing"

	"`+module+`/runner"
)

var p = runner.Params{App: "sh app.sh --key CANARY-key", Set: []string{"workload.duration=1m"}}

func TestRun(t *testing.T)      { runner.Run(t, p) }
func TestEvaluate(t *testing.T) { t.Log(runner.Details(runner.Evaluate(t, p)[0])) }
func TestLoad(t *testing.T)     { runner.Load(t, p) }
func TestSweep(t *testing.T)    { runner.Sweep(t, p, runner.SweepOptions{}) }
func TestExplore(t *testing.T)  { runner.Explore(t, p, runner.Search{Schedules: 1}) }
func TestCheck(t *testing.T)    { runner.Check(t, p, runner.CheckOptions{}) }
`)
	out, _ := goCommand(dir, "test", "-v", ".")
	if !strings.Contains(out, "my key is ref-") || regexp.MustCompile("CANARY|918273645546|\x1b").MatchString(out) {
		t.Errorf("got:\n%s", out)
	}
}
