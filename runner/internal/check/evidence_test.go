package check_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/runner/internal/check"
	"github.com/cutoff/cutoff/runner/internal/drive/sweep"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// reseal brings the hashes up to date, so that only a replay can tell what was done.
func (p *project) reseal(edit func(*record.Record, *evidence.Runs)) {
	p.Helper()
	r := p.record()
	runs, err := evidence.ReadRuns(p.path("out"))
	p.must(err)
	edit(r, runs)
	p.must(runs.Write(p.path("out")))
	p.must(evidence.Seal(p.path("out"), r))
}

func asIs(*record.Record, *evidence.Runs) {}

func TestNoFileCanBeLostOrChanged(t *testing.T) {
	p := newProject(t, "service.refill=sliding")
	p.check()
	for name, text := range p.files("out") {
		p.must(os.Remove(p.path("out/" + name)))
		p.gate(gate.Options{}, verdict.Unverified, name)
		p.write("out/"+name, text[:len(text)/2])
		p.gate(gate.Options{}, verdict.Unverified, name)
		p.write("out/"+name, text)
	}
	p.gate(gate.Options{}, verdict.Pass)
}

func TestGateJudgesFromTheLogs(t *testing.T) {
	base := newProject(t)
	base.check()
	const observed, kept = "out/load/sliding.wire.jsonl", "out/load/sliding.ledger.jsonl"
	for name, test := range map[string]struct {
		change  func(*project)
		edit    func(*record.Record, *evidence.Runs)
		verdict verdict.Verdict
		says    string
	}{
		"edited expiry":    {change: func(p *project) { p.replace("out/record.json", `"expires": "2`, `"expires": "3`) }, says: "changed after it was written"},
		"other version":    {change: func(p *project) { p.replace("out/record.json", `"version": 2`, `"version": 3`) }, says: "version 3 is unknown"},
		"higher rate":      {edit: func(r *record.Record, _ *evidence.Runs) { r.Decision.Rate *= 2 }, says: "does not give the decision"},
		"more tasks":       {edit: func(r *record.Record, _ *evidence.Runs) { r.Results.Load.Tasks++ }, says: "does not give the results"},
		"fixture left out": {edit: func(_ *record.Record, runs *evidence.Runs) { runs.Scripts = runs.Scripts[1:] }, says: "10 were run"},
		"refill left out":  {edit: func(_ *record.Record, runs *evidence.Runs) { runs.Loads = runs.Loads[1:] }, says: "not under the sliding refill rule"},
		"swapped logs": {change: func(p *project) {
			p.write("out/tests/throttle.wire.jsonl", p.read("out/tests/healthy.wire.jsonl"))
			p.write("out/tests/throttle.ledger.jsonl", p.read("out/tests/healthy.ledger.jsonl"))
		}, edit: asIs, says: "does not give the results"},
		"half a run": {change: func(p *project) {
			text := p.read(observed)
			p.write(observed, text[:strings.LastIndex(text[:len(text)/2], "\n")+1])
		}, edit: asIs, says: "stops before the end"},
		"other terms":    {change: func(p *project) { p.replace(observed, `"maxAttempts":3`, `"maxAttempts":9`) }, edit: asIs, says: "not run under the recorded charter"},
		"damaged ledger": {change: func(p *project) { p.replace(kept, `"output":100`, `"output":101`) }, edit: asIs, says: "checksum"},
		"usage that the ledger denies": {
			change: func(p *project) { p.replace(observed, `"output":100`, `"output":101`) }, edit: asIs, verdict: verdict.Fail, says: "rule accounting is broken",
		},
		"breach in a fixture's log": {
			change: func(p *project) { p.replace("out/tests/throttle.wire.jsonl", `"maxAttempts":3`, `"maxAttempts":2`) }, edit: asIs, verdict: verdict.Fail, says: "rule attempt-budget is broken",
		},
		"log that is not listed": {change: func(p *project) {
			r := p.record()
			delete(r.Files, "load/fixed.wire.jsonl")
			p.must(r.Write(p.path("out")))
		}, says: "is not listed"},
	} {
		t.Run(name, func(t *testing.T) {
			p := base.moved(t)
			if test.change != nil {
				test.change(p)
			}
			if test.edit != nil {
				p.reseal(test.edit)
			}
			p.gate(gate.Options{}, verdict.Unverified.Worse(test.verdict), test.says)
		})
	}
}

func TestFailureCannotBeEditedAway(t *testing.T) {
	p := newProject(t, "workload.rate=60")
	p.check()
	failed := p.read("out/record.json")
	p.replace("out/record.json", `"fail"`, `"pass"`)
	p.gate(gate.Options{}, verdict.Unverified, "changed after it was written")

	p.write("out/record.json", failed)
	p.reseal(func(r *record.Record, _ *evidence.Runs) {
		r.Decision.Verdict, r.Decision.Kind, r.Decision.Rate, r.Checks = verdict.Pass, record.Bounded, 60, []verdict.Check{}
	})
	p.gate(gate.Options{}, verdict.Fail, "load onTime")
}

func TestSweepIsBoundedAgain(t *testing.T) {
	base := newProject(t, "objective.onTime=0.5", "service.refill=sliding", "route.maxTokens=100", "quotas.tpm.value=6000", "workload.rate=5")
	c := base.prepare()
	c.Sweep, c.Seeds, c.Tasks = nil, 6, 30
	r := base.run(c)
	base.gate(gate.Options{}, verdict.Pass, "with 95% confidence", "limited by TPM")

	runs, err := evidence.ReadRuns(base.path("out"))
	base.must(err)
	if d := r.Decision; d.RateFrom != record.FromSweep || d.Rate != runs.Sweep.Rate || d.Rate < 6 || d.Rate > 12 {
		t.Fatalf("the quota serves 6 tasks a minute, which is half of 12; got %+v", d)
	}
	for name, edit := range map[string]func(*evidence.Sweep){
		"a rate that no probe has": func(s *evidence.Sweep) { s.Rate++ },
		"runs that miss the bound": func(s *evidence.Sweep) {
			for _, probe := range s.Probes {
				for i := range probe.Runs[0].Parts {
					probe.Runs[0].Parts[i].Accepted = 0
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := base.moved(t)
			p.reseal(func(_ *record.Record, runs *evidence.Runs) { edit(runs.Sweep) })
			p.must(check.Publish(p.path("out"), p.record()))
			p.gate(gate.Options{}, verdict.Unverified, "the probes do not bound")
		})
	}
	t.Run("a planned rate above it", func(t *testing.T) {
		p := base.moved(t)
		p.reseal(func(_ *record.Record, runs *evidence.Runs) { runs.Sweep.Planned = runs.Sweep.Rate + 0.1 })
		p.must(check.Publish(p.path("out"), p.record()))
		p.gate(gate.Options{}, verdict.Fail, record.Narrower, "planned rate")
	})
	t.Run("the gate's bound is the sweep's", func(t *testing.T) {
		p := base.moved(t)
		own, err := sweep.Run(t.Context(), t, c.Bench, sweep.Options{Seeds: 6, Tasks: 30})
		p.must(err)
		p.reseal(func(_ *record.Record, runs *evidence.Runs) { runs.Sweep.Probes = own.Evidence() })
		p.must(check.Publish(p.path("out"), p.record()))
		for i, probe := range p.record().Results.Probes {
			if want := own.Probes[i].Lower; math.Abs(probe.Lower-want) > 1e-7 {
				t.Errorf("at %g: %g, but the sweep has %g", probe.Rate, probe.Lower, want)
			}
		}
	})
}

func TestOnlyAnEarlierOutputIsReplaced(t *testing.T) {
	p := newProject(t, "service.refill=sliding")
	refused := func(out, says string) {
		t.Helper()
		before, c := p.files("."), p.prepare()
		c.Out = p.path(out)
		if _, err := c.Run(t.Context(), t); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: want an error with %q, got %v", out, says, err)
		}
		if !maps.Equal(before, p.files(".")) {
			t.Errorf("%s: files were changed", out)
		}
	}
	refused("src", "app.go")
	refused("charter.cue", "cannot take the output")
	refused(".", "nothing was written")
	p.write("other/record.json", `{"artist": "someone"}`)
	refused("other", "nothing was written")

	p.must(os.Mkdir(p.path("out"), 0o777))
	p.check()
	p.write("out/tests/notes.txt", "mine")
	refused("out", "tests/notes.txt")
	p.must(os.Remove(p.path("out/tests/notes.txt")))

	p.must(os.Rename(p.path("scripts/own.txtar"), p.path("scripts/renamed.txtar")))
	p.check()
	if files := p.files("out"); files["tests/own.wire.jsonl"] != "" || files["tests/renamed.wire.jsonl"] == "" {
		t.Error("the earlier run's logs are still there")
	}
}

func TestUnfinishedRunLeavesTheEarlierOutput(t *testing.T) {
	p := newProject(t, "service.refill=sliding")
	p.check()
	before := p.files(".")
	for _, stage := range []string{"running", "exploring", "offering", "sweeping", "judging"} {
		ctx, interrupt := context.WithCancel(t.Context())
		c := p.prepare()
		c.Sweep, c.Tell = new(stage == "sweeping"), func(now string) {
			if strings.HasPrefix(now, stage) {
				interrupt()
			}
		}
		if _, err := c.Run(ctx, t); !errors.Is(err, check.ErrInterrupted) {
			t.Errorf("while %s: %v", stage, err)
		}
		interrupt()
	}
	p.write("scripts/bad.txtar", "sbumit t1\n")
	if _, err := p.prepare().Run(t.Context(), t); err == nil || !strings.Contains(err.Error(), "bad.txtar:1") {
		t.Errorf("a bad script: %v", err)
	}
	p.must(os.Remove(p.path("scripts/bad.txtar")))
	if diff := cmp.Diff(before, p.files(".")); diff != "" {
		t.Error(diff)
	}
}

func TestSourceThatChangesDuringTheRunIsHeld(t *testing.T) {
	p := newProject(t)
	c := p.prepare()
	c.Tell = func(stage string) {
		if strings.HasPrefix(stage, "offering") {
			p.write("src/app.go", "package edited\n")
		}
	}
	p.run(c)
	p.write("src/app.go", "package app\n")
	p.gate(gate.Options{}, verdict.Unverified, "steady inputs", "src/app.go")
}
