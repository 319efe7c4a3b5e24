package runner_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

var drawnCharters = flag.Uint64("charters", 9, "the number of charters that TestPromisesHold draws")

// drawn is a charter, with the plain numbers that it was made from.
type drawn struct {
	runner.Params
	shape         string
	onTime        float64
	input, output int
	// tpm and rpm have one figure for each pool, and daily is the main route's or 0.
	tpm, rpm   []float64
	daily      float64
	runsPerDay float64
	// traceRate is the trace's own mean.
	traceRate float64
}

const drawnMinutes = 8

func drawCharter(t *testing.T, seed uint64) *drawn {
	random := rand.New(rand.NewPCG(seed, 11))
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	d := &drawn{
		shape: []string{"steady", "phased", "traced"}[seed%3], onTime: []float64{0.9, 0.95}[random.IntN(2)],
		input: 500 + random.IntN(4000), output: 100 + random.IntN(500),
	}
	capacity := between(25, 60)
	d.tpm = []float64{math.Round(capacity * d.units())}
	d.rpm = []float64{math.Round(capacity * between(0.8, 2))}
	planned := capacity * between(0.3, 1.2)

	daily := `"none"`
	if random.IntN(3) == 0 {
		d.daily = math.Round(planned * d.units() * 1440 * between(0.3, 1.6))
		daily = fmt.Sprintf(`{value: %.0f, source: "assumed"}`, d.daily)
	}
	quotas := func(daily string) string {
		return fmt.Sprintf(`{tpm: {value: %.0f, source: "assumed"}, rpm: {value: %.0f, source: "assumed"}, daily: %s, otherConsumers: "none"}`, d.tpm[0], d.rpm[0], daily)
	}
	lines := []string{
		fmt.Sprintf(`task: {deadline: "20s", validation: %q, %s}`, pick("0s", "2s"), pick(`allowance: "8s"`, "")),
		fmt.Sprintf(`route: {region: "us-east-1", model: "a.model", maxTokens: %s, burndown: 5}`, pick("700", "4000")),
		`subject: kind: "envelope"`, `acceptAssumptions: "Constructed."`, "quotas: " + quotas(daily),
		fmt.Sprintf(`allocation: {units: 2500000, window: "60s", %s}`, pick("", "", "concurrency: 6, queue: 20")),
		fmt.Sprintf(`service: {refill: %q, latency: {base: "800ms", perOutputToken: "12ms", spread: 0.2}}`, pick("worst", "sliding", "fixed", "bucket")),
		fmt.Sprintf("objective: onTime: %g", d.onTime),
	}
	const fallback = `route: fallback: {region: %q, model: "a.model", profile: %q, maxTokens: route.maxTokens, burndown: 5, quotas: %s}`
	switch pick("none", "own pool", "same pool") {
	case "own pool":
		lines = append(lines, fmt.Sprintf(fallback, "us-west-2", "a.model", quotas(`"none"`)))
		d.tpm, d.rpm = append(d.tpm, d.tpm[0]), append(d.rpm, d.rpm[0])
		planned *= between(1, 2)
	case "same pool":
		lines = append(lines, fmt.Sprintf(fallback, "us-east-1", "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/x", quotas(`"none"`)))
	}
	if random.IntN(3) == 0 {
		d.runsPerDay = math.Round(between(1, 150))
		lines = append(lines, fmt.Sprintf("workload: runsPerDay: %g", d.runsPerDay))
	}
	slice := fmt.Sprintf("input: %d, output: %d", d.input, d.output)
	lines = append(lines, fmt.Sprintf(`workload: mix: [{name: "a", %s}, {name: "b", %[1]s, weight: 2, class: %q}]`, slice, pick("interactive", "offline")))

	dir := t.TempDir()
	switch d.shape {
	case "steady":
		lines = append(lines, fmt.Sprintf(`workload: {rate: %.1f, duration: "%dm"}`, planned, drawnMinutes))
	case "phased":
		peak := pick(fmt.Sprintf("rate: %.1f", planned*1.3), fmt.Sprintf("rampTo: %.1f", planned*1.5), "burst: 15", "slowdown: 1.3")
		lines = append(lines, fmt.Sprintf(`workload: {rate: %.1f, phases: [{name: "quiet", duration: "%dm"}, {name: "busy", duration: "1m", %s}]}`, planned*0.6, drawnMinutes-1, peak))
	case "traced":
		rows, at := []string{"time_s,input_tokens,output_tokens"}, 0.0
		for ; at < drawnMinutes*60; at += random.ExpFloat64() * 60 / planned / (1 + 0.5*math.Sin(at/40)) {
			rows = append(rows, fmt.Sprintf("%.3f,%d,%d", at, d.input, d.output))
		}
		d.traceRate = float64(len(rows)-1) / (at / 60)
		write(t, filepath.Join(dir, "trace.csv"), strings.Join(rows, "\n"))
		lines = append(lines, `workload: trace: file: "trace.csv"`)
	}
	d.Charter = filepath.Join(dir, "charter.cue")
	write(t, d.Charter, "charter: {\n"+strings.Join(lines, "\n")+"\n}")
	t.Log(strings.Join(lines, "\n"))
	return d
}

// units is what one task settles at.
func (d *drawn) units() float64 { return float64(d.input + 5*d.output) }

// TestPromisesHold is brief by default. For more, add -charters 300.
func TestPromisesHold(t *testing.T) {
	promises, verdicts := 0, map[verdict.Verdict]int{}
	seeds := []uint64{101} // A trace whose second playing fares better than its first.
	for seed := range *drawnCharters {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			d := drawCharter(t, seed)
			sweeps := seed%4 != 3
			out := filepath.Join(t.TempDir(), "out")
			r := runner.EvaluateCheck(t, d.Params, runner.CheckOptions{Out: out, Schedules: -1, Sweep: &sweeps, Seeds: 6, Tasks: 300})
			verdicts[r.Decision.Verdict]++
			d.wantOneVerdict(t, r, out)
			// The rate that a sweep offers in place of a planned one that does not fit is a promise too.
			rate := r.Decision.Rate
			if r.Decision.RateFrom == record.FromSweep && r.Decision.Kind == record.Narrower {
				rate = r.Decision.Provisional
			}
			if rate > 0 {
				promises++
				d.wantRateMet(t, rate, r.Decision.RateFrom)
			}
		})
	}
	t.Logf("%d promises; verdicts: %v", promises, verdicts)
	if promises < int(*drawnCharters)/2 || verdicts[verdict.Pass] == 0 || verdicts[verdict.Fail] == 0 {
		t.Errorf("the charters show too little")
	}
}

func (d *drawn) wantOneVerdict(t *testing.T, r *runner.Record, out string) {
	judged, err := gate.Judge(t.Context(), out, gate.Options{Now: time.Now()})
	if err != nil || judged.Verdict != r.Decision.Verdict || judged.Decision.Rate != r.Decision.Rate {
		t.Fatalf("%v: the check gives %+v, and the gate %+v", err, r.Decision, judged)
	}
	loaded := runner.EvaluateLoad(t, d.Params)
	findings := loaded.Checks
	if d.shape == "steady" && r.Decision.RateFrom == record.FromSweep {
		findings = findings.Without(objective.Length)
	}
	ofLoad := verdict.Pass
	for _, c := range r.Checks {
		if strings.HasPrefix(c.Name, "load ") && c.Name != "load confidence" {
			ofLoad = ofLoad.Worse(c.Verdict)
		}
		if strings.HasPrefix(c.Name, "fixture") && c.Verdict != verdict.Pass {
			t.Errorf("the envelope does not pass: %+v", c)
		}
	}
	if ofLoad != findings.Verdict() || verdict.Compare(r.Decision.Verdict, ofLoad) < 0 {
		t.Errorf("load finds %+v, and the check %+v", findings, r.Checks)
	}
	for _, f := range findings.Unmet() {
		if !slices.ContainsFunc(r.Checks, func(c verdict.Check) bool { return c.Name == "load "+string(f.Kind) && c.Verdict == f.Verdict }) {
			t.Errorf("load finds %+v, but the check has %+v", f, r.Checks)
		}
	}
}

func (d *drawn) wantRateMet(t *testing.T, rate float64, from string) {
	fresh := d.Params
	switch {
	case d.shape == "traced" && from == record.FromSweep:
		fresh.Set = []string{fmt.Sprintf("workload.trace.scale=%f", rate/d.traceRate), "workload.runsPerDay=null"}
	case d.shape == "steady", from == record.FromSweep:
		// A peak's rate is held too. The daily quota is left to the arithmetic below.
		fresh.Set = []string{"workload.phases=null", "workload.duration=20m", fmt.Sprintf("workload.rate=%f", rate), "quotas.daily=none", "workload.runsPerDay=null"}
	}
	const seeds = 4
	var shares []float64
	var mean, tasks float64
	settled := make([]float64, len(d.tpm))
	for fresh.Seed = 1000; fresh.Seed < 1000+seeds; fresh.Seed++ {
		r := runner.EvaluateLoad(t, fresh)
		shares = append(shares, r.OnTime)
		mean += r.OnTime / seeds
		tasks += float64(r.Tasks)
		for i, route := range r.Routes {
			// A quota that starts full, and the last requests' overrun, give a run one minute's worth more.
			settled[min(i, len(settled)-1)] += float64(route.Settled) / (r.Duration.Minutes() + 1) / seeds
		}
	}
	variance := d.onTime * (1 - d.onTime) / tasks
	for _, share := range shares {
		variance += (share - mean) * (share - mean) / (seeds - 1) / seeds
	}
	if mean+2*math.Sqrt(variance) < d.onTime {
		t.Errorf("%g a minute was promised, but fresh loads had %v on time", rate, shares)
	}

	var tpm, rpm float64
	for i := range d.tpm {
		tpm += d.tpm[i]
		rpm += d.rpm[i]
		if settled[i] > d.tpm[i] {
			t.Errorf("at the promised %g a minute, pool %d settles %.0f tokens a minute of its %.0f", rate, i, settled[i], d.tpm[i])
		}
	}
	served := rate * d.onTime
	if served*d.units() > tpm || served > rpm {
		t.Errorf("%g a minute was promised, of %.0f units each, on quotas of %.0f tokens and %.0f requests", rate, d.units(), tpm, rpm)
	}
	minutes := 1440.0
	if d.runsPerDay > 0 {
		minutes = min(minutes, d.runsPerDay*drawnMinutes)
	}
	if d.daily > 0 && d.shape != "phased" && len(d.tpm) == 1 && served*d.units()*minutes > d.daily {
		t.Errorf("%g a minute was promised, of %.0f units each for %.0f minutes, on a daily quota of %.0f", rate, d.units(), minutes, d.daily)
	}
}
