package live_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/fortests/livetest"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

func (w *world) lastSend() (last time.Time) {
	w.replay(func(h *ledger.History) {
		for _, s := range h.Sends {
			if s.Time.After(last) {
				last = s.Time
			}
		}
	})
	return last
}

func TestAgreesWithTheSimulation(t *testing.T) {
	// The second phase overloads its slots, so that agreement takes more than accepting everything.
	w := newWorld(t, "service.latency.base=300ms", "service.latency.perInputToken=1ms", "allocation.concurrency=8", "objective.onTime=0.3", "exercise.stopAfter.misses=1000",
		`workload.mix=[{name: "summary", input: {kind: "uniform", min: 50, max: 250}, output: 100}]`,
		`exercise.phases=[{name: "calm", duration: "2s", rate: 480}, {name: "crowded", duration: "4s", rate: 1800}]`)
	w.options.Charter.Exercise.Endpoint = w.bedrock
	w.options.Simulate = func(c *schema.Charter, seed uint64) (*tally.Result, error) {
		bench, err := load.Open(rig.Options{Charter: c, Seed: seed})
		check(t, err)
		return bench.Run(t.Context(), t)
	}
	result := w.run()
	t.Log(text(t, result))
	equal(t, "verdict", result.Verdict, verdict.Pass)
	for _, p := range result.Phases {
		equal(t, p.Name+" has "+exercise.Tolerance, p.Agrees, true)
	}
	if onTime := result.Phases[1].Predicted.OnTime; onTime > 0.8 {
		t.Errorf("the crowded phase has %v on time, and so tests no limit", onTime)
	}
	equal(t, "sends at the endpoint", int64(len(w.seen())), result.Used.Calls)
}

func TestASlowerServiceDisagrees(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve(&bedrock.Reply{Task: bedrock.AnyTask, Kind: bedrock.KindOK, Times: bedrock.Forever, After: new(400 * time.Millisecond)})
	w.options.Simulate = func(c *schema.Charter, seed uint64) (*tally.Result, error) {
		return (&load.Bench{Charter: c, Seed: seed}).Run(t.Context(), t)
	}
	contains(t, text(t, w.run()), "differs from its simulation")
}

func TestPhasesChangeTheWire(t *testing.T) {
	t.Parallel()
	w := newWorld(t, `exercise.phases=[{name: "small", duration: "300ms", input: 60, maxTokens: 150},
		{name: "longer", duration: "300ms", input: 100}, {name: "higher", duration: "500ms", maxTokens: 200}]`)
	result := w.run()
	equal(t, "verdict", result.Verdict, verdict.Pass)
	equal(t, "basis", result.Basis, exercise.Rehearsal)
	var got []string
	for _, p := range result.Phases {
		got = append(got, fmt.Sprint(p.Changes, " ", p.Runs[0].Input, " ", p.Full))
	}
	equal(t, "phases", got, []string{" 60 false", "input 100 false", "maxTokens 100 true"})
	for _, r := range w.aws.Requests("converse") {
		equal(t, "the ceiling is the route's", strings.Contains(r.Body, `"maxTokens":200`), strings.Contains(r.Body, "p3r1"))
	}
	// A call is 100 out at 15 a million, and its input at 3.
	first, rest := int64(result.Phases[0].Tasks), int64(result.Phases[1].Tasks+result.Phases[2].Tasks)
	equal(t, "used", result.Used, exercise.Cost{Calls: first + rest, Tokens: first*560 + rest*600, Spend: exercise.Money(first*1_680_000 + rest*1_800_000)})
}

func TestCapsHoldWithUnknownUsage(t *testing.T) {
	t.Parallel()
	// The worst case of a send is 656 in and 200 out: 1,656 tokens and a spend of 0.004968.
	for set, want := range map[string]int{"calls=4": 4, "tokens=8280": 5, "tokens=8279": 4, "spend=0.014904": 3, "spend=0.014903": 2} {
		w := newWorld(t, "exercise.caps."+set, "retry.linger=0s", "retry.attemptTimeout=250ms", "allocation={concurrency: 1, queue: 100}")
		w.serve(reply(bedrock.KindSilence, bedrock.Forever))
		result := w.run()
		name, _, _ := strings.Cut(set, "=")
		contains(t, result.StoppedBy, "exercise.caps."+name)
		equal(t, "verdict", result.Verdict, verdict.Unverified)
		equal(t, "unknown", result.Unknown, result.Used)
		equal(t, set+": calls", result.Used.Calls, int64(want))
		equal(t, set+": the endpoint saw more", w.sends() > want, false)
		w.options.Resume = true
		w.refused("has no room for one send")
	}
}

func TestDurationCountsAcrossResumptions(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload.duration=1m", "exercise.caps.duration=3s")
	ctx, interrupt := context.WithCancel(t.Context())
	wait := w.start(ctx)
	interrupt()
	first := wait()
	contains(t, first.StoppedBy, "interrupted")
	time.Sleep(time.Second)

	w.options.Resume = true
	contains(t, w.run().StoppedBy, "exercise.caps.duration")
	if lasted := w.lastSend().Sub(first.Phases[0].Runs[0].End); lasted >= 3*time.Second {
		t.Errorf("sending went on for %v after the first run", lasted)
	}
	w.refused("exercise.caps.duration has passed")
}

func TestTroubleEndsTheExercise(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		reply *bedrock.Reply
		set   string
	}{
		"capacity errors persisted": {reply("ServiceUnavailableException", bedrock.Forever), "retry.app.attempts=10"},
		"missed tasks persisted":    {reply("AccessDeniedException", bedrock.Forever), "objective.onTime=0.5"},
		"were missed for 100%":      {&bedrock.Reply{Task: bedrock.AnyTask, Kind: bedrock.KindOK, Times: 1, StopReason: "max_tokens"}, "objective.onTime=1"},
	} {
		w := newWorld(t, c.set, `exercise.phases=[{name: "first", duration: "1m", rate: 900}, {name: "more", duration: "1m", rate: 1800}]`)
		w.serve(c.reply)
		result := w.run()
		contains(t, result.StoppedBy, want)
		equal(t, "verdict", result.Verdict, verdict.Fail)
		equal(t, "runs of the next phase", len(result.Phases[1].Runs), 0)
		w.options.Resume = true
		w.refused(want)
	}
}

func TestAFailedGateWithholdsTheNextPhase(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "allocation={concurrency: 1, queue: 100}", "service.latency.base=60ms", "objective.queueAge=10ms",
		`exercise.phases=[{name: "first", duration: "300ms"}, {name: "more", duration: "1m", rate: 1900}]`)
	result := w.run()
	contains(t, text(t, result), "in a queue")
	equal(t, "verdict", result.Verdict, verdict.Fail)
	equal(t, "sends", w.sends(), result.Phases[0].Tasks)
}

func TestAPassingErrorIsRetried(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve(reply("ThrottlingException", 1), reply("InternalServerException", 1))
	result := w.run()
	equal(t, "verdict", result.Verdict, verdict.Pass)
	equal(t, "sends", w.sends(), result.Phases[0].Tasks+2)
	equal(t, "unknown", result.Unknown, exercise.Cost{Calls: 1, Tokens: 1656, Spend: 4_968_000})
}

func TestShortAnswersVerifyNothing(t *testing.T) {
	t.Parallel()
	result := newWorld(t, "workload.mix.0.output=190").run()
	equal(t, "verdict", result.Verdict, verdict.Unverified)
	contains(t, text(t, result), "lighter load")
}

func TestRetriesCannotExhaustTheQuota(t *testing.T) {
	t.Parallel()
	w := newWorld(t, `quotas.rpm={value: 40, source: "applied"}`, "retry.maxAttempts=50", "retry.app={attempts: 50, backoff: \"0s\"}", "exercise.stopAfter.capacityErrors=1000")
	w.serve(reply("ThrottlingException", bedrock.Forever))
	contains(t, w.run().StoppedBy, "close to exhausting")
	if w.sends() > 36 {
		t.Errorf("%d sends, want at most 90%% of 40", w.sends())
	}
}

func TestTheAllocationIsNeverRefilled(t *testing.T) {
	t.Parallel()
	// A send reserves 1,100 units and spends 600, so a batch of 4,000 has room for five.
	w := newWorld(t, "allocation.units=4000", "workload.duration=1m", "objective.onTime=0.01", "exercise.stopAfter.misses=20")
	ctx, interrupt := context.WithCancel(t.Context())
	wait := w.start(ctx)
	interrupt()
	wait()
	w.options.Resume = true
	contains(t, w.run().StoppedBy, "missed tasks persisted")
	equal(t, "sends", w.sends(), 5)
}

func TestStopAndResume(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "service.latency.base=300ms", `exercise.phases=[{name: "first", duration: "1500ms", rate: 900}, {name: "more", duration: "500ms", rate: 1800}]`)
	wait := w.start(t.Context())
	running, err := live.Stop(t.Context(), w.options.Folder)
	confirmed := time.Now()
	check(t, err)
	equal(t, "running", running, true)
	result := wait()
	contains(t, result.StoppedBy, "cutoff stop")
	equal(t, "verdict", result.Verdict, verdict.Unverified)
	equal(t, "a send follows the confirmation", w.lastSend().After(confirmed), false)
	equal(t, "sends at the boundary", result.Stops[0].Before, w.sends())
	equal(t, "unknown usage after lingering", result.Unknown, exercise.Cost{})

	w.refused("is stopped")
	w.options.Resume = true
	w.refused("is stopped")
	_, err = live.Lift(w.options.Folder)
	check(t, err)
	running, err = live.Stop(t.Context(), w.options.Folder)
	check(t, err)
	equal(t, "running", running, false)
	w.refused("is stopped")
	_, err = live.Lift(w.options.Folder)
	check(t, err)

	w.options.Resume = false
	w.refused("already holds an exercise")
	w.options.Resume = true
	begun := w.options.Charter
	for _, change := range []string{"exercise.caps.calls=2000", "exercise.prices.input=0", "task.deadline=20s", "objective.onTime=0.1"} {
		w.set(change)
		w.refused("is not the one in")
		w.options.Charter = begun
	}
	resumed := w.run()
	equal(t, "verdict", resumed.Verdict, verdict.Pass)
	equal(t, "runs of the first phase", len(resumed.Phases[0].Runs), 2)
	equal(t, "calls", resumed.Used.Calls, int64(w.sends()))
	w.refused("has finished")
}

func TestOneProcessAtATime(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload.duration=1m")
	wait := w.start(t.Context())
	second := w.options
	second.Resume = true
	plan, err := live.Prepare(second)
	check(t, err)
	_, err = plan.Run(t.Context())
	contains(t, err, "another process")

	// Without its folder, nobody could stop it.
	check(t, os.Remove(w.path("guard.lock")))
	contains(t, wait().StoppedBy, "could not reach it")
}

func TestAnotherFolderIsNoWayRoundTheCaps(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	used, first := w.run().Used, w.options.Folder
	w.options.Folder += "-2"
	plan, err := live.Prepare(w.options)
	check(t, err)
	var page strings.Builder
	check(t, plan.Write(&page))
	contains(t, page.String(), "would count from zero again")
	contains(t, page.String(), "used "+used.String())
	w.refused("--fresh-caps")

	check(t, os.RemoveAll(first))
	w.options.Folder = first
	w.refused("--fresh-caps")
	w.options.FreshCaps = true
	equal(t, "used", w.run().Used, used)
}

func TestDamagedFolders(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run()
	for _, c := range []struct{ file, old, new, want string }{
		{exercise.LedgerFile, `"units":600`, `"units":1`, "damaged event"},
		{exercise.ManifestFile, `"onTime": 0.25`, `"onTime": 0.1`, "is not of the exercise"},
		{exercise.ManifestFile, `ndpoint": "`, `ndpoint (removed)": "`, "is not of the exercise"},
		{exercise.ManifestFile, `"version": 1`, `"version": 2`, "version 2 is unknown"},
		{exercise.ManifestFile, `"prices"`, `"other"`, "not the whole manifest"},
	} {
		data, err := os.ReadFile(w.path(c.file))
		check(t, err)
		check(t, os.WriteFile(w.path(c.file), []byte(strings.ReplaceAll(string(data), c.old, c.new)), 0o600))
		_, err = exercise.Judge(w.options.Folder)
		contains(t, err, c.want)
		check(t, os.WriteFile(w.path(c.file), data, 0o600))
	}

	w.options.FreshCaps = true
	check(t, os.Rename(w.path(exercise.ManifestFile), w.path("kept")))
	w.refused("neither resumed nor overwritten")
	check(t, os.Rename(w.path("kept"), w.path(exercise.ManifestFile)))
	check(t, os.Remove(w.path(exercise.LedgerFile)))
	w.options.Resume = true
	w.refused("the ledger cannot say")
}

func TestCorpus(t *testing.T) {
	t.Parallel()
	w := newWorld(t, `exercise.corpus=["corpus/*"]`)
	prose := strings.Repeat("confidential ", 30)
	w.write("corpus/.DS_Store", "\x00")
	w.write("corpus/plain.txt", "one "+prose)
	w.write("corpus/marked.txt", "\ufefftwo "+prose)
	w.write("corpus/wide.txt", "\xff\xfe"+strings.Join(strings.Split("six "+prose, ""), "\x00")+"\x00")
	w.write("corpus/far-too-long.txt", strings.Repeat(prose, 9))
	for content, want := range map[string]string{"caf\xe9": "not text", "\r\n": "blank", strings.Repeat("a", 4<<20+1): "past the limit of 4 MiB"} {
		path := w.write("corpus/bad.txt", content)
		w.refused(want)
		check(t, os.Remove(path))
	}
	equal(t, "verdict", w.run().Verdict, verdict.Pass)

	prompts := map[string]bool{}
	for _, r := range w.aws.Requests("converse") {
		_, prompt, _ := strings.Cut(r.Body, `"text":"`)
		prompts[prompt[:4]] = true
	}
	equal(t, "prompts", prompts, map[string]bool{"one ": true, "two ": true, "six ": true})
	files, err := os.ReadDir(w.options.Folder)
	check(t, err)
	for _, file := range files {
		data, err := os.ReadFile(w.path(file.Name()))
		check(t, err)
		for _, secret := range []string{"confidential", "AKIAFAKE", "fake-secret", livetest.Account} {
			equal(t, secret+" is in "+file.Name(), strings.Contains(string(data), secret), false)
		}
	}
}

func TestATraceAndSeveralCalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload={trace: file: \"calls.csv\"}", "task.calls=2", "task.overhead=10ms", "workload.trace.repeat=2")
	w.write("calls.csv", "timestamp,input_tokens,output_tokens\n2026-11-30T12:00:00.0Z,80,100\n2026-11-30T12:00:00.1Z,120,100\n2026-11-30T12:00:00.3Z,400,100\n")
	result := w.run()
	equal(t, "verdict", result.Verdict, verdict.Pass)
	equal(t, "tokens", result.Used.Tokens, 4*(600+3*500))
	equal(t, "sends", w.sends(), 12)
	check(t, live.IsOf(w.options.Folder, w.options.Charter))
	w.write("calls.csv", "timestamp,input_tokens,output_tokens\n2026-11-30T12:00:00.0Z,9000,100\n")
	contains(t, live.IsOf(w.options.Folder, w.options.Charter), "another charter, corpus or trace")
}

func TestTheMarginIsKeptWithNoAllowance(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run()
	m, err := exercise.ReadManifest(w.options.Folder)
	check(t, err)
	m.Charter.Task.Allowance.Duration = 0
	m.Charter.Task.Margin = m.Charter.Task.Deadline

	// The same sends, as if a faulty envelope had made them under that charter.
	folder := t.TempDir()
	file, err := ledger.OpenFile(filepath.Join(folder, exercise.LedgerFile), ledger.FileOptions{})
	check(t, err)
	data, err := os.ReadFile(w.path(exercise.LedgerFile))
	check(t, err)
	for line := range strings.Lines(string(data)) {
		var e ledger.Event
		check(t, json.Unmarshal([]byte(line), &e))
		if e.Terms != nil {
			e.Terms.Revision = m.Revision()
		}
		if e.Kind != "" {
			check(t, file.Append(e))
		}
	}
	check(t, file.Close())

	result, err := m.Judge(folder)
	check(t, err)
	contains(t, result.FirstProblem(), "too late to start")
}

func TestEveryOperation(t *testing.T) {
	for operation, path := range map[string]string{"ConverseStream": "converse-stream", "InvokeModel": "invoke", "InvokeModelWithResponseStream": "invoke-with-response-stream"} {
		t.Run(operation, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "route.operation="+operation, "task.firstToken=9s")
			result := w.run()
			equal(t, "verdict", result.Verdict, verdict.Pass)
			equal(t, "requests", int64(len(w.aws.Requests(path))), result.Used.Calls)
			equal(t, "sends of unknown usage", result.Unknown.Calls, 0)
			contains(t, text(t, result), "first token in phase")
		})
	}
}

func TestALateFirstTokenIsAMiss(t *testing.T) {
	t.Parallel()
	// No reply of this service begins within 20ms.
	result := newWorld(t, "task.firstToken=10ms").run()
	equal(t, "verdict", result.Verdict, verdict.Fail)
	contains(t, result.StoppedBy, "missed tasks persisted")
	equal(t, "accepted", result.Phases[0].Runs[0].Dispositions["accepted"], 0)
}
