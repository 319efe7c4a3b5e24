package awsdata_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/awsdata"
)

// model is base, perOutputToken and perInputToken in seconds, and spread.
type model [4]float64

func (m model) draw(n int) *awsdata.Samples {
	random, s := rand.New(rand.NewPCG(1, 2)), &awsdata.Samples{}
	for range n {
		input, output := 100+random.Int32N(20000), 1+random.Int32N(1000)
		seconds := (m[0] + m[1]*float64(output) + m[2]*float64(input)) * math.Exp(m[3]*random.NormFloat64())
		s.Kept = append(s.Kept, awsdata.Sample{Latency: time.Duration(seconds * 1e9), Input: input, Output: output})
	}
	return s
}

func TestFitRecoversTheModel(t *testing.T) {
	for _, want := range []model{{0.8, 0.02, 0, 0}, {0.8, 0.02, 0, 0.3}, {0.5, 0.01, 0.0001, 0.2}, {2, 0.005, 0, 1}, {0, 0.02, 0, 0.1}} {
		fit, err := awsdata.FitLatency(want.draw(8000), 1000)
		must(t, err)
		l := fit.Latency
		got := model{l.Base.Seconds(), l.PerOutputToken.Seconds(), l.PerInputToken.Seconds(), l.Spread}
		for i, slack := range (model{0.005, 0.00005, 0, 0}) {
			if math.Abs(got[i]-want[i]) > slack+0.1*want[i] {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	}
}

func TestAFitThatMeansNothingIsRefused(t *testing.T) {
	for m, want := range map[model]string{
		{3, 0, 0, 0}: "do not grow with output", {3, 0, 0, 0.5}: "do not grow with output", {1, 0, 0.0001, 0.1}: "do not grow with output",
		{0.8, 0.02, 0, 2}: "fit no latency model",
	} {
		_, err := awsdata.FitLatency(m.draw(200), 1000)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %s", m, err, want)
		}
	}
}

func TestOneBlankInputKeepsTheInputTerm(t *testing.T) {
	s := model{0.5, 0.01, 0.0001, 0}.draw(50)
	s.Kept[7].Input = -1
	fit, err := awsdata.FitLatency(s, 0)
	must(t, err)
	if fit.Latency.PerInputToken.Duration != 100*time.Microsecond || fit.LeftOut["no input tokens"] != 1 {
		t.Error(fit.Report())
	}
}

func TestFitSaysWhereItFallsShort(t *testing.T) {
	s := model{1, 0, 0, 0.05}.draw(400)
	for i := range s.Kept {
		if s.Kept[i].Output = 100; i%40 == 0 {
			s.Kept[i].Latency *= 10
		}
	}
	fit, err := awsdata.FitLatency(s, 1000)
	must(t, err)
	for _, want := range []string{"what an output token costs", "extrapolated", "slowest replies are slower", "covers 100 output tokens"} {
		if !strings.Contains(fit.Report(), want) {
			t.Errorf("no %q in:\n%s", want, fit.Report())
		}
	}
	if _, err := awsdata.FitLatency(model{1}.draw(4), 0); err == nil {
		t.Error("four samples were fitted")
	}
}

func TestReadingSamples(t *testing.T) {
	const one = "[{1.5s -1 20}] map[]"
	for text, want := range map[string]string{
		"latency_ms,output_tokens\n1500,20\n":                                                      one,
		"Timings\r\nLatency (s);Output Tokens\r\n1,5;20\r\n":                                       one,
		"latency,output\n1.5s,20\n":                                                                one,
		`{"metrics":{"latencyMs":1500},"usage":{"outputTokens":20}}`:                               one,
		"latency_ms,output_tokens,input_tokens,cache_write_tokens\n1500,20,3,4\n":                  "[{1.5s 7 20}]",
		"latency_ms,output_tokens,error_code\n1500,20,-100\n9,0,ThrottlingException\n,20,\n":       "[{1.5s -1 20}] map[an error:1 no latency:1]",
		"latency_ms,output_tokens,model\n1500,20,global." + sonnet + "\n9,9,amazon.nova-pro-v1":    "[{1.5s -1 20}] map[another model:1]",
		"latency_ms,output_tokens,model\n9,9,other\n":                                              `--model picks one of "other" (1)`,
		"latency_ms,output_tokens,model_name\n9,9,other\n":                                         `--model picks one of "other" (1)`,
		"latency,output_tokens\n1500,20\n":                                                         `f:2: "1500" in column "latency" has no unit`,
		"latency_ms,output_tokens\n0.5,20\n":                                                       "f:2: \"0.5\" in column \"latency_ms\" is not from 1 ms",
		"latency_ms,output_tokens\n1,1\n2,2\n3,3\n4,4\n10,10\n":                                    "f:6: this row is the total",
		"latency_ms,output_tokens\n1500,\n":                                                        `f:2: column "output_tokens" has no value`,
		"latency_ms,latency_s,output_tokens\n1,1,1\n":                                              "could hold the latency",
		`{"prompt":"CANARY","outputTokens":1}`:                                                     "found no column for the latency",
		"latency_ms,output_tokens,cache_hit\n1500,20,False\n2,20,True\n":                           "[{1.5s -1 20}] map[a cache hit:1]",
		"latency_ms,output_tokens,model\n1500,20,bedrock/us." + sonnet + "\n1600,0,\n1600,,\n":     "[{1.5s -1 20}] map[no output tokens:2]",
		"latency_ms,output_tokens,prompt_tokens,total_tokens,cached_tokens\n1500,20,100,120,70\n":  "[{1.5s 30 20}]",
		"latency_ms,output_tokens,prompt_tokens,cached_tokens\n1500,20,100,70\n":                   "set --cached to",
		`{"output":{"outputTokenCount":20,"outputBodyJson":"{\"metrics\":{\"latencyMs\":1500}}"}}`: one,
		`{"prompt":"CANARY","latencyMs":`:                                                          "f:1: the JSON record is not closed",
	} {
		var s awsdata.Samples
		err := s.Read("f", strings.NewReader(text), awsdata.SampleFormat{Model: "us." + sonnet})
		if got := strings.ReplaceAll(fmt.Sprint(s.Kept, s.LeftOut, err), " 0s}", "}"); !strings.Contains(got, want) || strings.Contains(got, "CANARY") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestRowsThatAreNoSamples(t *testing.T) {
	const reply = `{"model":"m","request_duration_ms":1500,"output_tokens":20}`
	for fields, cause := range map[string]string{
		`"level":"ERROR","statusMessage":"Read timeout"`:          "a timeout",
		`"error_str":"timed out"`:                                 "a timeout",
		`"metadata":{"error_information":{"error_code":"408"}}`:   "a timeout",
		`"response_status":504`:                                   "a timeout",
		`"model":"group","model_group":"group","error":"Timeout"`: "a timeout",
		`"model":"m","gen_ai.operation.name":"invoke_agent"`:      "a span around calls",
		`"model":"m","type":"SPAN"`:                               "a span around calls",
		`"model":"m","cached":true`:                               "a cache hit",
		`"model":""`:                                              "no model",
		`"extra":{"metadata":{"ls_model_name":"other"}}`:          "another model",
	} {
		var s awsdata.Samples
		row := `{"request_duration_ms":900,"output_tokens":9,` + fields + "}"
		must(t, s.Read("f", strings.NewReader(row+reply), awsdata.SampleFormat{Model: "m"}))
		if len(s.Kept) != 1 || s.LeftOut[cause] != 1 {
			t.Errorf("%s: got %v and %v, want %s", fields, s.Kept, s.LeftOut, cause)
		}
	}
}

func TestDroppedTimeoutsAreNoMeasurement(t *testing.T) {
	for rows, want := range map[string]string{
		"60000,,ReadTimeoutError,\n":                        "measured",
		"60000,,,failure\n60000,,,failure\n":                "assumed",
		"60000,,ReadTimeoutError,\n60000,,,504\n":           "assumed",
		strings.Repeat("9,,ThrottlingException,429\n", 100): "measured",
	} {
		var s awsdata.Samples
		must(t, s.Read("f", strings.NewReader("latency_ms,output_tokens,error,status\n"+rows+strings.Repeat("1500,20,,200\n", 100)), awsdata.SampleFormat{}))
		fit, err := awsdata.FitLatency(&s, 0)
		must(t, err)
		if fit.Latency.Source != want || strings.Contains(fit.Report(), "cuts off the slow tail") != (want == "assumed") {
			t.Errorf("got %s, want %s:\n%s", fit.Latency.Source, want, fit.Report())
		}
	}
}

func TestAnUnmarkedLongWaitCountsAsATimeout(t *testing.T) {
	for row, want := range map[string]string{"60000,0,m\n": "assumed", "50,0,m\n": "measured", "60000,0,\n": "measured"} {
		var s awsdata.Samples
		must(t, s.Read("f", strings.NewReader("latency_ms,output_tokens,model\n"+row+strings.Repeat("1500,20,m\n", 10)), awsdata.SampleFormat{}))
		fit, err := awsdata.FitLatency(&s, 0)
		must(t, err)
		if fit.Latency.Source != want || fit.Samples != 10 {
			t.Errorf("%q: want %s, got:\n%s", row, want, fit.Report())
		}
	}
}

func BenchmarkFit(b *testing.B) {
	for _, n := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				_, err := awsdata.FitLatency(model{0.5, 0.01, 0.0001, 0.4}.draw(n), 0)
				must(b, err)
			}
		})
	}
}

func TestFirstTokensGiveTheBase(t *testing.T) {
	// The whole replies alone would put the base at 2 s, since each ends with a slow check.
	rows := func(header string, first func(output int) int) string {
		text := "latency_s,output_tokens," + header + "\n"
		for output := 100; output < 1000; output += 20 {
			text += fmt.Sprintf("%g,%d,%d\n", 2+float64(output)/50, output, first(output))
		}
		return text
	}
	steady := func(int) int { return 400 }
	for _, c := range []struct{ text, column, want string }{
		{rows("ttft_ms", steady), "", "median = 400ms + "},
		{rows("Time to first token (ms)", steady), "", "first token, from 45 replies: median 0.40 s, fitted 0.40 s"},
		{rows("began_ms", steady), "began_ms", "median = 400ms + "},
		{rows("ttft_ms", steady), "none", "median = 2s + 20ms"},
		{rows("ttft_ms", func(int) int { return 0 }), "", "median = 2s + 20ms"},
		{rows("ttft", steady), "", `f:2: "400" in column "ttft" is longer than the whole reply`},
		{rows("ttft_ms", func(output int) int { return 1990 + 20*output }), "", "nearly as late as whole replies"},
	} {
		var s awsdata.Samples
		got := fmt.Sprint(s.Read("f", strings.NewReader(c.text), awsdata.SampleFormat{FirstTokenColumn: c.column}))
		if fit, err := awsdata.FitLatency(&s, 0); err == nil {
			got = fit.Report()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%.50q: got %s, want %s", c.text, got, c.want)
		}
	}
}
