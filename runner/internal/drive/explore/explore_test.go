package explore

import (
	"context"
	"encoding/json"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func TestShardsTogetherAreTheWhole(t *testing.T) {
	const schedules = 203
	whole := mustRun(t, appExplorer(t, "", 7, Bounds{Schedules: schedules}))
	sum := Summary{Reached: map[string]int{}}
	for _, shard := range []string{"1/3", "2/3", "3/3"} {
		part := mustRun(t, appExplorer(t, "", 7, Bounds{Schedules: schedules, Shard: shard}))
		sum.Schedules, sum.Sends = sum.Schedules+part.Schedules, sum.Sends+part.Sends
		for name, n := range part.Reached {
			sum.Reached[name] += n
		}
	}
	if diff := cmp.Diff(whole.Reached, sum.Reached); diff != "" || sum.Schedules != schedules || whole.Schedules != schedules || sum.Sends != whole.Sends {
		t.Errorf("the shards ran %d schedules with %d sends, and the whole %d with %d\n%s", sum.Schedules, sum.Sends, whole.Schedules, whole.Sends, diff)
	}
	if other := mustRun(t, appExplorer(t, "", 8, Bounds{Schedules: schedules})); cmp.Equal(other.Reached, whole.Reached) {
		t.Error("another seed explored the same")
	}
}

func TestTheSummaryIsTheSameOnAnyNumberOfCoresAndAsJSON(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const fault = "redelivery forgets Retry-After"
	one := mustRun(t, appExplorer(t, fault, 3, Bounds{}))
	runtime.GOMAXPROCS(4)
	data, err := json.Marshal(mustRun(t, appExplorer(t, fault, 3, Bounds{})))
	var four Summary
	if err != nil || json.Unmarshal(data, &four) != nil || one.Failure == nil {
		t.Fatalf("%v\n%s", err, data)
	}
	if diff := cmp.Diff(one, &four, cmpopts.IgnoreFields(Failure{}, "Result")); diff != "" {
		t.Error(diff)
	}
}

func TestNothingObservedIsNoPass(t *testing.T) {
	for name, bounds := range map[string]Bounds{"an empty shard": {Schedules: 8, Shard: "2/2"}, "no time": {Time: time.Nanosecond}} {
		if s := mustRun(t, appExplorer(t, "", 1, bounds)); s.Verdict != verdict.Unverified || s.Reason != "no schedule was run" {
			t.Errorf("%s:\n%s", name, s.Text(""))
		}
	}

	e := appExplorer(t, "", 1, Bounds{Time: time.Hour})
	ctx, interrupt := context.WithCancel(t.Context())
	e.Progress = func(int) { interrupt() }
	if s, err := e.Run(ctx, t); err != nil || s.Verdict != verdict.Unverified || !strings.Contains(s.Reason, "interrupted") {
		t.Errorf("interrupted: %v\n%s", err, s.Text(""))
	}

	e = appExplorer(t, "", 1, Bounds{})
	e.Subject.Build = func(subject.Env) (subject.Subject, error) {
		return subject.Subject{Do: func(context.Context, subject.Task) (string, error) { return "A canned answer.", nil }}, nil
	}
	if s := mustRun(t, e); s.Verdict != verdict.Fail || !strings.Contains(s.Failure.Detail, "never reached the endpoint") {
		t.Errorf("a subject that calls nothing:\n%s", s.Text(""))
	}
}

func TestWhatIsLeftOutIsNotExploredAndIsNamed(t *testing.T) {
	for _, c := range []struct{ without, fault, situation string }{
		{"redelivery", "redelivery gets a new budget", "redelivery-in-flight"},
		{"stop", "resume does nothing", "stop-in-flight"},
		// This fault shows in no order but one that defer brings about.
		{"order", "Stop looked for before the SDK call only", "stop-before-send"},
	} {
		s := mustRun(t, appExplorer(t, c.fault, 1, Bounds{Schedules: 400, Without: []string{c.without}}))
		if s.Verdict != verdict.Pass || !strings.Contains(strings.Join(s.RuledOut, " "), c.situation) || !strings.Contains(s.Text(""), "without "+c.without) {
			t.Errorf("without %s:\n%s", c.without, s.Text(""))
		}
	}
}

func TestSavingKeepsAnEditedScript(t *testing.T) {
	f := mustRun(t, appExplorer(t, "one attempt too many", 1, Bounds{})).Failure
	dir := t.TempDir()
	if err := f.Save(dir); err != nil {
		t.Fatal(err)
	}
	if data, _ := os.ReadFile(f.File); string(data) != f.Script {
		t.Fatalf("saved %q", data)
	}
	if err := os.WriteFile(f.File, []byte("edited"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := f.Save(dir)
	if data, _ := os.ReadFile(f.File); err != nil || string(data) != "edited" {
		t.Errorf("after a second save: %v, %q", err, data)
	}
}

// Exploration plays schedules without their text, so the two must never drift apart.
func TestEveryScheduleRunsAsItsScriptDoes(t *testing.T) {
	for seed := range uint64(8) {
		e := Explorer{Options: script.Options{Charter: example(t, varied(seed)...), Seed: seed}, Bounds: Bounds{Schedules: 24}}
		e.audit = func(ctx context.Context, t *testing.T, boundaries *boundaries, s *Schedule, options rig.Options) *run {
			r, played := playLogged(ctx, t, boundaries, s, options)
			text := e.failure(boundaries, &finding{Schedule: s}).Script
			result := script.Run(ctx, t, scenario.Source{Name: "s", File: "s.txtar", Data: []byte(text)}, script.Options{Charter: e.Charter})
			if result.Verdict != verdict.Pass || !reflect.DeepEqual(played.Wire, result.Logs.Wire) {
				t.Errorf("charter %d: %s, %v\n%s", seed, result.Verdict, result.Problems, text)
			}
			return r
		}
		mustRun(t, &e)
	}
}

func TestTheManualListsEverySituation(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/explore.md")
	if err != nil || len(situations) > len(Report{}.Reached) {
		t.Fatal(err, len(situations))
	}
	for _, s := range situations {
		if !strings.Contains(string(manual), "`"+s.name+"`") {
			t.Errorf("docs/explore.md does not name %s", s.name)
		}
	}
}
