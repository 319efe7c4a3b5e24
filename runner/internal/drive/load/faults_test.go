package load_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// allOnTime is as good as a run of a few tasks can get.
const allOnTime = "pass: 100% on time"

func throttles(r *tally.Result) map[string]int { return r.Causes["ThrottlingException"] }

func TestLargeCeilingEatsTheQuota(t *testing.T) {
	t.Parallel()
	set := atOnce("10", single, quota("tpm", "200000"), "workload.mix.0.output=590")
	r := play(t, open(t, append(set, "route.maxTokens=40000")...))
	equal(t, "the losses", r.Losses, map[objective.Cause]int{objective.TPMHeld: 6})
	equal(t, "the minute", r.Timeline, []tally.Step{{Tasks: 10, Accepted: 4, Sends: 10, Throttled: 6, Held: 168_000, Settled: 19_800}})
	says(t, r, verdict.Fail, "held output tokens")

	r = play(t, open(t, append(set, "route.maxTokens=2000")...))
	equal(t, "settled", r.Routes[0].Settled, 49_500)
	says(t, r, verdict.Unverified, allOnTime, "too few tasks to show 99%")
}

func TestNeighbourIsNamed(t *testing.T) {
	t.Parallel()
	set := atOnce("10", single, quota("tpm", "200000"))
	r := play(t, open(t, append(set, quota("otherConsumers", "188000"))...))
	equal(t, "the throttles", throttles(r), map[string]int{"neighbour": 6})
	says(t, r, verdict.Fail, "6 neighbour")
	says(t, play(t, open(t, set...)), verdict.Unverified, allOnTime)
}

func TestRequestsBindBeforeTokens(t *testing.T) {
	t.Parallel()
	set := atOnce("6", single, quota("tpm", "200000"))
	r := play(t, open(t, append(set, quota("rpm", "4"))...))
	equal(t, "the losses", r.Losses, map[objective.Cause]int{objective.RPM: 2})
	says(t, r, verdict.Fail, "33.33% to RPM")
	says(t, play(t, open(t, append(set, quota("rpm", "6"))...)), verdict.Unverified, allOnTime)
}

func TestQuotaOfZeroFailsBeforeAnyLoad(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"tpm", "rpm", "daily"} {
		b := open(t, quota(name, "0"))
		says(t, play(t, b), verdict.Fail, "quotas."+name+": the quota is 0")
		equal(t, "the tasks offered", b.Offered.Load(), 0)
	}
}

func TestDailyQuota(t *testing.T) {
	t.Parallel()
	// 300 tasks of 5,000 tokens fill it, about halfway through.
	r := play(t, open(t, single, quota("daily", "1500000")))
	near(t, "the tasks accepted", float64(r.Accepted()), 302, 3)
	equal(t, "the throttles", throttles(r), map[string]int{"daily": r.Tasks - r.Accepted()})
	equal(t, "throttles in the first minute, and tasks accepted in the last", []int{r.Timeline[0].Throttled, r.Timeline[9].Accepted}, []int{0, 0})
	says(t, r, verdict.Fail, "to the daily quota")

	r = play(t, open(t, quota("daily", "108000000")))
	near(t, "the projected day", float64(r.Routes[0].Day), float64(r.Tasks)*5000*144, 1)
	says(t, r, verdict.Fail, "cannot be kept up: it needs 400% of the daily quota, and would use that up in 6h")
}

func TestLongSliceOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	set := []string{
		`workload.mix=[{name: "long", input: 2000, output: 600}, {name: "short", weight: 9, input: 2000, output: 100}]`,
		`service.latency={base: "0s", perOutputToken: "10ms"}`, "task.allowance=1s", "retry.linger=0s", "retry.app.backoff=100ms",
	}
	r := play(t, open(t, append(set, "retry.attemptTimeout=3s")...))
	long, short := r.Slices[0], r.Slices[1]
	equal(t, "unresolved long tasks", long.Dispositions["unresolved"], long.Tasks)
	equal(t, "the short slice on time", short.OnTime, 1)
	equal(t, "the exposure", r.Unknown, tally.Exposure{Sends: 3 * long.Tasks, Units: int64(3 * long.Tasks * 7000)})
	equal(t, "what the service settled unheard", r.Routes[0].Settled-r.Usage.Units, int64(3*long.Tasks*5000))
	says(t, r, verdict.Fail, "to latency")
	says(t, play(t, open(t, append(set, "retry.attemptTimeout=7s")...)), verdict.Pass)
}

func around(trouble string, set ...string) []string {
	return slices.Concat([]string{"workload.duration=null", "objective={onTime: 0.8, recovery: \"20s\"}",
		`workload.phases=[{name: "before", duration: "3m"}, {name: "trouble", duration: "1m", ` + trouble + `}, {name: "after", duration: "6m"}]`}, set)
}

func TestOutageAndFallback(t *testing.T) {
	t.Parallel()
	r := play(t, open(t, around("outage: true", single)...))
	d, before, during := r.Disturbances[0], r.Phases[0], r.Phases[1]
	if cutOff := before.Losses[objective.Outage]; cutOff == 0 || during.Accepted() > 0 || d.Lost != during.Tasks+cutOff || d.Replayed != 0 {
		t.Errorf("lost %d and replayed %d, with %d cut off in flight and %d offered during the outage", d.Lost, d.Replayed, cutOff, during.Tasks)
	}
	equal(t, "the recovery", d.Recovery, new(time.Duration(0)))
	says(t, r, verdict.Pass, `recovered 0s after "trouble"`)
	says(t, play(t, open(t, around("outage: true", "objective.lost=10")...)), verdict.Fail, `tasks lost to "trouble", for at most 10`)

	fallback := `route.fallback={region: "us-west-2", model: "f", maxTokens: 1000, burndown: 1, latency: base: "2s",
		quotas: {tpm: "none", rpm: "none", daily: "none", otherConsumers: "none"}}`
	r = play(t, open(t, around("outage: true", fallback, "task.allowance=3s", "objective.lost=0")...))
	equal(t, "tasks by the fallback", []int{r.ByFallback, r.Routes[1].Sends}, []int{r.Disturbances[0].Replayed, r.Errors["ServiceUnavailableException"]})
	says(t, r, verdict.Pass, "came by the fallback route")
	says(t, play(t, open(t, around("outage: true", fallback, "objective.replayed=10")...)), verdict.Fail, "sent again")

	// The fallback has a quota of its own, and the same rule for answers.
	for set, cause := range map[string]objective.Cause{"route.fallback." + quota("rpm", "5"): objective.RPM, "route.fallback.maxTokens=500": objective.Ceiling} {
		if r := play(t, open(t, around("outage: true", fallback, set)...)); r.Losses[cause] < during.Tasks/2 {
			t.Errorf("with %s, the losses are %v", set, r.Losses)
		}
	}
}

func TestCapacityErrorsAndSlowdown(t *testing.T) {
	t.Parallel()
	r := play(t, open(t, around("capacityErrors: 0.5, slowdown: 2, rate: 400", single)...))
	during := r.Phases[1]
	near(t, "the share of 503s", float64(during.Causes["ServiceUnavailableException"]["capacity"])/float64(during.Tasks), 0.5, 0.08)
	equal(t, "the longest task in each phase", []time.Duration{r.Phases[0].TaskTime.Max, during.TaskTime.Max, r.Phases[2].TaskTime.Max},
		[]time.Duration{6 * time.Second, 12 * time.Second, 6 * time.Second})
}

// Attempts that time out while the model is slow go on filling the quota's minute after it is well again.
func TestRetryStormOutlivesItsCause(t *testing.T) {
	t.Parallel()
	set := around("slowdown: 3", "workload.phases.1.duration=30s", quota("tpm", "400000"), "service.refill=fixed",
		"service.latency.base=1s", "task.allowance=1s", "retry.linger=0s", "objective.recovery=5s")
	storm := play(t, open(t, append(set, "retry.attemptTimeout=2s")...))
	if d := storm.Disturbances[0]; d.Recovery == nil || *d.Recovery < 20*time.Second || *d.Recovery > 30*time.Second {
		t.Errorf("the storm should last until the minute ends: %+v", d)
	}
	says(t, storm, verdict.Fail, "fail: recovered 2")
	says(t, play(t, open(t, set...)), verdict.Pass, "pass: recovered 0s")
}

func TestRecoveryMustBeSeen(t *testing.T) {
	t.Parallel()
	says(t, play(t, open(t, around("slowdown: 2", "workload.phases.2=null")...)), verdict.Unverified, "follow it with a longer calm phase")
	says(t, play(t, open(t, around("slowdown: 2", "workload.phases.2.duration=10s")...)), verdict.Unverified)
	// Unknown usage is never given back to a fixed batch.
	r := play(t, open(t, around("outage: true", "allocation.units=2000000", "objective.onTime=0.1")...))
	says(t, r, verdict.Fail, "fail: no recovery was seen in the 6m0s")
}
