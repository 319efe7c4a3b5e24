package trace

import (
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/table"
)

// option starts the name of every option in a message.
const option = "workload.trace."

// Indexes into fields.
const (
	timeField = iota
	inputField
	outputField
	cacheReadField
	cacheWriteField
	nameField
	modelField
	errorField
	// Invocation logs do not always lift the cache counts out of the reply.
	replyCacheReadField
	replyCacheWriteField
)

func fields(c Columns) []table.Field {
	times := strings.Fields("timestamp time ts datetime arrival arrival_time arrived_at start_time started_at created_at")
	vagueTimes := strings.Fields("date created start offset t")
	reads := "cache_read cache_read_tokens cache_read_input_tokens cache_read_input_token_count"
	writes := `cache_write cache_write_tokens cache_write_input_tokens cache_write_input_token_count
		cache_creation_tokens cache_creation_input_tokens`
	inReply := []string{"output.outputBodyJson.usage."}
	return []table.Field{
		timeField: {
			What: "the arrival time", Option: option + "columns.time", Column: c.Time, Required: true,
			Names: withUnits(times), Fallbacks: withUnits(vagueTimes),
		},
		inputField: {
			What: "the input tokens", Option: option + "columns.input", Column: c.Input, Required: true,
			Names: nested("input.", `input_tokens input_token_count input_length prompt_tokens context_tokens
				request_tokens num_prefill_tokens tokens_in`),
			Fallbacks: []string{"input"},
		},
		outputField: {
			What: "the output tokens", Option: option + "columns.output", Column: c.Output, Required: true,
			Names: nested("output.", `output_tokens output_token_count output_length completion_tokens generated_tokens
				response_tokens num_decode_tokens tokens_out`),
			Fallbacks: []string{"output"},
		},
		cacheReadField: {
			What: "the cache reads", Option: option + "columns.cacheRead", Column: c.CacheRead,
			Names: nested("input.", reads),
		},
		cacheWriteField: {
			What: "the cache writes", Option: option + "columns.cacheWrite", Column: c.CacheWrite,
			Names: nested("input.", writes),
		},
		nameField:            {What: "the slice", Option: option + "columns.name", Column: c.Name, Names: []string{"slice"}},
		modelField:           {What: "the model", Names: []string{"modelId"}, Fallbacks: []string{"model"}},
		errorField:           {What: "the error", Names: []string{"errorCode"}},
		replyCacheReadField:  {What: "the cache reads", Option: option + "columns.cacheRead", Names: joined(inReply, []string{"cache_read_input_tokens"})},
		replyCacheWriteField: {What: "the cache writes", Option: option + "columns.cacheWrite", Names: joined(inReply, []string{"cache_write_input_tokens", "cache_creation_input_tokens"})},
	}
}

// nested adds to each name its paths in a usage object and in an invocation log.
func nested(logPath, names string) []string {
	return joined([]string{"", "usage.", logPath}, strings.Fields(names))
}

func withUnits(names []string) []string {
	suffixes := []string{""}
	for suffix := range unitSuffixes {
		suffixes = append(suffixes, suffix)
	}
	return joined(names, suffixes)
}

func joined(starts, ends []string) []string {
	all := make([]string, 0, len(starts)*len(ends))
	for _, start := range starts {
		for _, end := range ends {
			all = append(all, start+end)
		}
	}
	return all
}

func hasColumns(r *table.Reader, folded ...string) bool {
	for _, want := range folded {
		if !slices.ContainsFunc(r.Names(), func(name string) bool { return table.Fold(name) == want }) {
			return false
		}
	}
	return true
}
