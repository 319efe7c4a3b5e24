package capacity_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/cutoff/cutoff/runner/internal/capacity"
)

const (
	totals = "--input-tpm 600000 --output-tpm 150000 --unit-input-tpm 300000 --unit-output-tpm 60000 "
	prices = "--input-price 3 --output-price 15 --unit-price 20 "
	tasks  = "--rate 100 --input-tokens 2000 --output-tokens 400 --max-tokens 1000 --unit-input-tpm 300000 --unit-output-tpm 60000 "
	full   = tasks + prices + `--cache-read-tokens 3000 --cache-write-tokens 500 --cache-read-price 0.3 --cache-write-price 3.75
		--attempts 1.3 --unknown-usage 0.1 --accepted 80% --burndown 5 --headroom 20% --concurrency 20 --latency 6s
		--commitment-months 6 --fixed-cost logging=200 --fixed-cost search=800 --pattern 8-20=50% `
)

// parse takes _ for a space within an argument.
func parse(args string) (capacity.Input, error) {
	var in capacity.Input
	flags := pflag.NewFlagSet("capacity", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	in.Flags(flags)
	words := strings.Fields(args)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], "_", " ")
	}
	err := flags.Parse(words)
	return in, err
}

func plan(t *testing.T, args string) capacity.Result {
	t.Helper()
	in, err := parse(args)
	if err != nil {
		t.Fatal(err)
	}
	r, err := capacity.Plan(in)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// figures maps paths in the JSON to values; a pair is a range.
type figures map[string]any

type pair = [2]any

func wantFigures(t *testing.T, r capacity.Result, want figures) {
	t.Helper()
	data, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	for path, value := range want {
		if p, ok := value.(pair); ok {
			wantFigures(t, r, figures{path + ".low": p[0], path + ".high": p[1]})
			continue
		}
		var got any
		if err := json.Unmarshal(data, &got); err != nil {
			t.Fatal(err)
		}
		for key := range strings.SplitSeq(path, ".") {
			object, _ := got.(map[string]any)
			got = object[key]
		}
		if n, ok := value.(int); ok {
			value = float64(n)
		}
		g, gotNumber := got.(float64)
		if w, ok := value.(float64); ok && gotNumber && math.Abs(g-w) <= 1e-9*w {
			continue
		}
		if fmt.Sprint(got) != fmt.Sprint(value) {
			t.Errorf("%s: got %v, want %v", path, got, value)
		}
	}
}

func TestFigures(t *testing.T) {
	const unknown = "UNKNOWN"
	for name, c := range map[string]struct {
		args string
		want figures
	}{
		"both limits":        {totals, figures{"units": 3, "boundBy": "output", "input.units": 2, "output.exactUnits": 2.5, "headroom": 0}},
		"headroom just fits": {totals + "--headroom 20%", figures{"units": 3, "input.units": 3, "boundBy": "output"}},
		"headroom":           {totals + "--headroom 0.21", figures{"units": 4}},
		"no rounding error":  {"--input-tpm 100000 --output-tpm 100 --unit-input-tpm 110000 --unit-output-tpm 110 --headroom 10%", figures{"units": 1, "boundBy": "both"}},
		"one token over":     {totals + "--input-tpm 900001", figures{"units": 4, "boundBy": "input"}},
		"one limit missing":  {"--input-tpm 6 --output-tpm 1 --unit-input-tpm 3", figures{"units": unknown, "boundBy": unknown, "input.units": 2}},
		"pipeline alone":     {"--concurrency 30 --latency 4s", figures{"pipelineEstimate.rpm": 450, "units": unknown}},
		// A minute at the peak has 100 answered sends, 10 unknown and 20 refused.
		// The pattern is half the peak for half the day, so a month is 10,950 peak minutes.
		// One costs 0.6 + 0.6 + 0.09 + 0.1875 = 1.4775; the unknown sends add up to 0.08775 + 0.15.
		"everything": {full, figures{
			"missing": []string{}, "units": 3, "boundBy": "input", "input.tpm": 110 * 5500 * 1.2, "output.tpm": 60000,
			"pipelineEstimate.rpm": 200, "pipelineEstimate.concurrencyNeeded": 14,
			"quota.peak.rpm": 130, "quota.steady.rpm": 65, "quota.rpm": 156,
			"quota.peak.settledTpm": pair{450000, 525000}, "quota.peak.heldTpm": 385000, "quota.steady.heldTpm": 192500, "quota.tpm": 630000,
			"cost.tasks": 1095000, "cost.acceptedTasks": 876000,
			"cost.onDemand.model":                pair{16178.625, 18781.9875},
			"cost.onDemand.totalPerAcceptedTask": pair{17178.625 / 876000, 19781.9875 / 876000},
			"cost.provisioned.model":             pair{43800, 43800}, "cost.provisioned.modelPerAcceptedTask.low": 0.05,
			"cost.cheaper": "on demand", "cost.idleHours": 365, "cost.idleCost": 21900, "cost.committed": 262800,
			"cost.utilisation.low": 550.0 / 900 / 4, "cost.breakEven.high": 1 / 1.4775,
		}},
		"AWS's burndown example": {
			"--rate 1 --input-tokens 3000 --cache-read-tokens 4000 --cache-write-tokens 1000 --output-tokens 1000 --burndown 5 --max-tokens 32000",
			figures{"quota.peak.heldTpm": 36000, "quota.peak.settledTpm.high": 9000, "quota.tpm": 36000},
		},
		"retries of no stated kind": {tasks + "--attempts 1.5", figures{"quota.peak.outputTpm": pair{40000, 90000}, "units": 2}},
		"retries that are refusals": {tasks + "--attempts 1.5 --unknown-usage 0", figures{"quota.peak.outputTpm": pair{40000, 40000}, "quota.peak.rpm": 150}},
		"billed retries":            {tasks + "--calls 2", figures{"quota.peak.inputTpm.low": 400000, "quota.peak.rpm": 200}},
		"unknown usage needs a ceiling": {
			totals + "--rate 100 --unknown-usage 0.1", figures{"units": unknown, "quota.peak.outputTpm": pair{150000, unknown}, "input.tpm": 660000},
		},
		"steady traffic favours units": {totals + prices + "--pattern flat", figures{
			"cost.onDemand.model.low": 4.05 * 43800, "cost.cheaper": "provisioned", "cost.idleHours": 0,
			"cost.onDemand.total.low": unknown, "cost.onDemand.modelPerAcceptedTask.low": unknown, "cost.committed": unknown,
		}},
		"a nightly job does not": {totals + prices + "--pattern 02:00-02:10", figures{
			"cost.onDemand.model.low": 4.05 * 43800 / 144, "cost.cheaper": "on demand", "cost.idleHours": 730.0 * 23 / 24, "quota.steady.inputTpm.low": 600000,
		}},
		"scheduled units": {totals + prices + "--pattern 0-12 --provisioned-hours 400 --commitment-months 0", figures{
			"cost.provisioned.model.low": 24000, "cost.idleHours": 35, "cost.committed": 0,
		}},
		"unknown usage decides":  {tasks + prices + "--attempts 1.1 --pattern 25%", figures{"cost.onDemand.model": pair{13140, 15439.5}, "cost.provisioned.model.low": 14600, "cost.cheaper": "either"}},
		"a price is never zero":  {tasks + prices + "--pattern flat --cache-read-tokens 10", figures{"cost.onDemand.model.low": unknown, "cost.cheaper": unknown}},
		"nothing accepted":       {full + "--accepted 0", figures{"cost.onDemand.modelPerAcceptedTask.low": unknown}},
		"office hours":           {"--rate 168 --pattern Mon-Fri_9-17,_10%", figures{"cost.tasks": (40 + 12.8) * 43800}},
		"a night that wraps":     {"--rate 168 --pattern sun_22-6", figures{"cost.tasks": 8 * 43800}},
		"days that wrap":         {"--rate 7 --pattern flat,fri-mon=0", figures{"cost.tasks": 3 * 43800}},
		"hourly shares of a day": {"--rate 24 --pattern 1,0.5" + strings.Repeat(",0", 22), figures{"cost.tasks": 1.5 * 43800, "quota.steady.rpm": 18}},
	} {
		t.Run(name, func(t *testing.T) { wantFigures(t, plan(t, c.args), c.want) })
	}
}

func TestText(t *testing.T) {
	for args, lines := range map[string][]string{
		totals: {"3 units, bound by output, with no headroom", "units, exactly 2 2.5", "Cost a month: UNKNOWN set --pattern, --input-price"},
		full: {
			"3 units, bound by input, with 20% headroom On demand is cheaper", "Steady-pipeline estimate",
			"TPM settled, with burndown 225,000 to 262,500 450,000 to 525,000", "model, per accepted task 0.0185 to 0.0214 0.05",
		},
		full + "--accepted 0":           {"No task is accepted"},
		"--rate 5 --input-tokens 1":     {"Units are UNKNOWN: set --unit-input-tpm, --output-tokens, --unit-output-tpm"},
		full + "--unit-price 0.0000001": {"0.00000000025"},
	} {
		var text strings.Builder
		if err := plan(t, args).Write(&text); err != nil {
			t.Fatal(err)
		}
		for _, want := range lines {
			if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
				t.Errorf("got\n%s\nwant %s", text.String(), want)
			}
		}
	}
}

func TestMissingNamesTheFlag(t *testing.T) {
	for _, flag := range strings.Fields(`--rate --input-tokens --output-tokens --max-tokens --unit-input-tpm --unit-output-tpm --input-price
		--output-price --cache-read-price --cache-write-price --unit-price --accepted --burndown --concurrency --latency --commitment-months --pattern`) {
		before, after, _ := strings.Cut(full, flag+" ")
		r := plan(t, before+strings.Join(strings.Fields(after)[1:], " "))
		if got := strings.Join(r.Missing, " "); got != flag {
			t.Errorf("without %s: got missing %s", flag, got)
		}
	}
}

func TestPrefill(t *testing.T) {
	in, err := parse("--rate 50")
	if err != nil {
		t.Fatal(err)
	}
	in.Prefill(capacity.Run{
		Rate: 100, Tasks: 1000, Accepted: 900, Attempts: 1300, Answered: 1100, Unknown: 100,
		Input: 2_200_000, Output: 440_000, CacheWrite: 110_000, MaxTokens: 1000, Burndown: 5,
	})
	r, err := capacity.Plan(in)
	if err != nil {
		t.Fatal(err)
	}
	// At the user's 50 tasks a minute: 55 answered sends and 5 unknown.
	wantFigures(t, r, figures{"quota.peak.rpm": 65, "quota.peak.settledTpm": pair{55 * 4100, 55*4100 + 5*7100}, "quota.peak.heldTpm": 60 * 3100})
}

func TestRefusals(t *testing.T) {
	for args, want := range map[string]string{
		"":                                               "no traffic to plan for",
		"--input-tpm 600,000":                            "no thousands mark",
		"--input-tpm -1":                                 "want 0 or more",
		"--input-tpm NaN":                                "want a number from",
		"--input-tpm 1e300":                              "want a number from",
		"--unit-input-tpm 0":                             "want more than 0",
		"--headroom 20":                                  "such as 20%",
		"--accepted 101%":                                "at most 100%",
		"--commitment-months 1.5":                        "whole number",
		"--fixed-cost logs=$5":                           "plain number",
		totals + "--latency -1s":                         "--latency",
		totals + "--input-tokens 5":                      "set only one",
		tasks + "--attempts 1 --calls 2":                 "--attempts counts every send",
		tasks + "--output-tokens 1001":                   "above --max-tokens",
		tasks + "--pattern 0":                            "no traffic at any time",
		tasks + "--pattern 0,1":                          "found 2 shares",
		tasks + "--pattern 9-5":                          "write 9-17",
		tasks + "--pattern 9-25":                         "from 00:00 to 24:00",
		tasks + "--pattern weekdays":                     "want days from",
		tasks + "--pattern 9am-5pm":                      "want a share such as",
		tasks + "--provisioned-hours 731":                "above the 730 hours",
		full + "--provisioned-hours 400":                 "cannot go with a commitment",
		tasks + "--pattern 0-12 --provisioned-hours 300": "must cover the 365 hours",
	} {
		in, err := parse(args)
		if err == nil {
			_, err = capacity.Plan(in)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
	if _, err := capacity.Plan(capacity.Input{Rate: capacity.Known(math.Inf(1))}); err == nil {
		t.Error("an infinite rate was accepted")
	}
}
