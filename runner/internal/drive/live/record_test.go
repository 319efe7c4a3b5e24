package live_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	checks "github.com/cutoff/cutoff/runner/internal/check"
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// forgeObserved constructs what an exercise on AWS would have left, from a
// rehearsal's files, since no test may make one. Nothing is run after it.
func (w *world) forgeObserved() {
	t := w.t
	w.set("exercise.endpoint=null", "exercise.stsEndpoint=null", "exercise.quotasEndpoint=null", "exercise.metricsEndpoint=null")
	data, err := os.ReadFile(w.path(exercise.ManifestFile))
	check(t, err)
	check(t, os.WriteFile(w.path(exercise.ManifestFile), regexp.MustCompile(`"\w*[eE]ndpoint": "[^"]*",`).ReplaceAll(data, nil), 0o600))
	_, err = exercise.Judge(w.options.Folder)
	revision := regexp.MustCompile(`observed-\w+`).FindString(fmt.Sprint(err))

	data, err = os.ReadFile(w.path(exercise.LedgerFile))
	check(t, err)
	var forged bytes.Buffer
	var out *ledger.Writer
	_, err = ledger.Read("", bytes.NewReader(data), func(e *ledger.Event) error {
		if e.Terms != nil {
			e.Terms.Revision = revision
			// Each start of an exercise is a process of its own.
			out = ledger.NewWriter(&forged)
		}
		return out.Append(*e)
	})
	check(t, err)
	check(t, os.WriteFile(w.path(exercise.LedgerFile), forged.Bytes(), 0o600))
}

// checked writes the charter, and a record of it beside that.
func (w *world) checked() (dir string) {
	data, err := json.Marshal(map[string]any{"charter": w.options.Charter})
	check(w.t, err)
	spec := rig.Spec{Charter: w.write("charter.json", string(data))}
	options, err := spec.Open()
	check(w.t, err)
	run := checks.Check{Options: checks.Options{Out: w.options.Folder + "-record", Sweep: new(false), Schedules: -1}, Spec: spec}
	run.Bench, err = load.Open(options)
	check(w.t, err)
	run.Suite, err = script.OpenSuite(spec, nil, true)
	check(w.t, err)
	_, err = run.Run(w.t.Context(), w.t)
	check(w.t, err)
	return run.Out
}

func (w *world) recorded() (dir string) {
	dir = w.checked()
	_, err := checks.AddLive(dir, w.options.Folder, w.options.Charter)
	check(w.t, err)
	return dir
}

// gated gives the gate's verdict, and its line on the live exercise.
func gated(t *testing.T, dir string, options gate.Options) (verdict.Verdict, string) {
	if options.Now.IsZero() {
		options.Now = time.Now()
	}
	judgement, err := gate.Judge(t.Context(), dir, options)
	check(t, err)
	var line string
	for _, c := range judgement.Checks {
		if c.Name == "live" || c.Name == "evidence" && c.Verdict != verdict.Pass {
			line += fmt.Sprintf("%s: %s\n", c.Verdict, c.Observed)
		}
	}
	return judgement.Verdict, line
}

func TestTheGateJudgesTheLedgerAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run()
	demand := func(dir, want string) {
		t.Helper()
		_, line := gated(t, dir, gate.Options{Live: true})
		contains(t, line, want)
	}
	dir := w.recorded()
	demand(dir, "unverified: a rehearsal")

	// Relabelling a rehearsal in the record does not make it an observation.
	r, err := record.Read(dir)
	check(t, err)
	r.Live.Basis = exercise.Observed
	check(t, evidence.Seal(dir, r))
	demand(dir, "unverified: the evidence does not give the live section")

	w.forgeObserved()
	demand(w.checked(), "unverified: UNKNOWN")
	demand(w.recorded(), "pass: 100% of")
	demand(dir, "with subject envelope: it holds for that window and subject only")
	r, err = record.Read(dir)
	check(t, err)
	_, line := gated(t, dir, gate.Options{Live: true, Now: r.Live.Until.Add(checks.DefaultValidity)})
	contains(t, line, "unverified: the exercise is older")

	check(t, os.Truncate(filepath.Join(dir, record.LiveDir, exercise.LedgerFile), 2000))
	demand(dir, "live/ledger.jsonl was altered")
	_, err = checks.AddLive(dir, w.options.Folder, w.options.Charter)
	contains(t, err, "was altered")

	exercised := w.options.Charter
	w.set("task.deadline=11s")
	_, err = checks.AddLive(w.checked(), w.options.Folder, w.options.Charter)
	contains(t, err, "ran under another charter")
	_, err = checks.AddLive(dir, w.options.Folder, exercised)
	contains(t, err, "of another configuration")
}

func TestAShortExerciseShowsNoRateThatGoesOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload.runsPerDay=null")
	w.run()
	w.forgeObserved()
	result, err := exercise.Judge(w.options.Folder)
	check(t, err)
	equal(t, "verdict on AWS", result.Verdict, verdict.Unverified)
	contains(t, result.FirstProblem(), "too short to outlast")
}

func TestALighterExerciseSatisfiesNoGate(t *testing.T) {
	t.Parallel()
	w := newWorld(t, `exercise.phases=[{name: "gentle", duration: "500ms", rate: 900}]`)
	equal(t, "verdict", w.run().Verdict, verdict.Pass)
	w.forgeObserved()
	_, line := gated(t, w.recorded(), gate.Options{Live: true})
	contains(t, line, "unverified: no phase had the charter's own settings")
}

func TestAnObservedFailureFailsTheGateUnasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve(reply("ServiceUnavailableException", bedrock.Forever))
	w.run()
	outcome, _ := gated(t, w.recorded(), gate.Options{})
	equal(t, "the gate's verdict after a rehearsal", outcome, verdict.Unverified)
	w.forgeObserved()
	outcome, line := gated(t, w.recorded(), gate.Options{})
	equal(t, "the gate's verdict", outcome, verdict.Fail)
	contains(t, line, `fail: phase "baseline"`)
}
