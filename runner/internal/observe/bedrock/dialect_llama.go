package bedrock

import "github.com/valyala/fastjson"

var llama = dialect{
	makers: []string{"meta.llama"}, sign: "max_gen_len",
	toConverse: fromLlama, reply: llamaReply,
	settings: []string{"temperature", "top_p"},
}

func fromLlama(_ *incoming, request *fastjson.Value) object {
	content := []object{{"text": str(take(request, "prompt"))}}
	for _, image := range take(request, "images").GetArray() {
		content = append(content, object{"image": object{"source": object{"bytes": str(image)}}})
	}
	return object{
		"messages":        []object{{"role": "user", "content": content}},
		"inferenceConfig": inferenceConfig(take(request, "max_gen_len"), request.Get("temperature"), request.Get("top_p")),
	}
}

var llamaStops = map[string]string{"end_turn": "stop", "stop_sequence": "stop", "tool_use": "stop", "max_tokens": "length"}

func llamaReply(x *exchange) object {
	u := x.reply.Usage
	return object{
		"generation": x.content.text, "stop_reason": x.stopReason(llamaStops),
		"prompt_token_count": u.Input, "generation_token_count": u.Output,
	}
}
