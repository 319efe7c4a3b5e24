package live_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// interrupt stops the exercise after a few sends, and makes the next run a resumption.
func (w *world) interrupt() *live.Result {
	w.t.Helper()
	ctx, interrupt := context.WithCancel(w.t.Context())
	wait := w.start(ctx)
	interrupt()
	result := wait()
	w.options.Resume = true
	return result
}

// rewrite keeps the ledger's events for which edit is true.
func (w *world) rewrite(edit func(*ledger.Event) bool) {
	data, err := os.ReadFile(w.path(exercise.LedgerFile))
	check(w.t, err)
	var edited bytes.Buffer
	out := ledger.NewWriter(&edited)
	_, err = ledger.Read("", bytes.NewReader(data), func(e *ledger.Event) error {
		if !edit(e) {
			return nil
		}
		return out.Append(*e)
	})
	check(w.t, err)
	check(w.t, os.WriteFile(w.path(exercise.LedgerFile), edited.Bytes(), 0o600))
}

func TestAStopExcusesNoProvenMiss(t *testing.T) {
	t.Parallel()
	for name, r := range map[string]*bedrock.Reply{
		"late":   {Task: bedrock.AnyTask, Kind: bedrock.KindOK, Times: bedrock.Forever, After: new(1700 * time.Millisecond)},
		"silent": reply(bedrock.KindSilence, bedrock.Forever),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, `task={deadline: "1500ms", allowance: "100ms"}`, "objective.onTime=0.9")
			w.serve(r)
			result := w.interrupt()
			equal(t, "verdict", result.Verdict, verdict.Fail)
			contains(t, text(t, result), "count as missed")
			w.refused("resuming cannot undo that")

			w.forgeObserved()
			outcome, _ := gated(t, w.recorded(), gate.Options{})
			equal(t, "the gate's verdict", outcome, verdict.Fail)

			// A process that is killed answers nobody.
			w.rewrite(func(e *ledger.Event) bool { return e.Kind != ledger.Answer && e.Kind != ledger.Abandon })
			judged, err := exercise.Judge(w.options.Folder)
			check(t, err)
			equal(t, "verdict without answers", judged.Verdict, verdict.Fail)
		})
	}
}

func TestUnknownOutcomesMustBeOutweighed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, `task={deadline: "2s", allowance: "100ms"}`, "retry.linger=0s", "objective.onTime=0.9")
	w.serve(reply(bedrock.KindSilence, 3))
	equal(t, "verdict", w.interrupt().Verdict, verdict.Unverified)
	result := w.run()
	equal(t, "verdict after one whole run", result.Verdict, verdict.Unverified)
	contains(t, result.FirstProblem(), "interrupted tasks is UNKNOWN")
	for result.Phases[0].Gates == verdict.Unverified {
		result = w.run()
	}
	equal(t, "the gates in the end", result.Phases[0].Gates, verdict.Pass)
	// No one run has the 30 tasks that 90% needs.
	equal(t, "verdict in the end", result.Verdict, verdict.Pass)
	w.forgeObserved()
	judged, err := exercise.Judge(w.options.Folder)
	check(t, err)
	equal(t, "verdict on AWS", judged.Verdict, verdict.Unverified)
	contains(t, judged.FirstProblem(), "too few tasks to show 90%")
}

func TestRepliesWithoutUsageVerifyNoLoad(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run()
	w.rewrite(func(e *ledger.Event) bool {
		if e.Kind == ledger.Reply && e.Task != "p1r1t1" {
			e.Response.Usage = nil
		}
		return true
	})
	result, err := exercise.Judge(w.options.Folder)
	check(t, err)
	equal(t, "verdict", result.Verdict, verdict.Unverified)
	contains(t, result.FirstProblem(), "gave no usage")
}

func TestOnlyTheWholeOriginalIsResumed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload.duration=1m")
	w.interrupt()
	home, backup := w.options.Folder, filepath.Join(t.TempDir(), "backup")
	check(t, os.CopyFS(backup, os.DirFS(home)))
	w.options.Folder = backup
	w.refused("is resumed only there")

	w.options.Folder = home
	w.interrupt()
	w.rewrite(func(e *ledger.Event) bool { return e.Kind != ledger.Close })
	w.refused("was cut short")
	contains(t, live.IsOf(home, w.options.Charter), "was cut short")

	// A killed run leaves no last mark, and its first send's is enough to expose the backup.
	data, err := os.ReadFile(home + ".started")
	check(t, err)
	check(t, os.WriteFile(home+".started", data[:bytes.LastIndexByte(data, '{')], 0o600))
	check(t, live.IsOf(home, w.options.Charter))
	check(t, os.RemoveAll(home))
	check(t, os.Rename(backup, home))
	w.refused("is an old copy")

	check(t, os.Remove(home+".started"))
	w.refused("does not list the exercise")
}

func TestARefusedStartDrawsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rival := w.options
	rival.Folder += "-2"
	// The other exercise starts and ends while this one is checking its caller.
	rival.Progress = func(string, ...any) { w.run() }
	plan, err := live.Prepare(rival)
	check(t, err)
	_, err = plan.Run(t.Context())
	contains(t, err, "already drawn on")
	plan, err = live.Prepare(rival)
	check(t, err)
	equal(t, "earlier starts", len(plan.Earlier), 1)
}

func TestALostLedgerLeavesTheUseUnknown(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload.duration=1m")
	ctx, interrupt := context.WithCancel(t.Context())
	wait := w.start(ctx)
	check(t, os.Remove(w.path(exercise.LedgerFile)))
	interrupt()
	result := wait()
	contains(t, text(t, result), "UNKNOWN  UNKNOWN")
	data, err := json.Marshal(result)
	check(t, err)
	contains(t, string(data), `"used":null`)
}

func TestRefusalsNameWhatWasWritten(t *testing.T) {
	t.Parallel()
	newWorld(t, `exercise.stopOwner="?"`).refused("exercise.stopOwner")
	newWorld(t, "workload.rate=0.01").refused("workload: has no task")
}
