package runner_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/scripts/apps/goapp"
)

func wantGate(t *testing.T, dir string, options gate.Options, verdict verdict.Verdict, pattern string) {
	t.Helper()
	options.Now = time.Now()
	j, err := gate.Judge(t.Context(), dir, options)
	if err != nil {
		t.Fatal(err)
	}
	if text := report.Judgement(j); j.Verdict != verdict || !regexp.MustCompile(pattern).MatchString(text) {
		t.Fatalf("want %s with %s, got:\n%s", verdict, pattern, text)
	}
}

// whileChanged edits a file for as long as f runs.
func whileChanged(t *testing.T, path, old, with string, f func()) {
	t.Helper()
	before := read(t, path)
	write(t, path, strings.Replace(before, old, with, 1))
	f()
	write(t, path, before)
}

func TestCheckInAnotherModule(t *testing.T) {
	dir := otherModule(t)
	write(t, filepath.Join(dir, "charter.cue"), strings.Replace(read(t, "../scripts/apps/goapp/charter.cue"), "onTime: 0.99", "onTime: 0.8", 1))
	write(t, filepath.Join(dir, "corrected.go"), read(t, "../scripts/apps/goapp/corrected.go"))
	write(t, filepath.Join(dir, "release_test.go"), strings.NewReplacer("package app", "package goapp", "CheckOptions{}", "CheckOptions{Seeds: 6, Tasks: 100, Schedules: 200}").
		Replace(docExample(t, "gate.md", "go")))
	if out, err := goCommand(dir, "test", "-v", "."); err != nil || !strings.Contains(out, "with 95% confidence") {
		t.Fatalf("%v:\n%s", err, out)
	}
	out := filepath.Join(dir, "cutoff-out")
	wantGate(t, out, gate.Options{}, verdict.Pass, `subject  go\n`)
	whileChanged(t, filepath.Join(dir, "corrected.go"), "Summarise the document.", "Summarise it.", func() {
		wantGate(t, out, gate.Options{}, verdict.Unverified, `changed application revision .* corrected\.go`)
	})
	whileChanged(t, filepath.Join(dir, "go.mod"), "aws-sdk-go-v2 v"+aws.SDKVersion, "aws-sdk-go-v2 v1.99.0", func() {
		wantGate(t, out, gate.Options{}, verdict.Unverified, `changed SDK github.com/aws/aws-sdk-go-v2 .* v1\.99\.0`)
	})
	wantGate(t, out, gate.Options{}, verdict.Pass, "")
}

func TestCheckOfThePythonService(t *testing.T) {
	if err := exec.Command("python3", "-c", "import boto3").Run(); err != nil && os.Getenv("CI") == "" {
		t.Skip("it needs boto3")
	}
	dir := t.TempDir()
	for _, name := range []string{"charter.cue", "corrected.py"} {
		write(t, filepath.Join(dir, name), read(t, "../scripts/apps/python/"+name))
	}
	out := filepath.Join(dir, "cutoff-out")
	runner.Check(t, runner.Params{Charter: filepath.Join(dir, "charter.cue")}, runner.CheckOptions{Out: out, Schedules: 8, Sweep: new(false)})
	wantGate(t, out, gate.Options{}, verdict.Pass, `(?s)pass +SDK +Boto3/.*the rate of the workload itself`)
	whileChanged(t, filepath.Join(dir, "corrected.py"), "3, 60_000", "4, 60_000", func() {
		wantGate(t, out, gate.Options{}, verdict.Unverified, `changed application revision .* corrected\.py`)
	})

	// An upgrade changes no file of the application.
	site := t.TempDir()
	write(t, filepath.Join(site, "sitecustomize.py"), "import boto3\nboto3.__version__ = '9.9.9'\n")
	t.Setenv("PYTHONPATH", site)
	wantGate(t, out, gate.Options{}, verdict.Unverified, `changed SDK .* Boto3/9\.9\.9`)
	t.Setenv("PATH", site)
	wantGate(t, out, gate.Options{}, verdict.Unverified, `--no-start`)
	wantGate(t, out, gate.Options{NoStart: true}, verdict.Pass, `was not compared`)
}

// checkGo checks the example application, with a fault that is told of each delivery.
func checkGo(t *testing.T, fault func(id string, again bool), set ...string) *runner.Record {
	out := filepath.Join(t.TempDir(), "out")
	p := runner.Params{Charter: "../scripts/apps/goapp/charter.cue", Set: append(set, "workload.duration=3m", "objective.onTime=0.8", "service.refill=sliding")}
	p.Subject = func(env runner.Env) (runner.Subject, error) {
		e, err := envelope.New(env.AWS, env.Config, env.Options)
		var delivered sync.Map
		return runner.Subject{
			Do: func(ctx context.Context, task runner.Task) (string, error) {
				_, again := delivered.LoadOrStore(task.ID, true)
				fault(task.ID, again)
				return goapp.Summarise(ctx, e, task.ID, task.Intake, "CANARY prompt "+task.Prompt)
			},
			Stop: func() { _ = e.Stop(context.Background()) }, Resume: func() { _ = e.Resume(context.Background()) }, Close: func() { _ = e.Close() },
		}, err
	}
	r := runner.EvaluateCheck(t, p, runner.CheckOptions{Out: out, Sweep: new(false), Schedules: 64})
	if r == nil {
		t.SkipNow()
	}
	for name := range r.Files {
		if strings.Contains(read(t, filepath.Join(out, name))+read(t, filepath.Join(out, "record.json")), "CANARY") {
			t.Errorf("%s or the record has the canary", name)
		}
	}
	return r
}

func TestCheckOfAGoSubject(t *testing.T) {
	sound := func(string, bool) {}
	for name, test := range map[string]struct {
		fault        func(id string, again bool)
		set          []string
		kind, reason string
	}{
		"sound":          {sound, nil, "bounded envelope", "Admit"},
		"missing source": {sound, []string{`subject.sources=["gone"]`}, "held evidence", "paths are from"},
		"crash under load only": {func(id string, _ bool) {
			if id == "t20" {
				go panic("CANARY key")
			}
		}, nil, "rejected configuration", "rules under load"},
		"fault that only the exploration meets": {func(_ string, again bool) {
			if again {
				panic("CANARY key")
			}
		}, nil, "rejected configuration", "found/crash-"},
	} {
		t.Run(name, func(t *testing.T) {
			if r := checkGo(t, test.fault, test.set...); r.Decision.Kind != test.kind || !strings.Contains(r.Decision.Next, test.reason) {
				t.Errorf("got %+v, from %+v", r.Decision, r.Checks)
			}
		})
	}
}

func TestWhatIsNotModelledIsNeverTheApplicationsFault(t *testing.T) {
	if err := exec.Command("python3", "-c", "import boto3").Run(); err != nil && os.Getenv("CI") == "" {
		t.Skip("it needs boto3")
	}
	dir := t.TempDir()
	write(t, filepath.Join(dir, "charter.cue"), read(t, "../scripts/apps/python/charter.cue"))
	write(t, filepath.Join(dir, "corrected.py"),
		strings.Replace(read(t, "../scripts/apps/python/corrected.py"), "reply = bedrock.converse(",
			"bedrock.invoke_model(modelId='mistral.mistral-7b-instruct-v0:2', body='{}'); reply = bedrock.converse(", 1))
	p := runner.Params{Charter: filepath.Join(dir, "charter.cue"), Set: []string{"workload.duration=2m"}}
	for _, result := range runner.Evaluate(t, p) {
		wantResult(t, result, "unverified", "not modelled: the subject called InvokeModel")
	}
	got := []verdict.Verdict{
		runner.EvaluateLoad(t, p).Verdict,
		runner.EvaluateSweep(t, p, runner.SweepOptions{Seeds: 6, Tasks: 100}).Verdict,
		runner.EvaluateSearch(t, p, runner.Search{}).Verdict,
	}
	if slices.ContainsFunc(got, func(v verdict.Verdict) bool { return v != verdict.Unverified }) {
		t.Errorf("load, sweep and explore gave %v", got)
	}
}
