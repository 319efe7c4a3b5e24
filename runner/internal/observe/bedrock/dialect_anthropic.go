package bedrock

import (
	"encoding/json"
	"regexp"

	"github.com/valyala/fastjson"
)

var anthropic = dialect{
	toConverse: fromAnthropic, reply: anthropicReply,
	opening: anthropicOpening, piece: anthropicPiece, closing: anthropicClosing,
	settings: []string{
		"anthropic_version", "anthropic_beta", "temperature", "top_p", "top_k", "stop_sequences", "thinking",
		"tool_choice", "output_config", "cache_control", "context_management", "metadata",
	},
}

// anthropicVersion is bedrock-2023-05-31 in AWS's documentation. Anthropic's JavaScript SDK sends a bare date.
var anthropicVersion = regexp.MustCompile(`^(bedrock-)?\d{4}-\d\d-\d\d$`)

func (c *incoming) checkAnthropic(request *fastjson.Value) {
	ceiling := request.GetInt64("max_tokens")
	switch {
	case !anthropicVersion.MatchString(str(request, "anthropic_version")):
		c.refuse(`anthropic_version: Field required, such as "bedrock-2023-05-31"`)
	case ceiling < 1:
		c.refuse("max_tokens: Field required, and at least 1")
	// A beta lets the budget cover several turns.
	case request.GetInt64("thinking", "budget_tokens") >= ceiling && !request.Exists("anthropic_beta"):
		c.refuse("max_tokens must be greater than thinking.budget_tokens.")
	}
}

func fromAnthropic(c *incoming, request *fastjson.Value) object {
	c.checkAnthropic(request)
	var messages []object
	turns := take(request, "messages").GetArray()
	for i, turn := range turns {
		content := contentOf(turn.Get("content"), c.anthropicBlock)
		isLast := i == len(turns)-1
		if isLast && len(content) == 0 && str(turn, "role") == "assistant" {
			break
		}
		if isLast {
			content = append(content, cachePoint(request)...)
		}
		messages = append(messages, object{"role": str(turn, "role"), "content": content})
	}
	var tools []object
	for _, tool := range take(request, "tools").GetArray() {
		tools = append(tools, toolSpec(tool, tool.Get("input_schema")))
		tools = append(tools, cachePoint(tool)...)
	}

	converse := object{
		"system":          contentOf(take(request, "system"), c.anthropicBlock),
		"messages":        messages,
		"inferenceConfig": inferenceConfig(take(request, "max_tokens"), request.Get("temperature"), request.Get("top_p")),
	}
	choice := str(request, "tool_choice", "type")
	converse.offerTools(tools, choice == "any" || choice == "tool")
	converse.demandSchema(request.Get("output_config", "format", "schema"))
	return converse
}

func (c *incoming) anthropicBlock(v *fastjson.Value) []object {
	var block object
	switch kind := str(v, "type"); kind {
	case "text":
		block = object{"text": str(v, "text")}
	case "tool_use":
		block = object{"toolUse": object{"name": str(v, "name"), "input": raw(v.Get("input"))}}
	case "tool_result":
		block = object{"toolResult": object{"content": contentOf(v.Get("content"), c.anthropicBlock)}}
	case "thinking", "redacted_thinking":
		block = object{"reasoningContent": object{"reasoningText": object{"text": str(v, "thinking")}}}
	case "image", "document":
		block = object{kind: object{
			"source":    c.anthropicSource(v.Get("source")),
			"context":   str(v, "context"),
			"citations": raw(v.Get("citations")),
		}}
	case "":
		c.refuse("content.type: Field required")
	default:
		block = object{"other": raw(v)}
	}
	return append([]object{block}, cachePoint(v)...)
}

func (c *incoming) anthropicSource(v *fastjson.Value) object {
	switch str(v, "type") {
	case "text":
		return object{"text": str(v, "data")}
	case "content":
		return object{"content": contentOf(v.Get("content"), c.anthropicBlock)}
	}
	return object{"bytes": str(v, "data")}
}

// cachePoint gives the block that follows a part which is marked for caching.
func cachePoint(v *fastjson.Value) []object {
	if !v.Exists("cache_control", "type") {
		return nil
	}
	return []object{{"cachePoint": object{"ttl": str(v, "cache_control", "ttl")}}}
}

var (
	anthropicStops = map[string]string{"content_filtered": "refusal", "guardrail_intervened": "refusal"}
	// bedrockAffixes are what a Bedrock ID adds to Anthropic's name for a model.
	bedrockAffixes = regexp.MustCompile(`^.*anthropic\.|(-v\d+)?(:\w+)*$`)
)

func anthropicReply(x *exchange) object {
	block := object{"type": "text", "text": x.content.text}
	if x.content.tool != "" {
		block = object{
			"type": "tool_use", "id": x.id("toolu_bdrk_"), "name": x.content.tool,
			"input": json.RawMessage(x.content.text),
		}
	}
	u := x.content.usage
	return object{
		"id": x.id("msg_bdrk_"), "type": "message", "role": "assistant",
		"model":       bedrockAffixes.ReplaceAllString(x.request.Model, ""),
		"content":     []object{block},
		"stop_reason": x.stopReason(anthropicStops), "stop_sequence": nil,
		"usage": object{
			"input_tokens": u.Input, "output_tokens": u.Output,
			"cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": u.CacheWrite,
		},
	}
}

func anthropicOpening(x *exchange) []object {
	message := anthropicReply(x)
	block := message["content"].([]object)[0]
	if x.content.tool == "" {
		block["text"] = ""
	} else {
		block["input"] = object{}
	}
	message["content"] = []object{}
	message["stop_reason"] = nil
	message["usage"].(object)["output_tokens"] = 1
	return []object{
		{"type": "message_start", "message": message},
		{"type": "content_block_start", "index": 0, "content_block": block},
	}
}

func anthropicPiece(x *exchange, text string) []object {
	delta := object{"type": "text_delta", "text": text}
	if x.content.tool != "" {
		delta = object{"type": "input_json_delta", "partial_json": text}
	}
	return []object{{"type": "content_block_delta", "index": 0, "delta": delta}}
}

func anthropicClosing(x *exchange) []object {
	return []object{
		{"type": "content_block_stop", "index": 0},
		{
			"type":  "message_delta",
			"delta": object{"stop_reason": x.stopReason(anthropicStops), "stop_sequence": nil},
			"usage": object{"output_tokens": x.content.usage.Output},
		},
		{"type": "message_stop"},
	}
}
