package check_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// otherValues are for the fields that are not numbers, durations, Booleans or free text.
var otherValues = map[string]string{
	"route.region": "eu-west-1", "route.tier": "flex", "route.account": "210987654321", "route.revisions.prompt": "eight",
	"retry.sdk.mode": "adaptive", "retry.app.jitter": "none", "retry.gateway.jitter": "none", "retry.worker.jitter": "none",
	"quotas.tpm": `{value: 30001, source: "assumed"}`, "quotas.rpm": `{value: 100, source: "default"}`, "quotas.daily": "UNKNOWN", "quotas.otherConsumers": "UNKNOWN",
	"service.refill": "bucket", "service.latency.source": "measured", "objective.onTime": "0.5", "subject.kind": "go", "subject.sources": `["src/app.go"]`,
	"task.accept.stopReasons": `["end_turn"]`, "workload.mix": `[{name: "note", input: 501, output: 100}]`,
}

func another(input record.Input) string {
	if value, ok := otherValues[input.Name]; ok {
		return value
	} else if n, err := strconv.Atoi(input.Value); err == nil {
		return strconv.Itoa(n + 1)
	} else if d, err := time.ParseDuration(input.Value); err == nil {
		return (d + time.Millisecond).String()
	} else if b, err := strconv.ParseBool(input.Value); err == nil {
		return strconv.FormatBool(!b)
	}
	return "another"
}

func TestGateNamesEachChangedInput(t *testing.T) {
	base := newProject(t, `service.refill=sliding`, `allocation.concurrency=9`)
	r := base.check()
	base.gate(gate.Options{}, verdict.Pass)
	if len(r.Inputs) < 60 {
		t.Fatalf("only %d inputs are bound", len(r.Inputs))
	}
	for i, input := range r.Inputs {
		t.Run(input.Name, func(t *testing.T) {
			p, options := &project{t, base.dir, base.set}, gate.Options{}
			switch name := input.Name; {
			case name == record.SubjectInput:
				options.Spec.App = "python3 other.py"
			case name == record.RevisionInput:
				p = base.moved(t)
				p.write("src/app.go", "package app // changed\n")
			case strings.HasPrefix(name, record.ScriptInput):
				p = base.moved(t)
				p.replace("scripts/own.txtar", "t1", "t2")
			case name == record.ToolInput:
				// This binary is no release, so two releases are set side by side.
				if changes := evidence.Changes([]record.Input{{Name: name, Value: "v1.0.0"}}, []record.Input{{Name: name, Value: "v1.1.0"}}); len(changes) != 1 {
					t.Errorf("another release is no change: %v", changes)
				}
				return
			case strings.Contains(name, " "):
				// The SDK and the fixtures are in this binary, so the record is made an older one's.
				p = base.moved(t)
				older := p.record()
				older.Inputs[i].Value = "v0.0.1"
				p.must(older.Write(p.path("out")))
			default:
				options.Spec.Set = []string{name + "=" + another(input)}
			}
			if j := p.gate(options, verdict.Unverified, "changed "+input.Name+" "); len(j.Retest) == 0 {
				t.Error("no part is said to need a new test")
			}
		})
	}
}

func TestGateSaysWhatNeedsANewTest(t *testing.T) {
	base := newProject(t)
	base.check()
	everything := []string{"fixtures", "scripts", "exploration", "load"}
	for name, test := range map[string]struct {
		change func(*project)
		says   string
		retest []string
	}{
		"ceiling":        {func(p *project) { p.replace("charter.cue", "maxTokens: 1000", "maxTokens: 2000") }, "2000", everything},
		"rate":           {func(p *project) { p.replace("charter.cue", "rate: 10", "rate: 11") }, "workload.rate", []string{"load"}},
		"new field":      {func(p *project) { p.replace("charter.cue", "objective:", "retry: attemptTimeout: \"5s\"\nobjective:") }, "retry.attemptTimeout", everything},
		"new source":     {func(p *project) { p.write("src/deep/more.go", "") }, "src/deep/more.go", everything},
		"no sources":     {func(p *project) { p.must(os.RemoveAll(p.path("src"))) }, "src/app.go", everything},
		"new script":     {func(p *project) { p.write("scripts/new.txtar", "") }, "script scripts/new.txtar", []string{"scripts"}},
		"no scripts":     {func(p *project) { p.must(os.RemoveAll(p.path("scripts"))) }, "script scripts/own.txtar", []string{"scripts"}},
		"no charter":     {func(p *project) { p.must(os.Remove(p.path("charter.cue"))) }, "-c FILE", nil},
		"broken charter": {func(p *project) { p.replace("charter.cue", `"15s"`, `"soon"`) }, "charter.cue:2", nil},
	} {
		t.Run(name, func(t *testing.T) {
			p := base.moved(t)
			test.change(p)
			if diff := cmp.Diff(test.retest, p.gate(gate.Options{}, verdict.Unverified, test.says).Retest); diff != "" {
				t.Error(diff)
			}
		})
	}

	t.Run("what changes no result", func(t *testing.T) {
		p := base.moved(t)
		p.replace("charter.cue", `deadline: "15s"`, "\n// a comment\ndeadline: \"15000ms\"")
		p.replace("charter.cue", "objective:", "exercise: owner: \"the team\"\nobjective:")
		p.write("src/__pycache__/app.pyc", "")
		t.Chdir(p.path("src"))
		p.gate(gate.Options{}, verdict.Pass)
	})
	t.Run("evidence kept apart from the checkout", func(t *testing.T) {
		p := base.moved(t)
		p.must(os.Remove(p.path("charter.cue")))
		p.gate(gate.Options{Spec: rig.Spec{Charter: base.path("charter.cue")}}, verdict.Pass)
	})
	t.Run("expiry", func(t *testing.T) {
		p := base.moved(t)
		expires := p.record().Decision.Expires
		p.gate(gate.Options{Now: expires.Add(-time.Nanosecond)}, verdict.Pass)
		p.gate(gate.Options{Now: expires}, verdict.Unverified, "expired")
	})
	t.Run("live", func(t *testing.T) {
		base.moved(t).gate(gate.Options{Live: true}, verdict.Unverified, "every figure is simulated")
	})
}

func TestOverrideOfTheCheckIsNotTodaysCharter(t *testing.T) {
	p := newProject(t, "quotas.tpm.value=9000000")
	p.check()
	p.set = nil
	p.gate(gate.Options{}, verdict.Unverified, "changed quotas.tpm", "--set")
}

func TestTraceIsBound(t *testing.T) {
	p := newProject(t, `workload={trace: file: "calls.csv"}`)
	rows := "time,input,output\n"
	for i := range 40 {
		rows += strconv.Itoa(6*i) + ",500,100\n"
	}
	p.write("calls.csv", rows)
	p.set = append(p.set, "workload.trace.timeUnit=s")
	p.check()
	p.gate(gate.Options{}, verdict.Pass)
	p.write("calls.csv", rows+"300,9000,100\n")
	p.gate(gate.Options{}, verdict.Unverified, "changed trace")
}

func TestSources(t *testing.T) {
	p := newProject(t, `subject.sources=[".", "**/*.go", "pages/[id].js"]`)
	p.write("pages/[id].js", "")
	p.write("../"+t.Name()+"-shared/lib.py", "")
	if os.Symlink("../../"+t.Name()+"-shared", p.path("src/shared")) != nil || os.Symlink("..", p.path("src/loop")) != nil {
		t.Skip("links cannot be made here")
	}
	// The second run has the first one's output among its sources.
	p.check()
	p.check()
	p.gate(gate.Options{}, verdict.Pass, "from 4 source files")
	p.write("../"+t.Name()+"-shared/lib.py", "changed")
	p.gate(gate.Options{}, verdict.Unverified, "src/shared/lib.py")
}

func TestEachInputHasItsBasis(t *testing.T) {
	r := newProject(t, "service.latency.source=measured", `quotas.daily={value: 1000000000, source: "default"}`, "quotas.otherConsumers=UNKNOWN").check()
	for name, basis := range map[string]string{
		"quotas.tpm": "assumed", "quotas.rpm": "measured", "quotas.daily": "default", "quotas.otherConsumers": "UNKNOWN", "service.latency.base": "measured",
		"retry.maxAttempts": "default", "task.deadline": "assumed", "application revision": "measured",
	} {
		if !slices.ContainsFunc(r.Inputs, func(i record.Input) bool { return i.Name == name && i.Basis == basis }) {
			t.Errorf("%s is not marked %s", name, basis)
		}
	}
}
