package explore

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

var (
	charters  = flag.Int("charters", 24, "the number of varied charters that the envelope is explored under")
	schedules = flag.Int("schedules", 120, "the schedules for each of them")
	firstSeed = flag.Uint64("first", 1, "the seed of the first of them")
)

const examplePath = "../../../../scripts/scenarios/charter.cue"

func example(t testing.TB, set ...string) *schema.Charter {
	t.Helper()
	charter, err := schema.Load(examplePath)
	if err == nil {
		charter, err = charter.Set(set...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return charter
}

// varied gives overrides of the example charter. An unguarded gateway is left
// out, since no client can keep its resends within the rules.
func varied(seed uint64) (set []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) { set = append(set, strings.Fields(choices[random.IntN(len(choices))])...) }
	pick("", "", "task.deadline=60s task.allowance=10s", "task.deadline=4s task.allowance=1s task.validation=0s task.margin=0s")
	pick("", "", "task.calls=2", "task.calls=3")
	pick("", "", "task.accept.contains=summary", "task.accept.pattern=^This", `task.accept.shape={title:string} service.answer={text:"{\"title\":\"x\"}"}`,
		`task.accept.stopReasons=["tool_use"] service.answer={tool:"report",input:{n:1}}`)
	pick("", "", "route.caching=true", "route.tier=priority")
	pick("", "", `route.fallback={region:"us-west-2",model:"us.amazon.nova-pro-v1:0",maxTokens:2000,burndown:1}`,
		`route.fallback={region:"us-east-1",model:"us.amazon.nova-pro-v1:0",maxTokens:1500,burndown:5,after:2}`)
	pick("", "retry.maxAttempts=1", "retry.maxAttempts=2", "retry.maxAttempts=4", "retry.maxAttempts=6")
	pick("", "retry.sdk.attempts=2", "retry.sdk.attempts=3")
	pick("", "", "retry.sdk.mode=adaptive")
	pick("", "retry.app.attempts=1", "retry.app.attempts=2 retry.app.jitter=full", "retry.app.backoff=0s")
	pick("", "", "retry.gateway={attempts:2,guarded:true,backoff:\"500ms\",jitter:\"none\"}", "retry.gateway={attempts:3,guarded:true}")
	pick("", "", "retry.worker={attempts:2,jitter:\"none\"}", "retry.worker={attempts:3,backoff:\"200ms\"}")
	pick("", "retry.attemptTimeout=1s", "retry.attemptTimeout=2s", "retry.attemptTimeout=3500ms")
	pick("", "retry.linger=0s", "retry.linger=2s")
	pick("", "allocation.units=null", "allocation.units=60000", "allocation.window=5s", "allocation.units=40000 allocation.window=60s")
	pick("", "allocation.concurrency=1", "allocation.concurrency=2", "allocation.concurrency=1 allocation.queue=2", "allocation.concurrency=2 allocation.queue=1")
	pick("", "", `quotas.tpm={value:5000,source:"assumed"}`, `quotas.rpm={value:2,source:"assumed"} service.latency={base:"1s",perOutputToken:"5ms",spread:0.5}`)
	pick("", "", "route.operation=ConverseStream", "route.operation=ConverseStream retry.idleTimeout=700ms")
	if !strings.Contains(strings.Join(set, " "), "route.fallback") {
		// The fallback's model has another format.
		pick("", "", "route.operation=InvokeModel", "route.operation=InvokeModelWithResponseStream")
	}
	return set
}

type logs struct {
	Wire   []wire.Event
	Ledger []ledger.Event
}

func playLogged(ctx context.Context, t *testing.T, boundaries *boundaries, s *Schedule, options rig.Options) (*run, *logs) {
	l := &logs{}
	options.Wire = func(e *wire.Event) { l.Wire = append(l.Wire, *e) }
	options.Ledger = func(e *ledger.Event) { l.Ledger = append(l.Ledger, *e) }
	return playWith(ctx, t, boundaries, s, options), l
}

// audited adds two checks that only the envelope is held to: its ledger tells the
// same story as the wire, and every so many schedules, it replays from a file
// and a second run gives the same logs.
func audited(repeatEvery int) func(context.Context, *testing.T, *boundaries, *Schedule, rig.Options) *run {
	return func(ctx context.Context, t *testing.T, boundaries *boundaries, s *Schedule, options rig.Options) *run {
		r, l := playLogged(ctx, t, boundaries, s, options)
		if r.finding != nil {
			return r
		}
		for _, seen := range r.tasks {
			if problem := disagreement(seen, l.Ledger); problem != "" {
				r.finding = &finding{Check: "ledger", Task: seen.ID, Schedule: s, Detail: problem}
				return r
			}
		}
		if s.Number%repeatEvery == 0 {
			if err := replays(r, l.Ledger); err != nil {
				r.finding = &finding{Check: "replay", Schedule: s, Detail: err.Error()}
			} else if _, again := playLogged(ctx, t, boundaries, s, options); !reflect.DeepEqual(l, again) {
				r.finding = &finding{Check: "repeat", Schedule: s, Detail: "a second run differs:\n" + cmp.Diff(l, again)}
			}
		}
		return r
	}
}

func disagreement(seen *rules.Task, events []ledger.Event) string {
	var own ledger.Task
	checked := map[int]bool{}
	for i := range events {
		if e := &events[i]; e.Task == seen.ID {
			own.Apply(e)
			checked[e.Attempt] = checked[e.Attempt] || e.Kind == ledger.Validate
		}
	}
	disposition, reason := seen.Disposition()
	ownDisposition, ownReason := own.Disposition()
	if disposition == string(ownDisposition) && reason == string(ownReason) {
		return ""
	}
	// The observer knows the result of a check that outlasted linger, and the envelope cannot.
	unfinished := func(a *rules.Attempt) bool { return a.Reply != nil && a.Reply.BadContent && !checked[a.Number] }
	if disposition == "rejected" && ownDisposition == ledger.Late && slices.ContainsFunc(seen.Attempts, unfinished) {
		return ""
	}
	return fmt.Sprintf("the wire shows %s (%s), and the ledger %s (%s)", disposition, reason, ownDisposition, ownReason)
}

func replays(r *run, events []ledger.Event) error {
	var file bytes.Buffer
	writer := ledger.NewWriter(&file)
	for _, e := range events {
		if err := writer.Append(e); err != nil {
			return err
		}
	}
	totals, err := ledger.Replay{}.Sources(ledger.Source{Name: "ledger", Data: bytes.NewReader(file.Bytes()), Size: int64(file.Len())})
	if err == nil && (totals.Tasks != len(r.tasks) || totals.Attempts != r.sends) {
		err = fmt.Errorf("the file has %d tasks and %d attempts, and the wire %d and %d", totals.Tasks, totals.Attempts, len(r.tasks), r.sends)
	}
	return err
}

// TestEnvelope is brief by default. For a million schedules, add -charters 500 -schedules 2000.
func TestEnvelope(t *testing.T) {
	total, reached := Summary{}, map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+uint64(*charters); seed++ {
		set := varied(seed)
		e := Explorer{Options: script.Options{Charter: example(t, set...), Set: set, Seed: seed}, Bounds: Bounds{Schedules: *schedules}, audit: audited(5)}
		summary, err := e.Run(t.Context(), t)
		if err != nil {
			t.Fatal(err)
		}
		if f := summary.Failure; f != nil {
			t.Errorf("charter %d: %s\n%s", seed, f.headline(), f.Script)
		} else if summary.Verdict != verdict.Pass || summary.Schedules != *schedules {
			t.Errorf("charter %d:\n%s", seed, summary.Text(""))
		}
		total.Schedules, total.Tasks, total.Sends = total.Schedules+summary.Schedules, total.Tasks+summary.Tasks, total.Sends+summary.Sends
		for name, n := range summary.Reached {
			reached[name] += n
		}
	}
	t.Logf("%d schedules, %d tasks, %d sends; reached: %v", total.Schedules, total.Tasks, total.Sends, reached)
	for _, s := range situations {
		if reached[s.name] == 0 && *charters >= 24 {
			t.Errorf("no schedule reached %s", s.name)
		}
	}
}

func TestLogsAreTheSameOnOneThreadOrTwo(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for seed := *firstSeed; seed < *firstSeed+uint64(*charters); seed++ {
		options := rig.Options{Charter: example(t, varied(seed)...)}
		boundaries := newBoundaries(options.Charter, options.Subject, rig.Abilities{Stop: true, Resume: true, Intake: true, Check: true,
			Streams: strings.HasSuffix(options.Charter.Operation(), "Stream")}, nil)
		g := newGenerator(boundaries, seed, 0)
		for s, n := g.first(), 0; n < *schedules/10; n++ {
			options.Seed = s.Seed
			runtime.GOMAXPROCS(1)
			r, one := playLogged(t.Context(), t, boundaries, s, options)
			runtime.GOMAXPROCS(2)
			if _, two := playLogged(t.Context(), t, boundaries, s, options); !reflect.DeepEqual(one, two) || len(one.Wire) == 0 || len(one.Ledger) == 0 {
				t.Fatalf("charter %d:\n%s\n%s", seed, strings.Join(s.commands(boundaries), "\n"), cmp.Diff(one, two))
			}
			if s = g.next(s, r.tasks); n%8 == 7 {
				s = g.first()
			}
		}
	}
}
