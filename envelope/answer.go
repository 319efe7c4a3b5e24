package envelope

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope/ledger"
)

func (a *attempt) answer(output *bedrockruntime.ConverseOutput) *Answer {
	if a.read != nil {
		output = outputOf(a.read)
	}
	return &Answer{
		Body:     a.body,
		Text:     answerText(output),
		Output:   output,
		Fallback: a.Route.Name == ledger.FallbackRoute,
		Call:     a.Call.Number,
	}
}

func answerText(output *bedrockruntime.ConverseOutput) string {
	message, ok := output.Output.(*types.ConverseOutputMemberMessage)
	if !ok {
		return ""
	}
	blocks := message.Value.Content
	if output.StopReason == types.StopReasonToolUse && has[*types.ContentBlockMemberToolUse](blocks) {
		return clientCall(blocks)
	}
	return joinText(blocks)
}

// clientCall is the input of the first call that the client is to run. If there
// is none it is empty, and so rejected: the text around a call is no answer.
func clientCall(blocks []types.ContentBlock) string {
	for _, block := range blocks {
		call, ok := block.(*types.ContentBlockMemberToolUse)
		if !ok || call.Value.Input == nil || ranOnServer(&call.Value, blocks) {
			continue
		}
		input, _ := call.Value.Input.MarshalSmithyDocument() // it was decoded from JSON
		return string(input)
	}
	return ""
}

// ranOnServer is true of a call that has any type but the plain one, or whose
// result is already in the reply.
func ranOnServer(call *types.ToolUseBlock, blocks []types.ContentBlock) bool {
	if call.Type != "" && call.Type != "tool_use" {
		return true
	}
	return slices.ContainsFunc(blocks, func(block types.ContentBlock) bool {
		result, ok := block.(*types.ContentBlockMemberToolResult)
		return ok && aws.ToString(result.Value.ToolUseId) == aws.ToString(call.ToolUseId)
	})
}

func joinText(blocks []types.ContentBlock) string {
	var parts []string
	for _, block := range blocks {
		switch block := block.(type) {
		case *types.ContentBlockMemberText:
			parts = append(parts, block.Value)
		case *types.ContentBlockMemberCitationsContent:
			for _, cited := range block.Value.Content {
				if text, ok := cited.(*types.CitationGeneratedContentMemberText); ok {
					parts = append(parts, text.Value)
				}
			}
		}
	}
	return strings.Join(parts, "")
}
