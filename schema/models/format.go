package models

import (
	"slices"
	"strings"
)

// Format is the form of a model's bodies under InvokeModel.
type Format string

// The formats that are modelled.
const (
	Anthropic        Format = "Anthropic Messages"
	Nova             Format = "Nova"
	Llama            Format = "Llama"
	OpenAI           Format = "OpenAI chat"
	TitanEmbeddings  Format = "Titan embeddings"
	CohereEmbeddings Format = "Cohere embeddings"
)

var formats = []struct {
	format Format
	// makers has a part of the ID of each model that takes it, and sign a field that only its requests have.
	makers []string
	sign   string
}{
	{Anthropic, []string{"anthropic.", "claude-"}, "anthropic_version"},
	{TitanEmbeddings, []string{"amazon.titan-embed-text"}, "inputText"},
	{CohereEmbeddings, []string{"cohere.embed"}, "input_type"},
	{"", []string{"-embed", "amazon.titan"}, ""},
	{Nova, []string{"amazon.nova"}, "schemaVersion"},
	{Llama, []string{"meta.llama"}, "max_gen_len"},
	{OpenAI, []string{"openai.", "ai21.jamba"}, "max_completion_tokens"},
}

// FormatOf goes by a model's IDs. Only where an ARN hides the model does it go by the fields that
// a request has, and has may be nil. It is empty for a format that is not modelled.
func FormatOf(ids string, has func(field string) bool) Format {
	isMaker := func(maker string) bool { return strings.Contains(ids, maker) }
	for _, f := range formats {
		if slices.ContainsFunc(f.makers, isMaker) {
			return f.format
		}
	}
	if has == nil || !strings.Contains(ids, "arn:") {
		return ""
	}
	for _, f := range formats {
		if f.sign != "" && has(f.sign) {
			return f.format
		}
	}
	return ""
}

// Embeds reports whether replies are vectors, and not text.
func (f Format) Embeds() bool { return f == TitanEmbeddings || f == CohereEmbeddings }
