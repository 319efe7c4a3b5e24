package dialect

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
	r.write(Text, 0, m.Content)
	for i, call := range m.ToolCalls {
		if call.Index != nil {
			i = *call.Index
		}
		r.beginTool(i, call.ID, call.Function.Name, "")
		r.write(ToolUse, i, call.Function.Arguments)
	}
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
