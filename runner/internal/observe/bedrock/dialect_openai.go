package bedrock

import (
	"cmp"
	"strings"

	"github.com/valyala/fastjson"
)

var openAI = dialect{
	toConverse: fromOpenAI, reply: openAIReply,
	opening: openAIOpening, piece: openAIPiece, closing: openAIClosing,
	settings: []string{
		"model", "stream", "temperature", "top_p", "stop", "seed", "frequency_penalty", "presence_penalty",
		"tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort", "user", "stream_options",
	},
}

func fromOpenAI(c *incoming, request *fastjson.Value) object {
	if request.Exists("stream") && request.GetBool("stream") != c.Streams() {
		c.refuse("stream must be %t for %s.", c.Streams(), c.Operation)
	}
	var system, messages []object
	for _, turn := range take(request, "messages").GetArray() {
		content := contentOf(turn.Get("content"), openAIPart)
		for _, call := range turn.GetArray("tool_calls") {
			input, err := fastjson.Parse(str(call, "function", "arguments"))
			if err != nil {
				input = call.Get("function", "arguments")
			}
			content = append(content, object{"toolUse": object{"name": str(call, "function", "name"), "input": raw(input)}})
		}
		switch role := str(turn, "role"); role {
		case "system", "developer":
			system = append(system, content...)
		case "tool":
			result := object{"toolResult": object{"content": content}}
			messages = append(messages, object{"role": "user", "content": []object{result}})
		default:
			messages = append(messages, object{"role": role, "content": content})
		}
	}
	var tools []object
	for _, tool := range take(request, "tools").GetArray() {
		tools = append(tools, toolSpec(tool.Get("function"), tool.Get("function", "parameters")))
	}

	ceiling := cmp.Or(take(request, "max_completion_tokens"), take(request, "max_tokens"))
	converse := object{
		"system":          system,
		"messages":        messages,
		"inferenceConfig": inferenceConfig(ceiling, nil, request.Get("top_p")),
	}
	converse.offerTools(tools, str(request, "tool_choice") == "required" || request.Exists("tool_choice", "function"))
	converse.demandSchema(request.Get("response_format", "json_schema", "schema"))
	return converse
}

func openAIPart(v *fastjson.Value) []object {
	switch str(v, "type") {
	case "text":
		return []object{{"text": str(v, "text")}}
	case "image_url":
		_, data, _ := strings.Cut(str(v, "image_url", "url"), ";base64,")
		return []object{{"image": object{"source": object{"bytes": data}}}}
	}
	// One with no type, as in Converse's format, comes out blank and is refused.
	if !v.Exists("type") {
		return []object{{"text": ""}}
	}
	return []object{{"other": raw(v)}}
}

var openAIStops = map[string]string{
	"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length",
	"content_filtered": "content_filter", "guardrail_intervened": "content_filter",
}

func openAIReply(x *exchange) object {
	message := object{"role": "assistant", "content": x.content.text}
	if x.content.tool != "" {
		function := object{"name": x.content.tool, "arguments": x.content.text}
		message["content"] = nil
		message["tool_calls"] = []object{{"id": x.id("call_"), "type": "function", "function": function}}
	}
	return object{
		"id": x.id("chatcmpl-"), "model": x.request.Model,
		"choices": []object{{"index": 0, "message": message, "finish_reason": x.stopReason(openAIStops)}},
		"usage":   openAIUsage(x),
	}
}

func openAIUsage(x *exchange) object {
	u := x.content.usage
	return object{"prompt_tokens": u.Input, "completion_tokens": u.Output, "total_tokens": total(u)}
}

func openAIChunk(x *exchange, delta object, finishReason any) object {
	return object{
		"id": x.id("chatcmpl-"), "model": x.request.Model, "object": "chat.completion.chunk",
		"choices": []object{{"index": 0, "delta": delta, "finish_reason": finishReason}},
	}
}

func openAIOpening(x *exchange) []object {
	delta := object{"role": "assistant", "content": ""}
	if x.content.tool != "" {
		function := object{"name": x.content.tool, "arguments": ""}
		delta["tool_calls"] = []object{{"index": 0, "id": x.id("call_"), "type": "function", "function": function}}
	}
	return []object{openAIChunk(x, delta, nil)}
}

func openAIPiece(x *exchange, text string) []object {
	delta := object{"content": text}
	if x.content.tool != "" {
		delta = object{"tool_calls": []object{{"index": 0, "function": object{"arguments": text}}}}
	}
	return []object{openAIChunk(x, delta, nil)}
}

func openAIClosing(x *exchange) []object {
	chunk := openAIChunk(x, object{}, x.stopReason(openAIStops))
	chunk["usage"] = openAIUsage(x)
	return []object{chunk}
}
