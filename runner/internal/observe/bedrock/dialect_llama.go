package bedrock

import "github.com/valyala/fastjson"

var llama = dialect{
	toConverse: fromLlama, reply: llamaReply,
	piece: llamaPiece, closing: llamaClosing,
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
	u := x.content.usage
	return object{
		"generation": x.content.text, "stop_reason": x.stopReason(llamaStops),
		"prompt_token_count": u.Input, "generation_token_count": u.Output,
	}
}

func llamaPiece(x *exchange, text string) []object {
	chunk := object{
		"generation": text, "stop_reason": nil,
		"prompt_token_count": nil, "generation_token_count": min(int64(x.stream.sent+1), x.content.usage.Output),
	}
	if x.stream.sent == 0 {
		chunk["prompt_token_count"] = x.content.usage.Input
	}
	return []object{chunk}
}

func llamaClosing(x *exchange) []object {
	chunk := llamaReply(x)
	chunk["generation"] = ""
	chunk["prompt_token_count"] = nil
	return []object{chunk}
}
