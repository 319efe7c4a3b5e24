package sweep_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/drive/sweep"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// quick is enough to tell limits apart under a loose objective.
var quick = sweep.Options{Seeds: 6, Tasks: 100}

func erlang(t *testing.T, set ...string) *load.Bench {
	t.Helper()
	options, err := rig.Spec{Charter: "testdata/erlang.cue", Set: set}.Open()
	if err != nil {
		t.Fatal(err)
	}
	bench, err := load.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	return bench
}

// loose has no limit, no planned rate and one attempt a task, which holds 3,000 tokens and settles at 5,000.
func loose(t *testing.T, set ...string) *load.Bench {
	t.Helper()
	return erlang(t, append([]string{"objective.onTime=0.8", "allocation=null", "retry.maxAttempts=1", "workload.rate=null", "service.refill=sliding"}, set...)...)
}

func quota(name string, value int) string {
	return fmt.Sprintf(`quotas.%s={value: %d, source: "assumed"}`, name, value)
}

func run(t *testing.T, bench *load.Bench, options sweep.Options) *sweep.Result {
	t.Helper()
	r, err := sweep.Run(t.Context(), t, bench, options)
	if err != nil {
		t.Fatal(err)
	}
	promised := r.Rate != nil && *r.Rate > 0
	fits := promised && (r.Planned == nil || r.Planned.Rate <= *r.Rate)
	if fits != (r.Verdict == verdict.Pass) || promised && r.At.Lower < r.Objective.OnTime {
		t.Errorf("the verdict, rate and bound disagree: %s", text(r))
	}
	return r
}

func text(r *sweep.Result) string {
	var text strings.Builder
	_ = r.Write(&text, sweep.Style{Verbose: true})
	return text.String()
}

func says(t *testing.T, r *sweep.Result, phrases ...string) {
	t.Helper()
	for _, phrase := range append(phrases, "simulated") {
		if !strings.Contains(text(r), phrase) {
			t.Fatalf("want %q in:\n%s", phrase, text(r))
		}
	}
}

func wantRate(t *testing.T, r *sweep.Result, from, to float64, limit objective.Cause) {
	t.Helper()
	if r.Rate == nil || *r.Rate < from || *r.Rate > to || r.LimitedBy != limit {
		t.Fatalf("want a rate from %g to %g, limited by %v:\n%s", from, to, limit, text(r))
	}
}

// trueRate is where Erlang's loss formula gives 1% for ten slots and 6 s a task.
const trueRate = 44.612

// TestCoverage takes minutes, and so runs only with -bench.
func TestCoverage(t *testing.T) {
	if flag.Lookup("test.bench").Value.String() == "" {
		t.Skip("a benchmark: run it with -bench . -run TestCoverage -v")
	}
	var rates []float64
	over := 0
	for seed := range uint64(40) {
		bench := erlang(t)
		bench.Seed = seed
		r := run(t, bench, sweep.Options{})
		if rates = append(rates, *r.Rate); *r.Rate > trueRate {
			over++
		}
		if seed == 0 {
			wantRate(t, r, 42.4, 44.6, objective.Concurrency)
		}
	}
	slices.Sort(rates)
	if t.Logf("%d of %d rates are above the true %g: %v", over, len(rates), trueRate, rates); over > 5 {
		t.Error("the bound does not hold")
	}
}

func TestEachLimitIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limit objective.Cause
		// to is the true rate, by Erlang's loss formula where one applies.
		from, to float64
		set      []string
	}{
		{objective.Concurrency, 72, 96.9, []string{"allocation.concurrency=10"}},
		{objective.TPMSettled, 17, 23.3, []string{quota("tpm", 100_000), "workload.mix.0.output=600", "route.maxTokens=3000"}},
		{objective.RPM, 16, 21.7, []string{quota("rpm", 20)}},
		{objective.Allocation, 15, 21.7, []string{`allocation={units: 102000, window: "1m"}`}},
		{objective.Daily, 48, 50, []string{quota("daily", 50*5000*24*60)}},
		// A run is too short to drain a bucket that is a tenth too small.
		{objective.TPMSettled, 30, 40 / 0.8, []string{quota("tpm", 200_000), "service.refill=bucket"}},
		{objective.RPM, 30, 40 / 0.8, []string{quota("rpm", 40), "service.refill=bucket"}},
		{objective.TPMHeld, 20, 41, []string{quota("tpm", 500_000), "route.model=unlisted", "route.maxTokens=90000"}},
	} {
		t.Run(string(c.limit), func(t *testing.T) {
			t.Parallel()
			r := run(t, loose(t, c.set...), quick)
			wantRate(t, r, c.from, c.to, c.limit)
			if r.Above.Passes || r.Above.Rate > *r.Rate*1.025 {
				t.Errorf("no failure was seen just above the rate:\n%s", text(r))
			}
			if c.limit == objective.TPMHeld {
				says(t, r, "a ceiling of 600 would give about 1", "cut 0% of answers")
			}
		})
	}
}

func TestQueueAgeLimitsTheRate(t *testing.T) {
	t.Parallel()
	r := run(t, loose(t, "allocation={concurrency: 10, queue: 100}", "objective.queueAge=3s"), quick)
	wantRate(t, r, 25, 70, objective.Concurrency)
	says(t, r, "the longest wait in a queue was")
}

func TestQueueDoesNotRaiseTheRatePastTheSlots(t *testing.T) {
	t.Parallel()
	// Two slots and 6 s a task serve 20 a minute, though the queue hides more for hours.
	r := run(t, loose(t, "allocation={concurrency: 2, queue: 1000}", "task.deadline=5m"), quick)
	wantRate(t, r, 19, 19.99, objective.Concurrency)
	says(t, r, "cannot be kept up: never more than")
}

func TestPlannedRateHeadroomAndSlowdown(t *testing.T) {
	t.Parallel()
	r := run(t, loose(t, "allocation.concurrency=10", "workload.rate=20"), quick)
	// 6 s of latency, and then the 2 s check, reach the deadline at this factor.
	const most = 13.0 / 6
	if p := r.Planned; !p.Fits || p.Headroom != *r.Rate/20-1 || p.Slowdown < most/1.1 || p.Slowdown >= most || p.FlippedBy != objective.Latency {
		t.Errorf("planned: %+v", p)
	}
	r = run(t, loose(t, "allocation.concurrency=10", "workload.rate=200"), quick)
	if says(t, r, "200 a minute does not fit"); r.Planned.Fits {
		t.Error("a planned rate above the one found fits")
	}
}

func TestRateHoldsUnderEveryRefillRule(t *testing.T) {
	t.Parallel()
	// A fixed counter loses the refund of a hold that crosses the end of its minute, but starts the next one empty.
	r := run(t, loose(t, quota("tpm", 100_000), "service.refill=worst"), quick)
	for _, refill := range []string{"sliding", "fixed", "bucket"} {
		if !slices.ContainsFunc(r.Probes, func(p *sweep.Probe) bool {
			return p.Purpose == sweep.Bound && p.Refill == refill && p.Rate == *r.Rate && p.Passes
		}) {
			t.Errorf("the rate was not bounded under %s:\n%s", refill, text(r))
		}
	}
}

func TestPlainAnswers(t *testing.T) {
	t.Parallel()
	for phrase, set := range map[string][]string{
		"fail: no rate meets 80% within 15s; limited by latency":                    {"service.latency.base=15s"},
		"fail: no rate meets 80% within 15s; limited by answers cut at the ceiling": {"route.maxTokens=599"},
		"fail: no rate meets 80% within 15s; limited by RPM":                        {quota("rpm", 0)},
		"fail: no rate meets 80% within 15s; limited by the local allocation":       {"allocation.units=6999", "workload.duration=2m"},
		"pass: admit up to 150 tasks a minute for 80% within 15s; no limit was":     nil,
		"cutoff import quotas quotas.json":                                          {"quotas.tpm=UNKNOWN"},
		"unverified: no rate is promised; on what is known, ":                       {"quotas.otherConsumers=UNKNOWN", quota("rpm", 20)},
		"cannot show 100% with 95% confidence":                                      {"objective.onTime=1"},
	} {
		says(t, run(t, loose(t, set...), sweep.Options{Seeds: 6, Tasks: 100, MaxRate: 150}), phrase)
	}
}

func TestBrokenRuleEndsTheSweep(t *testing.T) {
	t.Parallel()
	// The gateway resends only once there are throttles, well above the planned rate.
	bench := loose(t, quota("rpm", 20), "retry.gateway.attempts=2", "workload.rate=1")
	r := run(t, bench, quick)
	if says(t, r, "fail: no rate is promised", "the attempt-budget rule"); r.Rate != nil || !r.Probes[0].Passes {
		t.Errorf("got:\n%s", text(r))
	}
	again, err := bench.Play(t.Context(), t, r.Unsound.Job)
	if err != nil || !cmp.Equal(again, r.Unsound.Result) {
		t.Errorf("the job does not repeat the run: %v", err)
	}

	varied := quick
	varied.Vary = []string{"retry.gateway.attempts=2"}
	if r, err := sweep.Run(t.Context(), t, loose(t, quota("rpm", 20)), varied); err != nil || r.Verdict != verdict.Fail || r.Rate != nil {
		t.Errorf("a variant broke a rule, but: %v\n%s", err, text(r))
	}
}

func TestVaryUsesTheSameTasks(t *testing.T) {
	t.Parallel()
	options := quick
	options.Vary = []string{"allocation={concurrency: 2, queue: 0},{concurrency: 4, queue: 0}", "retry.maxAttempts=1,2"}
	r := run(t, loose(t, "allocation.concurrency=2"), options)
	var rates []float64
	for _, v := range r.Variants {
		rates = append(rates, *v.Rate)
	}
	// Nothing is ever retried here, so only the slots can make a difference.
	if len(rates) != 4 || rates[0] != *r.Rate || rates[1] != rates[0] || rates[2] < 2*rates[0] || rates[3] != rates[2] {
		t.Errorf("the rates are %v, and %g for the charter", rates, *r.Rate)
	}
	if _, err := json.Marshal(r); err != nil {
		t.Error(err)
	}

	for vary, want := range map[string]string{"route.maxTokens": "PATH=A,B", "route.maxTokens=1,": "PATH=A,B", "route.maxToken=1,2": "did you mean maxTokens", "route.maxTokens=1,0": "want a whole number"} {
		bench := loose(t)
		if _, err := sweep.Run(t.Context(), t, bench, sweep.Options{Vary: []string{vary}}); err == nil || !strings.Contains(err.Error(), want) || bench.Offered.Load() > 0 {
			t.Errorf("%s: got %v, want %q before any run", vary, err, want)
		}
	}
}

func TestPhasesAreScaledTogether(t *testing.T) {
	t.Parallel()
	r := run(t, loose(t, "allocation.concurrency=10", "workload.duration=null",
		`workload.phases=[{name: "base", duration: "1m", rate: 20}, {name: "peak", duration: "1m", rate: 200}]`), quick)
	// The quiet phase does not dilute the peak's losses.
	wantRate(t, r, 72, 96.9, objective.Concurrency)
	says(t, r, "a minute at the peak", "200 a minute does not fit")
}

func TestShortTraceIsRepeatedUntilTheQuotaBinds(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "calls.csv")
	if err := os.WriteFile(path, []byte("time_s,input,output\n0,10,1\n6,10,1\n12,10,1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r := run(t, loose(t, quota("rpm", 30), "workload.duration=null", "workload.trace.file="+path, "workload.trace.repeat=5"), quick)
	wantRate(t, r, 30, 30/0.8, objective.RPM)
	says(t, r, "a minute on average", "10 a minute has 2")
}

func TestSeedGivesOneResultOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var results [2]string
	for i, cores := range []int{1, 4} {
		runtime.GOMAXPROCS(cores)
		data, _ := json.MarshalIndent(run(t, loose(t, quota("rpm", 10), "retry.maxAttempts=2", "workload.rate=12", "service.latency.spread=0.3"), quick), "", " ")
		results[i] = string(data)
	}
	if diff := cmp.Diff(results[0], results[1]); diff != "" {
		t.Error(diff)
	}
}

func TestInterruptPromisesNothing(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options := quick
	options.Progress = func(p *sweep.Probe) {
		if p.Purpose == sweep.Bound && p.Passes {
			cancel()
		}
	}
	r, err := sweep.Run(ctx, t, loose(t, quota("rpm", 20), "service.refill=worst"), options)
	if err != nil || r.Rate != nil || !r.Partial {
		t.Fatalf("got %v, %+v", err, r)
	}
	says(t, r, "unverified (partial): no rate is promised; the best seen before the interrupt was")
}

func TestRefillsThatMakeNoDifferenceCostNoRuns(t *testing.T) {
	offered := func(set ...string) (int64, float64) {
		bench := loose(t, set...)
		r := run(t, bench, quick)
		return bench.Offered.Load(), *r.Rate
	}
	const slots, worst = "allocation={concurrency: 4, queue: 0}", "service.refill=worst"
	one, rate := offered(slots, quota("tpm", 10_000_000))
	if all, same := offered(slots, quota("tpm", 10_000_000), worst); all != one || same != rate {
		t.Errorf("under a quota that never binds: %d tasks for %g, against %d for %g under one rule", all, same, one, rate)
	}
	one, _ = offered(quota("tpm", 100_000))
	if all, _ := offered(quota("tpm", 100_000), worst); all <= one {
		t.Errorf("under a quota that binds: %d tasks, against %d under one rule", all, one)
	}
}
