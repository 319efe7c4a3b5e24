package calllog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/files/calllog"
)

// read describes each record of a constructed file, or gives the error.
func read(file, cached string, describe func(*calllog.Reader) (any, error)) string {
	format := calllog.Format{NeedInput: true, MaxTokens: 1e6, Cached: calllog.Setting{Value: cached, Option: "--cached"}, CacheRead: calllog.Setting{Option: "--reads"}}
	r, err := calllog.NewReader("f", strings.NewReader(file), format)
	if err != nil {
		return err.Error()
	}
	var got []string
	for r.Next() {
		value, err := describe(r)
		if err != nil {
			return err.Error()
		}
		got = append(got, fmt.Sprint(value))
	}
	if r.Err() != nil {
		return r.Err().Error()
	}
	return strings.Join(got, " ")
}

func TestCachedTokensAreCountedOnce(t *testing.T) {
	const (
		gateway = "prompt_tokens,completion_tokens,cache_read_input_tokens,cache_creation_input_tokens,total_tokens\n"
		unclear = `set --cached to "inside" or "beside"`
	)
	for name, c := range map[string]struct{ file, cached, want string }{
		"inside, by the total":          {file: gateway + "900,10,600,200,910\n", want: "{100 10 600 200}"},
		"beside, by the total":          {file: gateway + "900,10,600,200,1710\n", want: "{900 10 600 200}"},
		"reasoning apart, by size":      {file: "input,output,reasoning_tokens\n9,10,40\n9,10,5\n", want: "{9 50 0 0} {9 15 0 0}"},
		"reasoning apart, by the total": {file: "input,output,reasoning_tokens,total_tokens\n9,100,40,149\n", want: "{9 140 0 0}"},
		"reasoning inside":              {file: "input,output,reasoning_tokens,total_tokens\n9,100,40,109\n", want: "{9 100 0 0}"},
		"beside, by size":               {file: gateway + "100,10,600,0,\n900,10,600,0,\n", want: "{100 10 600 0} {900 10 600 0}"},
		"only reads inside":             {file: gateway + "700,10,600,0,710\n100,10,0,600,110\n", want: "{100 10 600 0} {100 10 0 600}"},
		"nothing shows it":              {file: gateway + "900,10,0,0,\n900,10,600,0,\n", want: "f:3: the file does not show"},
		"a total that fits no way":      {file: gateway + "900,10,600,0,950\n", want: unclear},
		"rows that disagree":            {file: gateway + "900,10,600,0,910\n100,10,600,0,110\n", want: unclear},
		"told inside":                   {file: gateway + "900,10,600,0,\n", cached: "inside", want: "{300 10 600 0}"},
		"told beside":                   {file: gateway + "900,10,600,0,910\n", cached: "beside", want: "{900 10 600 0}"},
		"told the impossible":           {file: gateway + "100,10,600,0,\n", cached: "inside", want: "is fewer than the row's cached tokens"},
		"told nonsense":                 {file: gateway, cached: "yes", want: `--cached is "yes"`},
		"OpenAI":                        {file: `{"usage":{"prompt_tokens":900,"completion_tokens":10,"prompt_tokens_details":{"cached_tokens":600}}}`, want: "{300 10 600 0}"},
		"Anthropic":                     {file: `{"usage":{"input_tokens":900,"output_tokens":10,"cache_read_input_tokens":600}}`, want: "{900 10 600 0}"},
		"Anthropic, summed":             {file: `{"usage":{"input_tokens":900,"output_tokens":10,"cache_read_input_tokens":600,"total_tokens":910}}`, want: unclear},
		"Converse": {
			file: `{"usage":{"inputTokens":900,"outputTokens":10,"cacheReadInputTokens":600,"cacheReadInputTokenCount":600,"totalTokens":1510}}`,
			want: "{900 10 600 0}",
		},
		"a spend log": {
			file: `{"prompt_tokens":900,"completion_tokens":10,"total_tokens":910,"metadata":{"usage_object":{"prompt_tokens":900,"cache_read_input_tokens":600}}}`,
			want: "{300 10 600 0}",
		},
		"Langfuse": {
			file: `{"input":"a","output":"b","promptTokens":900,"completionTokens":10,"totalTokens":910,"usageDetails":{"input":300,"input_cached_tokens":600}}`,
			want: "{300 10 600 0}",
		},
		"OpenTelemetry": {
			file: `{"attributes":{"gen_ai.usage.input_tokens":900,"gen_ai.usage.output_tokens":10,"gen_ai.usage.cache_read.input_tokens":600}}`,
			want: unclear,
		},
		"two columns that differ": {file: "input,output,cache_read,cached_tokens\n900,10,600,500\n", want: "could hold the cache reads: set --reads"},
	} {
		got := read(c.file, c.cached, func(r *calllog.Reader) (any, error) { return r.Usage() })
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestMarksOfFailure(t *testing.T) {
	for want, marks := range map[string][]string{
		"true": {
			`"status":"failure"`, `"status":429`, `"status_code":0`, `"status":{"code":2}`, `"status":{"status_code":"ERROR"}`, `"level":"ERROR"`,
			`"error":{"message":"busy"}`, `"errorCode":"ThrottlingException"`, `"error":true`, `"success":false`, `"status_code":200,"status":"failed"`,
			`"error_code":0,"error":"busy"`, `"attributes":{"error.type":"timeout"}`,
		},
		"false": {
			`"status":"Success"`, `"status":{"code":1}`, `"status":{"code":"STATUS_CODE_UNSET"}`, `"level":"WARNING"`, `"error":null`,
			`"error_code":-100`, `"success":true`, `"status_code":200,"status":"end_turn"`,
		},
	} {
		for _, mark := range marks {
			got := read(`{"input":0,"output":9,`+mark+"}", "", func(r *calllog.Reader) (any, error) { return r.Unanswered(), nil })
			if got != want {
				t.Errorf("%s: got %s, want %s", mark, got, want)
			}
		}
	}
}

func TestModels(t *testing.T) {
	const nova = "us.amazon.nova-pro-v1:0"
	for fields, want := range map[string]string{
		`"model":"bedrock/converse/` + nova + `","model_id":"9f8e7d"`:             nova,
		`"model":"chat","modelId":"` + nova + `"`:                                 nova,
		`"modelId":"arn:aws:bedrock:r:1:inference-profile/` + nova + `"`:          nova,
		`"model":"bedrock/arn:aws:bedrock:r:1:application-inference-profile/abc"`: "abc",
		`"attributes":{"gen_ai.request.model":"` + nova + `"}`:                    nova,
		`"model":"azure/GPT-4.1"`:                                                 "azure/gpt-4.1",
		`"model":"","model_id":"a"`:                                               "a",
	} {
		got := read(`{"input":9,"output":1,`+fields+"}", "", func(r *calllog.Reader) (any, error) { return r.Model(), nil })
		if got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

func TestOneRowWithNoModelLeavesTheOthersTheirs(t *testing.T) {
	const rows = "model,model_id,input,output\n,9f3a,1,1\na.model,9f3a,1,1\n"
	r, err := calllog.NewReader("calls.csv", strings.NewReader(rows), calllog.Format{})
	if err != nil {
		t.Fatal(err)
	}
	var last string
	for r.Next() {
		last = r.Model()
	}
	if last != "a.model" {
		t.Errorf("got %q", last)
	}
}
