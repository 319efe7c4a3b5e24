package dialect

import "strings"

var openAI = Dialect{
	input: "messages", ceilings: [][]string{{"max_tokens"}, {"max_completion_tokens"}},
	whole: readOpenAI, chunk: readOpenAI,
	stops: map[string]string{
		"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "content_filtered",
	},
}

type openAIMessage struct {
	Content   string
	ToolCalls []struct {
		Index    *int
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (m *openAIMessage) tell(r *Reply) {
	r.understood = true
	r.write(Text, 0, withoutReasoning(r, m.Content))
	for i, call := range m.ToolCalls {
		if call.Index != nil {
			i = *call.Index
		}
		r.beginTool(i, call.ID, call.Function.Name, "")
		r.write(ToolUse, i, call.Function.Arguments)
	}
}

// withoutReasoning takes out the tagged reasoning that gpt-oss puts before its text.
func withoutReasoning(r *Reply, content string) string {
	hasText := len(r.Blocks) > 0 && r.Blocks[len(r.Blocks)-1].Kind == Text
	for !hasText {
		inner, opens := strings.CutPrefix(content, "<reasoning>")
		if !opens && !r.reasoning {
			break
		}
		reasoning, rest, closes := strings.Cut(inner, "</reasoning>")
		r.write(Reasoning, 0, reasoning)
		r.reasoning = !closes
		content = rest
		if !closes {
			break
		}
	}
	return content
}

func readOpenAI(r *Reply, data []byte) error {
	var reply struct {
		additions
		Choices []struct {
			Index          int
			Message, Delta *openAIMessage
			FinishReason   string `json:"finish_reason"`
		}
	}
	err := r.decode(data, &reply)
	for _, choice := range reply.Choices {
		if choice.Index > 0 {
			continue
		}
		for _, message := range [...]*openAIMessage{choice.Message, choice.Delta} {
			if message != nil {
				message.tell(r)
			}
		}
		if r.understood {
			r.stop(choice.FinishReason)
		}
	}
	return err
}
