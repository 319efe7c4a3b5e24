package envelope

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Assumed costs of what a model adds around the text.
const (
	tokensPerMessage = 8
	tokensForTools   = 600
)

// measure sets the size of the call in hand: declared, else counted, else estimated.
func (r *run) measure(input *bedrockruntime.ConverseInput, declared int64) error {
	if declared > 0 {
		// The cap is beyond any model, and keeps the sums from overflowing.
		r.inputTokens, r.inputSource = min(declared, math.MaxInt32), ledger.InputDeclared
		return nil
	}
	if counted, ok := r.count(input); ok {
		r.inputTokens, r.inputSource = counted, ledger.InputCounted
		return nil
	}
	var e estimate
	e.input(input)
	if e.opaque && r.config.Allocation.Units != nil {
		return errors.New("the size of an image, document or other non-text block cannot be estimated: set InputTokens or CountTokensModel")
	}
	r.inputTokens, r.inputSource = e.tokens(), ledger.InputEstimated
	return nil
}

// count spends at most half of the time before the gate closes, so that the
// estimate is still of use if CountTokens is slow.
func (r *run) count(input *bedrockruntime.ConverseInput) (int64, bool) {
	e := r.envelope
	if e.options.CountTokensModel == "" {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(r.ctx, time.Until(r.gate)/2)
	defer cancel()
	out, err := r.primary.client.CountTokens(ctx, &bedrockruntime.CountTokensInput{
		ModelId: &e.options.CountTokensModel,
		Input: &types.CountTokensInputMemberConverse{Value: types.ConverseTokensRequest{
			Messages: input.Messages, System: input.System, ToolConfig: input.ToolConfig,
			AdditionalModelRequestFields: input.AdditionalModelRequestFields,
		}},
	})
	if err != nil || aws.ToInt32(out.InputTokens) <= 0 {
		return 0, false
	}
	return int64(*out.InputTokens), true
}

// estimate errs high: three ASCII letters or spaces make a token, where prose
// has about four, and every other byte is a token of its own.
type estimate struct {
	thirds int64
	// opaque is set by a block whose tokens do not follow from its bytes.
	opaque bool
}

var thirdsPerByte = func() (table [256]uint8) {
	for b := range table {
		table[b] = 3
		if b == ' ' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' {
			table[b] = 1
		}
	}
	return table
}()

func (e *estimate) tokens() int64 { return (e.thirds + 2) / 3 }

func (e *estimate) text(s string) {
	var thirds int64
	for ; len(s) >= 4; s = s[4:] {
		thirds += int64(thirdsPerByte[s[0]] + thirdsPerByte[s[1]] + thirdsPerByte[s[2]] + thirdsPerByte[s[3]])
	}
	for i := range len(s) {
		thirds += int64(thirdsPerByte[s[i]])
	}
	e.thirds += thirds
}

func (e *estimate) document(d document.Interface) {
	if d == nil {
		return
	}
	data, err := d.MarshalSmithyDocument()
	e.text(string(data))
	e.opaque = e.opaque || err != nil
}

func (e *estimate) input(input *bedrockruntime.ConverseInput) {
	e.opaque = len(input.PromptVariables) > 0
	for _, block := range input.System {
		e.block(block)
	}
	for _, message := range input.Messages {
		e.thirds += 3 * tokensPerMessage
		for _, block := range message.Content {
			e.block(block)
		}
	}
	if input.ToolConfig != nil {
		e.thirds += 3 * tokensForTools
		for _, tool := range input.ToolConfig.Tools {
			e.block(tool)
		}
	}
	if input.OutputConfig != nil && input.OutputConfig.TextFormat != nil {
		e.block(input.OutputConfig.TextFormat.Structure)
	}
}

func (e *estimate) block(block any) {
	switch block := block.(type) {
	case *types.ContentBlockMemberText:
		e.text(block.Value)
	case *types.SystemContentBlockMemberText:
		e.text(block.Value)
	case *types.ToolResultContentBlockMemberText:
		e.text(block.Value)
	case *types.ToolResultContentBlockMemberJson:
		e.document(block.Value)
	case *types.ContentBlockMemberToolUse:
		e.text(aws.ToString(block.Value.Name) + aws.ToString(block.Value.ToolUseId))
		e.document(block.Value.Input)
	case *types.ContentBlockMemberToolResult:
		e.text(aws.ToString(block.Value.ToolUseId))
		for _, part := range block.Value.Content {
			e.block(part)
		}
	case *types.ContentBlockMemberReasoningContent:
		e.block(block.Value)
	case *types.ReasoningContentBlockMemberReasoningText:
		e.text(aws.ToString(block.Value.Text))
	case *types.ToolMemberToolSpec:
		e.text(aws.ToString(block.Value.Name) + aws.ToString(block.Value.Description))
		e.block(block.Value.InputSchema)
	case *types.ToolInputSchemaMemberJson:
		e.document(block.Value)
	case *types.OutputFormatStructureMemberJsonSchema:
		e.thirds += 3 * tokensForTools
		e.text(aws.ToString(block.Value.Schema))
	case *types.ContentBlockMemberCachePoint, *types.SystemContentBlockMemberCachePoint, *types.ToolMemberCachePoint:
	default:
		e.opaque = true
	}
}
