package workload_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/schema"
)

func TestMemoryBoundsTasksAtOnce(t *testing.T) {
	dir := t.TempDir()
	for name, rows := range map[string]string{
		"two.csv":     "0,1,1\n1,1,1\n",
		"instant.csv": "0,1,1\n0,1,1\n",
		"late.csv":    "0,1,1\n" + strings.Repeat("3600,1,1\n", 110_000),
		"large.csv":   strings.Repeat("0,1000000,1\n", 1000) + strings.Repeat("3600,1,1\n", 10_000),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("time_s,input_tokens,output_tokens\n"+rows), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	base, err := schema.Parse(filepath.Join(dir, "c.cue"), []byte(`charter: {
		task: deadline: "20s"
		route: {region: "us-east-1", model: "m", maxTokens: 1000, burndown: 5}
		workload: mix: [{name: "a", input: 3000, output: 400}]}`))
	if err != nil {
		t.Fatal(err)
	}
	const (
		flying  = "tasks in flight"
		kept    = "within one deadline and linger"
		prompts = "tokens of prompts"
		offline = "task.offline.deadline=24h workload.mix.0.class=offline workload.duration=24h "
	)
	bursts := func(gap string) string {
		return `workload.phases=[{name:"a",duration:"` + gap + `",burst:60000},{name:"b",duration:"1m",burst:60000}]`
	}
	for _, c := range []struct {
		set    string
		padded bool
		want   string
	}{
		{`workload.phases=[{name:"a",duration:"1m",burst:50000}]`, true, ""},
		{`workload.phases=[{name:"a",duration:"1m",burst:100000}]`, false, ""},
		{`workload.phases=[{name:"a",duration:"1m",burst:100001}]`, false, flying},
		{`workload.phases=[{name:"a",duration:"1m",burst:5000}] workload.mix.0.input=200000`, false, ""},
		{`workload.phases=[{name:"a",duration:"1m",burst:5000}] workload.mix.0.input=200000`, true, prompts},
		{bursts("1s"), false, flying},
		{bursts("1m"), false, ""},
		{"workload.rate=300000", false, ""},
		{"workload.rate=300000 service.latency.base=15s", false, flying},
		{`workload.rate=300000 workload.phases=[{name:"a",duration:"1m",slowdown:15}]`, false, flying},
		{offline + "workload.rate=500", false, ""},
		{offline + "workload.rate=5000", false, kept},
		{offline + "workload.rate=500 allocation={concurrency:10,queue:1000000}", false, ""},
		{offline + "workload.rate=500 allocation={concurrency:1,queue:1000000}", false, flying},
		{offline + "workload.rate=500 allocation={concurrency:1,queue:1000}", false, ""},
		{`workload.trace={file:"two.csv",repeat:1500000}`, false, ""},
		{`workload.trace={file:"two.csv",repeat:1500000,scale:1000000}`, false, flying},
		{`workload.trace={file:"two.csv",repeat:40000,scale:1000000}`, false, ""},
		{`workload.trace={file:"instant.csv",repeat:60000}`, false, flying},
		{`workload.trace={file:"late.csv"}`, false, flying},
		{`workload.trace={file:"late.csv",cut:true} workload.duration=1m`, false, ""},
		{`workload.trace={file:"large.csv"}`, true, prompts},
	} {
		charter, err := base.Set(strings.Fields(c.set)...)
		if err != nil {
			t.Fatal(err)
		}
		rows, err := workload.ReadTrace(charter)
		if err != nil {
			t.Fatal(err)
		}
		_, err = workload.Fit(charter, rows, c.padded)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.set, err, c.want)
		}
	}
}

func TestLargeRunsTakeTurns(t *testing.T) {
	for flying, want := range map[float64]int{60_000: 1, 30_000: 3} {
		if got := (workload.Crowd{Flying: flying}).SideBySide(); got != want {
			t.Errorf("%g in flight: got %d runs at once, want %d", flying, got, want)
		}
	}
}
