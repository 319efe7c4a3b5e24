package workload_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/schema"
)

const mix = `mix: [{name: "a", input: 1, output: 1}]`

// open has a trace, t.csv, beside the charter.
func open(t *testing.T, fields string) (*workload.Plan, error) {
	t.Helper()
	dir := t.TempDir()
	rows := "at_s,in,out,cached,kind\n4,30,3,0,b\n0,10,1,100,a\n2,20,2,0,a\n"
	if err := os.WriteFile(filepath.Join(dir, "t.csv"), []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := schema.Parse(filepath.Join(dir, "charter.cue"), []byte(`charter: {
		task: {deadline: "15s", allowance: "6s"}
		route: {region: "us-east-1", model: "m", maxTokens: 1000, burndown: 5}
		workload: {`+fields+`}}`))
	if err != nil {
		t.Fatal(err)
	}
	read, err := workload.ReadTrace(c)
	if err != nil {
		return nil, err
	}
	return workload.Fit(c, read, false)
}

func arrivals(t *testing.T, fields string) []workload.Arrival {
	t.Helper()
	plan, err := open(t, fields)
	if err != nil {
		t.Fatal(err)
	}
	all := slices.Collect(plan.Arrivals(1))
	near(t, "the count", float64(len(all)), plan.Tasks, 4*math.Sqrt(plan.Tasks))
	if !slices.IsSortedFunc(all, func(a, b workload.Arrival) int { return int(a.At - b.At) }) || all[len(all)-1].At >= plan.Duration {
		t.Error("the arrivals are out of order, or past the end")
	}
	return all
}

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %g, want %g ± %g", what, got, want, within)
	}
}

func shareOf(all []workload.Arrival, is func(workload.Arrival) bool) float64 {
	return 1 - float64(len(slices.DeleteFunc(slices.Clone(all), is)))/float64(len(all))
}

func TestGapsAreExponential(t *testing.T) {
	var last time.Duration
	near(t, "the share of gaps above their mean", shareOf(arrivals(t, `rate: 600, `+mix), func(a workload.Arrival) bool {
		gap := a.At - last
		last = a.At
		return gap > 100*time.Millisecond
	}), 1/math.E, 0.01)
}

func TestRampsAndBursts(t *testing.T) {
	all := arrivals(t, `phases: [{name: "up", duration: "10m", rampTo: 4000}, {name: "hit", duration: "1s", burst: 7},
		{name: "down", duration: "10m", rate: 4000, rampTo: 0.001}], `+mix)
	near(t, "the share in the first quarter", shareOf(all, func(a workload.Arrival) bool { return a.At < 5*time.Minute }), 0.125, 0.01)
	near(t, "the share in the last", shareOf(all, func(a workload.Arrival) bool { return a.At > 15*time.Minute+time.Second }), 0.125, 0.01)
	burst := slices.DeleteFunc(all, func(a workload.Arrival) bool { return a.Phase != "hit" })
	if len(burst) != 7 || burst[6].At != 10*time.Minute || burst[6].ID != "p2t7" {
		t.Errorf("the burst is %+v", burst)
	}
}

func TestSizesFollowTheirDistributions(t *testing.T) {
	all := arrivals(t, `rate: 600, mix: [{name: "a", input: {kind: "lognormal", median: 1000, p95: 3000, min: 400, max: 5000}, output: {kind: "uniform", min: 1, max: 4}}]`)
	near(t, "above the median", shareOf(all, func(a workload.Arrival) bool { return a.Input > 1000 }), 0.5, 0.01)
	near(t, "above the p95", shareOf(all, func(a workload.Arrival) bool { return a.Input > 3000 }), 0.05, 0.005)
	near(t, "out of bounds", shareOf(all, func(a workload.Arrival) bool { return a.Input < 400 || a.Input > 5000 || a.Output < 1 || a.Output > 4 }), 0, 0)
	near(t, "at the uniform's end", shareOf(all, func(a workload.Arrival) bool { return a.Output == 4 }), 0.25, 0.01)
	all = arrivals(t, `rate: 600, mix: [{name: "a", input: {kind: "empirical", values: [5, 5, 9]}, output: 1}]`)
	near(t, "the last value", shareOf(all, func(a workload.Arrival) bool { return a.Input == 9 }), 1.0/3, 0.01)
}

func TestRateOnlyMovesTheSameTasks(t *testing.T) {
	const sizes = `mix: [{name: "a", input: {kind: "uniform", max: 9999}, output: 1}]`
	fast := arrivals(t, `rate: 2, `+sizes)
	for i, a := range arrivals(t, `rate: 1, `+sizes) {
		if b := fast[i]; a.Input != b.Input || a.ID != b.ID || (a.At-2*b.At).Abs() > time.Microsecond {
			t.Fatalf("%+v became %+v", a, b)
		}
	}
}

const traced = `trace: {file: "t.csv", columns: {time: "at_s", input: "in", output: "out", cacheRead: "cached", name: "kind"}`

func TestTraceIsScaledRepeatedAndCut(t *testing.T) {
	got := arrivals(t, traced+`, scale: 2, repeat: 9, cut: true}, phases: [{name: "x", duration: "2s"}, {name: "y", duration: "2s"}]`)
	want := []workload.Arrival{
		{ID: "p1t1", Slice: "a", Phase: "x", Input: 110, Output: 1},
		{At: time.Second, ID: "p1t2", Slice: "a", Phase: "x", Input: 20, Output: 2},
		{At: 2 * time.Second, ID: "p2t1", Slice: "b", Phase: "y", Input: 30, Output: 3},
		{At: 3 * time.Second, ID: "p2t2", Slice: "a", Phase: "y", Input: 110, Output: 1},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusals(t *testing.T) {
	for fields, want := range map[string]string{
		`rate: 1`: "there is no workload",
		mix:       "workload.rate is not set",
		mix + `, phases: [{name: "a", duration: "1s"}]`:                                                "workload.phases.0 has no tasks",
		mix + `, rate: 10000000`:                                                                       "past the limit of 6 GB",
		mix + `, rate: 100000, duration: "8000h"`:                                                      "past the limit of 1000000000",
		traced + `, scale: 0.000001, repeat: 10000000}`:                                                "100 years",
		traced + `}, phases: [{name: "a", duration: "1s", rate: 1}]`:                                   "the trace has its own arrivals",
		traced + `}, duration: "3s"`:                                                                   "or set workload.trace.cut: true",
		traced + `}, phases: [{name: "a", duration: "1h"}, {name: "b", duration: "1s", outage: true}]`: "workload.phases.1 starts after the trace has ended",
		`trace: file: "t.csv"`:                                                                         "workload.trace.columns",
	} {
		if _, err := open(t, fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}
