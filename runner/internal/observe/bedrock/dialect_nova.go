package bedrock

import (
	"cmp"
	"encoding/json"

	"github.com/valyala/fastjson"
)

var nova = dialect{
	makers: []string{"amazon.nova"}, sign: "schemaVersion",
	toConverse: fromNova, reply: novaReply,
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
	u := x.reply.Usage
	return object{
		"output":     object{"message": object{"role": "assistant", "content": []object{block}}},
		"stopReason": x.reply.StopReason,
		"usage": object{
			"inputTokens": u.Input, "outputTokens": u.Output, "totalTokens": total(u),
			"cacheReadInputTokenCount": u.CacheRead, "cacheWriteInputTokenCount": u.CacheWrite,
		},
	}
}
