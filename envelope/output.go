package envelope

import (
	"bytes"
	"encoding/json"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	smithydocument "github.com/aws/smithy-go/document"

	"github.com/cutoff/cutoff/envelope/internal/dialect"
)

// outputOf gives any operation's reply as Converse would have.
func outputOf(reply *dialect.Reply) *bedrockruntime.ConverseOutput {
	message := types.Message{Role: types.ConversationRoleAssistant}
	for _, block := range reply.Blocks {
		message.Content = append(message.Content, blockOf(block))
	}
	output := &bedrockruntime.ConverseOutput{
		Output:     &types.ConverseOutputMemberMessage{Value: message},
		StopReason: types.StopReason(reply.StopReason),
	}
	if u := reply.Usage; u != nil {
		output.Usage = &types.TokenUsage{
			InputTokens:           new(int32(u.Input)),
			OutputTokens:          new(int32(u.Output)),
			CacheReadInputTokens:  new(int32(u.CacheRead)),
			CacheWriteInputTokens: new(int32(u.CacheWrite)),
			TotalTokens:           new(int32(u.Input + u.Output + u.CacheRead + u.CacheWrite)),
		}
	}
	return output
}

func blockOf(b *dialect.Block) types.ContentBlock {
	switch {
	case b.Kind == dialect.Text:
		return &types.ContentBlockMemberText{Value: string(b.Text)}
	case b.Kind == dialect.ToolUse:
		call := types.ToolUseBlock{ToolUseId: &b.ID, Name: &b.Name, Input: toolInput(b.Text)}
		if b.Type != "tool_use" {
			call.Type = types.ToolUseType(b.Type)
		}
		return &types.ContentBlockMemberToolUse{Value: call}
	case b.Redacted != nil:
		redacted := &types.ReasoningContentBlockMemberRedactedContent{Value: b.Redacted}
		return &types.ContentBlockMemberReasoningContent{Value: redacted}
	}
	reasoning := types.ReasoningTextBlock{Text: new(string(b.Text))}
	if b.Signature != "" {
		reasoning.Signature = &b.Signature
	}
	return &types.ContentBlockMemberReasoningContent{Value: &types.ReasoningContentBlockMemberReasoningText{Value: reasoning}}
}

// toolInput is nil for what is not JSON. A tool that takes nothing has no input in a stream.
func toolInput(text []byte) document.Interface {
	if len(text) == 0 {
		return document.NewLazyDocument(map[string]any{})
	}
	if !json.Valid(text) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var input any
	_ = decoder.Decode(&input) // it is valid
	return document.NewLazyDocument(withNumbers(input))
}

// withNumbers keeps each number's digits. The SDK would write a [json.Number] as a string.
func withNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		return smithydocument.Number(value)
	case []any:
		for i := range value {
			value[i] = withNumbers(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = withNumbers(value[key])
		}
	}
	return value
}
