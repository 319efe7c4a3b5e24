package load_test

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

const exampleCharter = "../../../../scripts/charter.cue"

// plain has no limit of any kind, and 6 s of latency.
const plain = `charter: {
	task: {deadline: "15s", allowance: "6s", margin: "3s"}
	route: {region: "us-east-1", model: "m", maxTokens: 1000, burndown: 5}
	quotas: {tpm: "none", rpm: "none", daily: "none", otherConsumers: "none"}
	service: latency: base: "6s"
	workload: {rate: 60, duration: "10m", mix: [{name: "summary", input: 2000, output: 600}]}
	objective: onTime: 0.99
}`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func bench(t *testing.T, c *schema.Charter, set []string) *load.Bench {
	t.Helper()
	c, err := c.Set(set...)
	if err != nil {
		t.Fatal(err)
	}
	return must(load.Open(rig.Options{Charter: c}))
}

func open(t *testing.T, set ...string) *load.Bench {
	t.Helper()
	return bench(t, must(schema.Parse("charter.cue", []byte(plain))), set)
}

func openFile(t *testing.T, path string, set ...string) *load.Bench {
	t.Helper()
	return bench(t, must(schema.Load(path)), set)
}

// play also checks that every table of counts adds up.
func play(t *testing.T, b *load.Bench) *tally.Result {
	t.Helper()
	r, err := b.Run(t.Context(), t)
	if err != nil {
		t.Fatal(err)
	}
	all := []tally.Figures{r.Figures}
	var phases []tally.Group
	for _, p := range r.Phases {
		phases = append(phases, p.Group)
	}
	for _, groups := range [][]tally.Group{r.Slices, r.Classes, phases} {
		tasks := 0
		for _, g := range groups {
			all, tasks = append(all, g.Figures), tasks+g.Tasks
		}
		if len(groups) > 0 && tasks != r.Tasks {
			t.Errorf("the groups from %s have %d tasks, want %d", groups[0].Name, tasks, r.Tasks)
		}
	}
	for _, f := range all {
		if sum(f.Dispositions) != f.Tasks || sum(f.Losses) != f.Tasks-f.Accepted() || sum(f.Layers) != f.Attempts {
			t.Errorf("the figures do not add up: %+v", f)
		}
	}
	return r
}

func sum[K comparable](counts map[K]int) (total int) {
	for n := range maps.Values(counts) {
		total += n
	}
	return total
}

func equal[T any](t *testing.T, what string, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %g, want %g ± %g", what, got, want, within)
	}
}

func says(t *testing.T, r *tally.Result, want verdict.Verdict, phrases ...string) {
	t.Helper()
	var text strings.Builder
	if err := r.Write(&text, false); err != nil {
		t.Fatal(err)
	}
	for _, phrase := range append(phrases, "simulated") {
		if r.Verdict != want || !strings.Contains(text.String(), phrase) {
			t.Fatalf("want %s and %q, got:\n%s", want, phrase, &text)
		}
	}
}

const single = "retry.maxAttempts=1"

// atOnce is a workload of tasks that all arrive together.
func atOnce(tasks string, set ...string) []string {
	return append(set, "workload.rate=null", "workload.duration=null", `workload.phases=[{name: "all", duration: "1m", burst: `+tasks+`}]`)
}

func quota(name, value string) string {
	return "quotas." + name + "={value: " + value + `, source: "assumed"}`
}

func TestLossAgreesWithErlangB(t *testing.T) {
	t.Parallel()
	r := play(t, open(t, "allocation.concurrency=10", "workload.rate=70", "workload.duration=3h"))
	near(t, "the share declined", float64(r.Dispositions["declined"])/float64(r.Tasks), 0.0787, 0.012)
	near(t, "the mean concurrency", r.Concurrency.Mean, 7*(1-0.0787), 0.15)
	equal(t, "the peak concurrency", r.Concurrency.Peak, 10)
	equal(t, "the losses", r.Losses, map[objective.Cause]int{objective.Concurrency: r.Dispositions["declined"]})
	says(t, r, verdict.Fail)
}

// One slot, Poisson arrivals and a fixed service time make an M/D/1 queue.
func TestQueueAgreesWithPollaczekKhinchine(t *testing.T) {
	t.Parallel()
	r := play(t, open(t, "allocation={concurrency: 1, queue: 1000}", "task.deadline=10m", "service.latency.base=1s", "workload.rate=30", "workload.duration=8h"))
	const busy = 0.5
	t.Logf("mean queue depth %.4f, p95 queue age %v", r.Queue.Mean, r.QueueAge.P95)
	near(t, "the mean queue depth", r.Queue.Mean, busy*busy/(2*(1-busy)), 0.02)
	near(t, "the mean concurrency", r.Concurrency.Mean, busy, 0.01)
	// Erlang's own formula for the waiting time, at the percentile that the run gives.
	wait, within := r.QueueAge.P95.Seconds(), 0.0
	for k := 0.0; k <= wait; k++ {
		within += (1 - busy) * math.Pow(busy*(k-wait), k) / math.Gamma(k+1) * math.Exp(-busy*(k-wait))
	}
	near(t, "the share that waits no longer than the p95", within, 0.95, 0.01)
	near(t, "p95 task time less queue age", (r.TaskTime.P95 - r.QueueAge.P95).Seconds(), 1, 0.01)
	says(t, r, verdict.Pass)
}

func TestAzureTraceUnderEachRefillRule(t *testing.T) {
	t.Parallel()
	samples := os.Getenv("CUTOFF_SAMPLES")
	if samples == "" {
		t.Skip("CUTOFF_SAMPLES is not set")
	}
	// Accepted, late, rejected and unavailable, on which two other implementations agree.
	want := map[string][4]int{
		"1000 fixed": {8545, 18, 2, 254}, "1000 sliding": {8265, 16, 2, 536}, "1000 bucket": {8797, 20, 2, 0},
		"8000 fixed": {8243, 21, 0, 555}, "8000 sliding": {7800, 18, 0, 1001}, "8000 bucket": {8671, 22, 0, 126},
	}
	for name, counts := range want {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ceiling, refill, _ := strings.Cut(name, " ")
			r := play(t, open(t, single, quota("tpm", "1000000"), `service.latency={base: "1800ms", perOutputToken: "22ms"}`, "workload=null",
				"workload.trace.file="+filepath.Join(samples, "AzureLLMInferenceTrace_code.csv"), "route.maxTokens="+ceiling, "service.refill="+refill))
			d := r.Dispositions
			equal(t, "the dispositions", [4]int{d["accepted"], d["late"], d["rejected"], d["unavailable"]}, counts)
			equal(t, "the tasks", r.Tasks, 8819)
		})
	}
}

// troubled has every kind of phase, retry layer and slice.
var troubled = []string{
	"route.caching=true", "retry={maxAttempts: 5, sdk: attempts: 2, app: attempts: 2, worker: attempts: 2, attemptTimeout: \"4s\", linger: \"1s\"}",
	"allocation.concurrency=12", "allocation.queue=5", "workload.duration=null", "workload.mix.1.class=offline", "workload.mix.1.invalid=0.05",
	"workload.mix.0.cache={read: 3000, write: 200}", "objective.recovery=1m",
	`workload.phases=[{name: "base", duration: "2m"}, {name: "ramp", duration: "1m", rampTo: 200}, {name: "burst", duration: "1m", burst: 40},
		{name: "calm", duration: "2m"}, {name: "slow", duration: "1m", slowdown: 2, capacityErrors: 0.3}, {name: "down", duration: "20s", outage: true}, {name: "after", duration: "3m"}]`,
}

func TestSeedGivesOneResultOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	text := func(cores int, seed uint64) string {
		runtime.GOMAXPROCS(cores)
		b := openFile(t, exampleCharter, troubled...)
		b.Seed = seed
		r := play(t, b)
		r.Seed = 0
		return string(must(json.MarshalIndent(r, "", " ")))
	}
	one := text(1, 7)
	equal(t, "on four cores", text(4, 7), one)
	if text(2, 8) == one {
		t.Error("another seed gave the same result")
	}
}

func TestSavedLogsGiveTheSameResult(t *testing.T) {
	t.Parallel()
	b := openFile(t, exampleCharter, append(slices.Clone(troubled), "service.refill=fixed")...)
	var events []*wire.Event
	var account []*ledger.Event
	b.Logs = func(load.Job) logs.Sinks {
		return logs.Sinks{
			Wire:   func(e *wire.Event) { events = append(events, throughJSON(e)) },
			Ledger: func(e *ledger.Event) { account = append(account, e) },
		}
	}
	r := play(t, b)
	if len(r.Layers) != 4 || r.Unknown.Sends == 0 || len(r.Disturbances) != 2 || len(r.Classes) != 2 || r.Usage.CacheRead == 0 || len(r.Broken) > 0 {
		t.Fatalf("the run is not the varied one that this test needs: %+v", r.Figures)
	}
	equal(t, "after JSON", throughJSON(r), r)

	replay := func() *tally.Result {
		return tally.Replay(b.Charter, rig.Options{Charter: b.Charter, Subject: b.Subject}.Terms(), r.Duration, slices.Values(events), slices.Values(account))
	}
	equal(t, "the replay", replay(), r, cmpopts.IgnoreFields(tally.Result{}, "Basis", "Subject", "Refill", "Refills", "Assumptions"))

	account[slices.IndexFunc(account, func(e *ledger.Event) bool { return e.Kind == ledger.Reply && e.Response.Usage != nil })].Response.Usage.Output++
	equal(t, "with an altered ledger", replay().Broken["accounting"], 1)
	events, account = events[:len(events)/2], nil
	equal(t, "partial, with half the log", replay().Partial, true)
	events = nil
	equal(t, "with an empty log", replay().Verdict, verdict.Unverified)
}

func throughJSON[T any](v *T) *T {
	again := new(T)
	if err := json.Unmarshal(must(json.Marshal(v)), again); err != nil {
		panic(err)
	}
	return again
}

func TestWorstRefillRuleIsReported(t *testing.T) {
	t.Parallel()
	r := play(t, open(t, single, quota("tpm", "300000")))
	equal(t, "the rules run", len(r.Refills), 3)
	for _, brief := range r.Refills {
		if alone := play(t, open(t, single, quota("tpm", "300000"), "service.refill="+brief.Refill)); alone.OnTime != brief.OnTime || alone.OnTime < r.OnTime {
			t.Errorf("%s alone has %g on time, against %g in the list and %g reported", brief.Refill, alone.OnTime, brief.OnTime, r.OnTime)
		}
	}
	says(t, r, verdict.Fail, "TPM, through settled tokens")
}

func TestNothingUnknownPasses(t *testing.T) {
	t.Parallel()
	for set, phrase := range map[string]string{
		"quotas.tpm=UNKNOWN":            "--region us-east-1 > quotas.json && cutoff import quotas quotas.json",
		"quotas.daily=UNKNOWN":          "quotas.daily",
		"quotas.otherConsumers=UNKNOWN": "--set quotas.otherConsumers=none",
		"service.latency=null":          "cutoff import latency",
		"objective=null":                "--set objective.onTime",
		"objective.recovery=1m":         "nothing to recover from",
		"workload.rate=0.0001":          "no task was offered",
		`route.fallback={region: "us-west-2", model: "f", maxTokens: 1000, burndown: 1}`: "route.fallback.quotas.tpm",
	} {
		says(t, play(t, open(t, "workload.duration=1m", set)), verdict.Unverified, phrase)
	}
	// A miss under limits that are known cannot be mended by one that is not.
	says(t, play(t, open(t, "workload.duration=1m", "quotas.tpm=UNKNOWN", "allocation.concurrency=1")), verdict.Fail)
}

func TestShortRunCannotLiveOnAFullQuota(t *testing.T) {
	t.Parallel()
	for set, limit := range map[string]string{
		quota("tpm", "200000"): "the quota of tokens", quota("rpm", "40"): "the quota of requests", `allocation={units: 200000, window: "1m"}`: "the local allocation",
	} {
		r := play(t, open(t, set, "workload.duration=20s"))
		equal(t, "on time", r.OnTime, 1)
		says(t, r, verdict.Fail, "cannot be kept up: it needs 150% of "+limit)
	}
}

func TestInterruptLeavesAPartialResult(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b := open(t, "workload.duration=1000h")
	interrupt, done := make(chan struct{}, 1), make(chan struct{})
	go func() {
		<-interrupt
		cancel()
		close(done)
	}()
	b.Logs = func(load.Job) logs.Sinks {
		return logs.Sinks{Wire: func(e *wire.Event) {
			if e.Kind == wire.Intake && e.Task == "t100" {
				interrupt <- struct{}{}
				<-done
			}
		}}
	}
	r := must(b.Run(ctx, t))
	near(t, "the tasks accepted", float64(r.Accepted()), 100.5, 0.5)
	equal(t, "the tasks", r.Tasks, r.Accepted())
	near(t, "the minutes", r.Duration.Minutes(), 100.0/60, 0.5)
	says(t, r, verdict.Unverified, "unverified (partial)")
}

func TestSlicesCacheAndRefusedInput(t *testing.T) {
	t.Parallel()
	mix := `workload.mix=[{name: "chat", weight: 3, input: 100, output: 10, cache: {read: 5000, write: 400}},
		{name: "bulk\u001b[2J", input: 900, output: 20, class: "offline", invalid: 0.5}]`
	r := play(t, open(t, mix, "route.caching=true"))
	bulk, chat := r.Slices[0], r.Slices[1]
	near(t, "the share of chat", float64(chat.Tasks)/float64(r.Tasks), 0.75, 0.06)
	near(t, "the share of bulk on time", bulk.OnTime, 0.5, 0.12)
	equal(t, "the errors", r.Causes, map[string]map[string]int{"ValidationException": {"invalid": bulk.Tasks - bulk.Accepted()}})
	// The tasks that come before the first reply find nothing in the cache.
	missed := int64(chat.Tasks)*5000 - chat.Usage.CacheRead
	near(t, "the tasks that missed the cache", float64(missed)/5000, 5, 4)
	equal(t, "chat's units", chat.Usage.Units, int64(chat.Tasks*(100+400+10*5))+missed)
	equal(t, "held", r.Routes[0].Held, int64(chat.Tasks*1500+bulk.Accepted()*1900)+missed)
	equal(t, "the classes", []int{r.Classes[0].Tasks, r.Classes[1].Tasks}, []int{chat.Tasks, bulk.Tasks})
	says(t, r, verdict.Fail, "offline tasks use", "bulk\ufffd[2J")

	uncached := play(t, open(t, mix))
	equal(t, "chat's units with no cache", uncached.Slices[1].Usage.Units, int64(chat.Tasks*(5500+10*5)))
}

func TestOverheadUsesTheDeadline(t *testing.T) {
	t.Parallel()
	r := play(t, open(t, "task.overhead=2s", "workload.duration=1m"))
	equal(t, "task time and queue age", []time.Duration{r.TaskTime.P50, r.QueueAge.Max}, []time.Duration{8 * time.Second, 0})
	r = play(t, open(t, "task.overhead=6s", "workload.duration=1m"))
	equal(t, "the losses with the gate closed", r.Losses, map[objective.Cause]int{objective.Latency: r.Tasks})
}

func TestQueueAgeObjective(t *testing.T) {
	t.Parallel()
	set := atOnce("3", "allocation={concurrency: 1, queue: 2}", "service.latency.base=2s")
	r := play(t, open(t, append(set, "objective.queueAge=4s")...))
	equal(t, "the peak queue", r.Queue.Peak, 2)
	says(t, r, verdict.Unverified, "pass: the longest wait in a queue was 4s", "too few tasks")
	says(t, play(t, open(t, append(set, "objective.queueAge=3999ms")...)), verdict.Fail, "the longest wait in a queue was 4s")
}

func TestUnitsAndSlotsAreToldApart(t *testing.T) {
	t.Parallel()
	for set, cause := range map[string]objective.Cause{
		`allocation={concurrency: 2, units: 99000, window: "1m"}`: objective.Concurrency,
		`allocation={concurrency: 9, units: 14000, window: "1m"}`: objective.Allocation,
	} {
		equal(t, set, play(t, open(t, atOnce("5", set)...)).Losses, map[objective.Cause]int{cause: 3})
	}
}

// Two slots and 3 s a task serve 40 a minute.
var queued = []string{"allocation={concurrency: 2, queue: 1000}", "task.deadline=10m", "service.latency.base=3s", "workload.duration=1h"}

func TestQueueCannotHideTooHighARate(t *testing.T) {
	t.Parallel()
	r := play(t, open(t, slices.Concat(queued, []string{"workload.rate=44"})...))
	equal(t, "on time", r.OnTime, 1)
	says(t, r, verdict.Fail, "never more than 2 calls at once, where it needs 2.2")

	// A queue that is not for slots shows only in its waits.
	r.Backlog.Slots, r.Problems = 0, nil
	r.Judge(open(t, slices.Concat(queued, []string{"workload.rate=44"})...).Charter, time.Hour)
	says(t, r, verdict.Unverified, "waits were still rising")

	for seed := range uint64(4) {
		b := open(t, slices.Concat(queued, []string{"workload.rate=39"})...)
		b.Seed = seed
		says(t, play(t, b), verdict.Pass)
	}
	// With no queue, what the slots cannot serve is declined at once, and counted.
	says(t, play(t, open(t, "allocation.concurrency=5", "objective.onTime=0.5")), verdict.Pass)
}

func TestTooFewTasksShowNothing(t *testing.T) {
	t.Parallel()
	says(t, play(t, open(t, "workload.duration=1m")), verdict.Unverified, "too few tasks to show 99%", "--set workload.duration=5m55s")
	says(t, play(t, open(t, "workload.duration=5m55s")), verdict.Pass)
	says(t, play(t, open(t, "workload.duration=1m", "allocation.concurrency=1")), verdict.Fail)
}
