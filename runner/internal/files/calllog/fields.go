package calllog

import (
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

// Indexes of the fields, for [tabular.Reader]'s methods.
const (
	Input = iota
	Output
	cacheRead
	cacheWrite
	total
	reasoning
	modelName
	modelID
	// From errorCode to success are the marks of failure.
	errorCode
	errorText
	statusCode
	status
	level
	success
	errorClass
	statusText
	cacheHit
	cachedFlag
	modelGroup
	operation
	spanType
	// Own is the first of the caller's fields.
	Own
)

// Paths to token counts. A record may repeat its counts further in, with the reply that it logs.
const (
	outerPaths = "usage. input. output."
	innerPaths = `body.usage. response.usage. output.outputBodyJson.usage. metadata.usage_object. usage_metadata. usage_details.
		gen_ai.usage. attributes.gen_ai.usage.`
	// chunkPaths serve cache counts alone, since a stream's other counts grow from chunk to chunk.
	chunkPaths = `output.outputBodyJson.message.usage. output.outputBodyJson.metadata.usage.
		output.outputBodyJson.amazon-bedrock-invocationMetrics.`
	phoenixPaths  = "llm.token_count. attributes.llm.token_count."
	langfusePaths = "usage. usage_details."
)

const (
	inputNames = "input_tokens input_token_count input_length prompt_tokens context_tokens request_tokens " +
		"num_prefill_tokens tokens_in number_input_tokens"
	outputNames = "output_tokens output_token_count output_length completion_tokens generated_tokens " +
		"response_tokens num_decode_tokens tokens_out number_output_tokens"
	// These leave out a count among the output's details, which is always a part of it.
	reasoningNames = "reasoning_tokens thinking_tokens output_reasoning output_reasoning_tokens"
	readNames      = `cache_read cache_read_tokens cache_read_input_tokens cache_read_input_token_count cached_tokens cached_input_tokens
		input_cached_tokens input_cache_read prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens input_token_details.cache_read
		prompt_cache_read_tokens`
	writeNames = `cache_write cache_write_tokens cache_write_input_tokens cache_write_input_token_count cache_creation_tokens
		cache_creation_input_tokens input_cache_creation prompt_tokens_details.cache_write_tokens
		prompt_tokens_details.cache_creation_tokens input_token_details.cache_creation prompt_cache_write_tokens`
)

func (f Format) fields() []tabular.Field {
	input := counted("the input tokens", f.Input, inputNames, "input_tokens prompt_tokens", tabular.Agree,
		under(langfusePaths, "input"), under(phoenixPaths, "prompt"))
	if f.NeedInput {
		input.Required = true
		input.Fallbacks = []string{"input"}
	}
	output := counted("the output tokens", f.Output, outputNames, "output_tokens completion_tokens", tabular.Agree,
		under(langfusePaths, "output"), under(phoenixPaths, "completion"))
	output.Required = true
	output.Fallbacks = []string{"output"}
	reads := counted("the cache reads", f.CacheRead, readNames, readNames, tabular.Agree, under(chunkPaths, readNames),
		under(phoenixPaths, "prompt_details.cache_read"))
	writes := counted("the cache writes", f.CacheWrite, writeNames, writeNames, tabular.Agree,
		under(chunkPaths, writeNames), under(phoenixPaths, "prompt_details.cache_write"))
	return []tabular.Field{
		Input:      input,
		Output:     output,
		cacheRead:  unlessNone(reads),
		cacheWrite: unlessNone(writes),
		total: counted("the total", Setting{}, "total_tokens total_token_count", "total_tokens total",
			tabular.First, under(langfusePaths, "total"), under(phoenixPaths, "total")),
		reasoning: counted("the reasoning tokens", Setting{}, reasoningNames, reasoningNames, tabular.First),
		modelName: unlessNone(tabular.Field{
			What: "the model", Option: f.Model.Option, Column: f.Model.Value, Ties: tabular.First,
			Names: []string{"model"},
			Inner: paths("attributes.", "model_name provided_model_name gen_ai.request.model llm.model_name"),
			Fallbacks: slices.Concat(paths("attributes.", "gen_ai.response.model response.model"),
				paths("metadata. extra.metadata.", "ls_model_name")),
		}),
		modelID:   first("model_id"),
		errorCode: first("error_code error_information.error_code metadata.error_information.error_code"),
		errorText: first("error error_type error_name error_message error_str exception exception_type " +
			"exception_message attributes.error.type"),
		statusCode: first("status_code status.status_code http_status http_status_code " +
			"http.response.status_code response_status"),
		status:     first("status"),
		level:      first("level"),
		success:    first("success"),
		cacheHit:   first("cache_hit"),
		errorClass: first("error_class error_information.error_class metadata.error_information.error_class"),
		statusText: first("status_message status.description"),
		cachedFlag: first("cached"),
		modelGroup: first("model_group"),
		operation: first("gen_ai.operation.name attributes.gen_ai.operation.name openinference.span.kind " +
			"attributes.openinference.span.kind run_type"),
		spanType: first("type span_kind"),
	}
}

func unlessNone(f tabular.Field) tabular.Field {
	if f.Column == none {
		return tabular.Field{What: f.What, Option: f.Option}
	}
	return f
}

func counted(what string, column Setting, names, inner string, ties tabular.Ties, more ...[]string) tabular.Field {
	return tabular.Field{
		What: what, Option: column.Option, Column: column.Value, Ties: ties,
		Names: paths(outerPaths, names), Inner: append(under(innerPaths, inner), slices.Concat(more...)...),
	}
}

func first(names string) tabular.Field {
	return tabular.Field{Names: strings.Fields(names), Ties: tabular.First}
}

// paths gives each name alone, and under each prefix.
func paths(prefixes, names string) []string {
	return slices.Concat(strings.Fields(names), under(prefixes, names))
}

func under(prefixes, names string) (all []string) {
	for prefix := range strings.FieldsSeq(prefixes) {
		for name := range strings.FieldsSeq(names) {
			all = append(all, prefix+name)
		}
	}
	return all
}
