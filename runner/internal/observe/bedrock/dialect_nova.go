package bedrock

import (
	"cmp"
	"encoding/json"

	"github.com/valyala/fastjson"
)

var nova = dialect{
	toConverse: fromNova, reply: novaReply,
	opening: novaOpening, piece: novaPiece, closing: novaClosing,
	settings: []string{"schemaVersion", "inferenceConfig"},
}

func fromNova(_ *incoming, request *fastjson.Value) object {
	settings := request.Get("inferenceConfig")
	ceiling := cmp.Or(take(settings, "maxTokens"), take(settings, "max_new_tokens"))
	topP := cmp.Or(settings.Get("topP"), settings.Get("top_p"))
	converse := object{"inferenceConfig": inferenceConfig(ceiling, settings.Get("temperature"), topP)}
	for _, name := range []string{"system", "messages", "toolConfig"} {
		if field := take(request, name); field != nil {
			converse[name] = raw(field)
		}
	}
	return converse
}

func novaReply(x *exchange) object {
	block := object{"text": x.content.text}
	if x.content.tool != "" {
		block = object{"toolUse": object{
			"toolUseId": x.id("tooluse_"), "name": x.content.tool, "input": json.RawMessage(x.content.text),
		}}
	}
	usage := novaUsage(x)
	usage["totalTokens"] = total(x.content.usage)
	return object{
		"output":     object{"message": object{"role": "assistant", "content": []object{block}}},
		"stopReason": x.stopReason(nil),
		"usage":      usage,
	}
}

func novaUsage(x *exchange) object {
	u := x.content.usage
	return object{
		"inputTokens": u.Input, "outputTokens": u.Output,
		"cacheReadInputTokenCount": u.CacheRead, "cacheWriteInputTokenCount": u.CacheWrite,
	}
}

func novaOpening(x *exchange) []object {
	chunks := []object{{"messageStart": object{"role": "assistant"}}}
	if x.content.tool == "" {
		return chunks
	}
	start := object{"toolUse": object{"toolUseId": x.id("tooluse_"), "name": x.content.tool}}
	return append(chunks, object{"contentBlockStart": object{"contentBlockIndex": 0, "start": start}})
}

// novaPiece makes each piece of text a block of its own, as recorded.
func novaPiece(x *exchange, text string) []object {
	if x.content.tool != "" {
		delta := object{"toolUse": object{"input": text}}
		return []object{{"contentBlockDelta": object{"contentBlockIndex": 0, "delta": delta}}}
	}
	index := x.stream.sent
	return []object{
		{"contentBlockDelta": object{"contentBlockIndex": index, "delta": object{"text": text}}},
		{"contentBlockStop": object{"contentBlockIndex": index}},
	}
}

func novaClosing(x *exchange) (chunks []object) {
	if x.content.tool != "" {
		chunks = append(chunks, object{"contentBlockStop": object{"contentBlockIndex": 0}})
	}
	return append(chunks,
		object{"messageStop": object{"stopReason": x.stopReason(nil)}},
		object{"metadata": object{"usage": novaUsage(x), "metrics": object{}, "trace": object{}}})
}
