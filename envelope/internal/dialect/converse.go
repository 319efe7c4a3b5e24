package dialect

import (
	"cmp"
	"encoding/json"
	"fmt"
)

// Converse reads ConverseStream. The SDK itself reads a plain reply.
var Converse = &Dialect{}

// converseEvent has the fields of any event.
type converseEvent struct {
	ContentBlockIndex int
	Delta             struct {
		Text             string
		ToolUse          struct{ Input string }
		ReasoningContent struct {
			Text, Signature string
			RedactedContent []byte
		}
	}
	Start struct {
		ToolUse *struct{ ToolUseID, Name, Type string }
	}
	StopReason string
	Usage      struct {
		InputTokens, OutputTokens                   *int64
		CacheReadInputTokens, CacheWriteInputTokens int64
		// These are Nova's names under InvokeModel.
		CacheReadInputTokenCount, CacheWriteInputTokenCount int64
	}
}

func readConverseEvent(r *Reply, name string, payload []byte) error {
	switch name {
	case "messageStart", "contentBlockStop":
		r.understood = true
	case "contentBlockStart", "contentBlockDelta", "messageStop", "metadata":
		var event converseEvent
		if err := json.Unmarshal(payload, &event); err != nil {
			return fmt.Errorf("a %s event cannot be read: %w", name, err)
		}
		event.tell(r)
	}
	return nil
}

func (e *converseEvent) tell(r *Reply) {
	r.understood = true
	index := e.ContentBlockIndex
	if tool := e.Start.ToolUse; tool != nil {
		r.beginTool(index, tool.ToolUseID, tool.Name, tool.Type)
	}
	reasoning := &e.Delta.ReasoningContent
	r.write(Text, index, e.Delta.Text)
	r.write(ToolUse, index, e.Delta.ToolUse.Input)
	r.write(Reasoning, index, reasoning.Text)
	r.seal(index, reasoning.Signature, reasoning.RedactedContent)
	r.stop(e.StopReason)
	u := &e.Usage
	r.report(u.InputTokens, u.OutputTokens,
		cmp.Or(u.CacheReadInputTokens, u.CacheReadInputTokenCount),
		cmp.Or(u.CacheWriteInputTokens, u.CacheWriteInputTokenCount))
}
