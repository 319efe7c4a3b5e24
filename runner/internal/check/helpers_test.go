package check_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/check"
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// charter passes with a few dozen tasks.
const charter = `charter: {
	task: {name: "summary", deadline: "15s", allowance: "6s", validation: "2s", margin: "1s"}
	route: {region: "us-east-1", model: "a.model", maxTokens: 1000, burndown: 5, account: "123456789012", caller: "a-role", revisions: prompt: "7"}
	subject: {kind: "envelope", sources: ["src"], env: MODE: "quick"}
	allocation: {units: 60000, window: "60s"}
	quotas: {tpm: {value: 30000, source: "assumed"}, rpm: {value: 100, source: "applied"}, daily: "none", otherConsumers: "none"}
	service: latency: {base: "800ms", perOutputToken: "12ms"}
	workload: {rate: 10, duration: "4m", mix: [{name: "note", input: 500, output: 100}]}
	objective: onTime: 0.8
	acceptAssumptions: "a test"
}
`

// project is a user's checkout.
type project struct {
	testing.TB
	dir string
	set []string
}

func newProject(t testing.TB, set ...string) *project {
	p := &project{t, t.TempDir(), set}
	p.write("charter.cue", charter)
	p.write("src/app.go", "package app\n")
	p.write("scripts/own.txtar", "submit t1\ndrain\nexpect task t1 disposition=accepted\n")
	return p
}

// moved is a copy elsewhere, with its output.
func (p *project) moved(t *testing.T) *project {
	other := &project{t, filepath.Join(t.TempDir(), "elsewhere"), p.set}
	other.must(os.CopyFS(other.dir, os.DirFS(p.dir)))
	return other
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, text string) {
	p.Helper()
	p.must(os.MkdirAll(filepath.Dir(p.path(name)), 0o777))
	p.must(os.WriteFile(p.path(name), []byte(text), 0o666))
}

func (p *project) read(name string) string {
	p.Helper()
	data, err := os.ReadFile(p.path(name))
	p.must(err)
	return string(data)
}

func (p *project) replace(name, old, with string) {
	p.Helper()
	text := p.read(name)
	if !strings.Contains(text, old) {
		p.Fatalf("%s has no %q", name, old)
	}
	p.write(name, strings.ReplaceAll(text, old, with))
}

// files gives the content of all below a folder.
func (p *project) files(dir string) map[string]string {
	all := map[string]string{}
	p.must(fs.WalkDir(os.DirFS(p.path(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name] = p.read(filepath.Join(dir, name))
		}
		return err
	}))
	return all
}

// prepare is a check that explores little, and does not sweep.
func (p *project) prepare() *check.Check {
	p.Helper()
	spec, scripts := rig.Spec{Charter: p.path("charter.cue"), Set: p.set}, []string{p.path("scripts")}
	s, err := script.OpenSuite(spec, scripts, true)
	p.must(err)
	options, err := spec.Open()
	p.must(err)
	bench, err := load.Open(options)
	p.must(err)
	return &check.Check{Options: check.Options{Out: p.path("out"), Schedules: 8, Sweep: new(false)}, Spec: spec, Scripts: scripts, Suite: s, Bench: bench}
}

func (p *project) run(c *check.Check) *record.Record {
	p.Helper()
	outcome, err := c.Run(p.Context(), p.TB.(*testing.T))
	p.must(err)
	return outcome.Record
}

func (p *project) check() *record.Record {
	p.Helper()
	return p.run(p.prepare())
}

func (p *project) record() *record.Record {
	p.Helper()
	r, err := record.Read(p.path("out"))
	p.must(err)
	return r
}

// gate wants a verdict, and each of the words in what is printed.
func (p *project) gate(options gate.Options, outcome verdict.Verdict, words ...string) *record.Judgement {
	p.Helper()
	if options.Spec.Set = append(p.set[:len(p.set):len(p.set)], options.Spec.Set...); options.Now.IsZero() {
		options.Now = time.Now()
	}
	j, err := gate.Judge(context.Background(), p.path("out"), options)
	p.must(err)
	text := report.Judgement(j)
	if j.Verdict != outcome || (j.Decision.Rate > 0) != (outcome == verdict.Pass) {
		p.Fatalf("want %s, got:\n%s", outcome, text)
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			p.Fatalf("want %q in:\n%s", word, text)
		}
	}
	return j
}
