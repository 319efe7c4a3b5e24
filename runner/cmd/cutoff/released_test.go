package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/envelope/valkey"
	"github.com/cutoff/cutoff/envelope/valkey/valkeytest"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
)

const version1 = "testdata/released/v1"

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func configOfVersion1(t *testing.T) envelope.Config {
	return must(envelope.ParseConfig(must(os.ReadFile(version1 + "/config.json"))(t)))(t)
}

// newTask leaves the model and the ceiling to the configuration.
func newTask() envelope.Task {
	input := baseline.Input("hello")
	input.ModelId = nil
	input.InferenceConfig = nil
	return envelope.Task{ID: "new", Intake: time.Now(), Input: input, InputTokens: 100}
}

func TestCommandsOpenVersion1(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/released", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return os.CopyFS(env.WorkDir, os.DirFS(version1))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

func TestEveryLogInARecordOfVersion1IsJudgedAgain(t *testing.T) {
	dir := version1 + "/record"
	r := must(record.Read(dir))(t)
	if faults := evidence.Verify(dir, r); faults != nil {
		t.Fatal(faults)
	}
	routes := map[string]int{}
	for _, script := range r.Results.Scripts {
		saved := must(logs.Open(dir, logs.Name(evidence.TestsDir, script.Name), true))(t)
		judge := rules.New(saved.Terms, nil)
		feed.Run(judge, saved.Wire(), saved.Ledger(), nil)
		judge.Finish()
		if saved.Err() != nil || len(judge.Violations()) > 0 || judge.Sends() != script.Attempts {
			t.Errorf("%s: error %v, violations %v, and %d sends of %d", script.Name, saved.Err(), judge.Violations(), judge.Sends(), script.Attempts)
		}
		for _, task := range judge.Tasks() {
			for _, a := range task.Attempts {
				routes[a.Route.Name+" in "+a.Request.Region]++
			}
		}
	}
	if len(routes) != 2 || routes["main in us-east-1"] == 0 || routes["fallback in us-west-2"] == 0 {
		t.Errorf("the sends went by %v", routes)
	}
}

func TestAnExerciseOfVersion1HasTheSameResult(t *testing.T) {
	var stored exercise.Result
	if err := json.Unmarshal(must(os.ReadFile(version1+"/live/result.json"))(t), &stored); err != nil {
		t.Fatal(err)
	}
	judged := must(exercise.Judge(version1 + "/live"))(t)
	alike := cmp.Options{
		cmpopts.IgnoreUnexported(exercise.Run{}),
		cmpopts.IgnoreFields(exercise.Result{}, "Sends"),
		cmp.Comparer(func(a, b time.Duration) bool { return (a - b).Abs() < 5*time.Millisecond }),
	}
	// A rehearsal now also says what AWS would leave unverified.
	stored.Notes = []string{`phase "baseline": on AWS this would be unverified: ` +
		`the run is too short to outlast what was free at its start: 1s, for at least 2m`}
	if diff := cmp.Diff(&stored, judged, alike); diff != "" || judged.Used.Calls == 0 {
		t.Errorf("-stored +judged:\n%s", diff)
	}
}

func TestAServiceGoesOnWithALedgerOfVersion1(t *testing.T) {
	path := filepath.Join(t.TempDir(), "worker.jsonl")
	old := must(os.ReadFile(version1 + "/logs/fallback.ledger.jsonl"))(t)
	if err := os.WriteFile(path, old, 0o600); err != nil {
		t.Fatal(err)
	}
	file := must(ledger.OpenFile(path, ledger.FileOptions{}))(t)
	e := must(envelope.New(baseline.Config(), configOfVersion1(t), envelope.Options{Ledger: file}))(t)
	must(e.Do(t.Context(), newTask()))(t)
	if err := errors.Join(e.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}

	var attempts []string
	must(ledger.Replay{Visit: func(h *ledger.History) error {
		disposition, _ := h.Disposition()
		for _, a := range h.Attempts {
			attempts = append(attempts, fmt.Sprint(h.ID, " call ", a.Call, " ", a.Request.Route, " ", disposition))
		}
		return nil
	}}.Files(path))(t)
	want := []string{"t1 call 1 main accepted", "t1 call 1 fallback accepted", "t2 call 1 main late", "new call 1 main accepted"}
	if diff := cmp.Diff(want, attempts); diff != "" {
		t.Error(diff)
	}
	if !bytes.HasPrefix(must(os.ReadFile(path))(t), old) {
		t.Error("the old events were changed")
	}
}

func TestWorkersGoOnWithAValkeyStoreOfVersion1(t *testing.T) {
	server := valkeytest.Start(t)
	for line := range strings.Lines(string(must(os.ReadFile(version1 + "/valkey.hex"))(t))) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		server.Do("HSET", "cutoff:{summaries}", string(must(hex.DecodeString(field))(t)), string(must(hex.DecodeString(value))(t)))
	}
	store := must(valkey.Dial(server.URL, "summaries", valkey.Options{}))(t)
	defer store.Close()
	e := must(envelope.New(baseline.Config(), configOfVersion1(t), envelope.Options{Store: store}))(t)
	defer func() { _ = e.Close() }()

	task := newTask()
	if result, _ := e.Do(t.Context(), task); result.Reason != ledger.ReasonStop {
		t.Errorf("the Stop was lost: %+v", result)
	}
	// The awaited attempt is a dead worker's. Whether it has lapsed depends on this machine's date.
	before := must(store.Balance(t.Context()))(t)
	if before.Spent != 200 || before.Unknown+before.Reserved != 900 || *before.Free != 7900 {
		t.Errorf("the balance is %+v", before)
	}
	if err := e.Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	must(e.Do(t.Context(), task))(t)
	if after := must(store.Balance(t.Context()))(t); after.Spent <= before.Spent || after.Unknown+after.Reserved != 900 {
		t.Errorf("after a task, the balance is %+v", after)
	}
}
