package dialect

import "encoding/json"

var nova = Dialect{
	input:    "messages",
	ceilings: [][]string{{"inferenceConfig", "maxTokens"}, {"inferenceConfig", "max_new_tokens"}},
	whole:    readNova, chunk: readNovaChunk,
}

func readNova(r *Reply, body []byte) error {
	var reply struct {
		additions
		Output struct {
			Message struct {
				Content []struct {
					Text    string
					ToolUse *struct {
						ToolUseID, Name, Type string
						Input                 json.RawMessage
					}
				}
			}
		}
		StopReason string
	}
	err := r.decode(body, &reply)
	for i, block := range reply.Output.Message.Content {
		r.write(Text, i, block.Text)
		if tool := block.ToolUse; tool != nil {
			r.beginTool(i, tool.ToolUseID, tool.Name, tool.Type)
			r.write(ToolUse, i, string(tool.Input))
		}
	}
	r.stop(reply.StopReason)
	return err
}

// readNovaChunk takes one of Converse's events, wrapped in its name.
func readNovaChunk(r *Reply, data []byte) error {
	var chunk struct {
		additions
		MessageStart, ContentBlockStart, ContentBlockDelta, MessageStop, Metadata *converseEvent
	}
	err := r.decode(data, &chunk)
	for _, event := range [...]*converseEvent{
		chunk.MessageStart, chunk.ContentBlockStart, chunk.ContentBlockDelta, chunk.MessageStop, chunk.Metadata,
	} {
		if event != nil {
			event.tell(r)
		}
	}
	return err
}
