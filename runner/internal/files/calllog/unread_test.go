package calllog_test

import (
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/files/calllog"
)

func TestNoTokensAreDropped(t *testing.T) {
	const (
		header = "input_tokens,output_tokens,"
		stream = `{"input":{"inputTokenCount":20},"output":{"outputTokenCount":5,"outputBodyJson":[`
		cached = "{20 5 0 800}"
		plain  = "{20 5 0 0}"
		unread = "may count cached tokens"
	)
	for _, c := range [][2]string{
		{header + "total_tokens\n20,5,825\n", "is more than the 25 tokens"},
		{header + "total_tokens\n20,5,27\n", plain},
		{header + "prompt_cache_write_tokens\n20,5,800\n", cached},
		{header + "Cache writes\n20,5,0\n20,5,800\n", `f:3: column "Cache writes" ` + unread},
		{header + "cached\n20,5,800\n", unread},
		{header + "cache_hit,cache_key,cache_write_cost\n20,5,1,77,12\n", plain},
		{`{"input":20,"output":5}{"input":20,"output":5,"cacheFill":800}`, unread},
		{header + "usageDetails\n" + `20,5,"{""input"":20,""input_cache_creation"":800}"`, cached},
		{header + "usage\n20,5,{'cache_write_tokens': 800}", unread},
		{`{"input":20,"output":5,"usage":"{\"cache_write\":800}"}`, cached},
		{stream + `{"message":{"usage":{"output_tokens":1,"cache_creation_input_tokens":800,"cache_creation":{"ephemeral_5m_input_tokens":300}}}}]}}`, cached},
		{stream + `{},{"metadata":{"usage":{"cacheWriteInputTokens":800}}}]}}`, cached},
		{`{"usage":{"input":20,"output":5},"usageDetails":{"input":20,"output":5}}`, plain},
		{"llm.token_count.prompt,llm.token_count.completion\n20,5\n", plain},
		{header + "prompt_tokens\n20,5,20\n", plain},
		{header + "prompt_tokens\n20,5,21\n", "could hold the input tokens"},
	} {
		got := read(c[0], "", func(r *calllog.Reader) (any, error) { return r.Usage() })
		if !strings.Contains(got, c[1]) {
			t.Errorf("%s: got %s, want %s", c[0], got, c[1])
		}
	}
}

func TestNoneSettlesUnreadTokens(t *testing.T) {
	none := calllog.Setting{Value: "none"}
	file := strings.NewReader("input,output,Cache writes,total_tokens\n20,5,800,825\n")
	r, err := calllog.NewReader("f", file, calllog.Format{NeedInput: true, MaxTokens: 1e6, CacheRead: none, CacheWrite: none})
	if err != nil || !r.Next() {
		t.Fatal("no record", err)
	}
	got, err := r.Usage()
	if err != nil || got != (calllog.Usage{Input: 20, Output: 5}) {
		t.Error(got, err)
	}
}
