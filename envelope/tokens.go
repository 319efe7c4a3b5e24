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
	"github.com/cutoff/cutoff/schema/models"
)

// Bounds on what any family's template puts around a part of a conversation.
const (
	tokensPerMessage  = 8
	tokensPerToolStep = 30
)

// overheadsOf bounds what a route's model adds to a request. One that is not known gets the highest of any.
func overheadsOf(route Route) models.Family {
	f := models.FamilyOf(route.Model)
	if f.Name == "" {
		f = models.Costliest()
	}
	f.Request = max(f.Request, route.RequestTokens)
	// The table's figures are typical ones, and a choice of tool adds to them.
	f.Tools = max((f.Tools+f.ForcedTool)*11/10, route.ToolTokens)
	return f
}

// measure sets the size of the call: declared, else counted, else estimated.
func (c *call) measure(q question, declared int64) error {
	if declared > 0 {
		// The cap is beyond any model, and keeps the sums from overflowing.
		c.Size.Input = min(declared, math.MaxInt32)
		c.Size.InputSource = ledger.InputDeclared
		return nil
	}
	if counted, ok := c.delivery.count(q); ok {
		c.Size.Input = counted
		c.Size.InputSource = ledger.InputCounted
		return nil
	}
	e := estimate{overheads: &c.delivery.settings.overheads}
	q.estimate(&e)
	if e.opaque && c.delivery.Config.Allocation.Units != nil {
		return errors.New("the size of an image, document or other non-text block cannot be estimated: " +
			"set InputTokens or CountTokensModel")
	}
	c.Size.Input = e.tokens()
	c.Size.InputSource = ledger.InputEstimated
	return nil
}

// count spends at most half of the time before the gate closes, so that the
// estimate is still of use if CountTokens is slow.
func (d *delivery) count(q question) (int64, bool) {
	if d.countTokensModel == "" {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(d.Context(), time.Until(d.Gate())/2)
	defer cancel()
	out, err := d.settings.clients[ledger.MainRoute].CountTokens(ctx, &bedrockruntime.CountTokensInput{
		ModelId: &d.countTokensModel,
		Input:   q.forCounting(),
	})
	if err != nil || aws.ToInt32(out.InputTokens) <= 0 {
		return 0, false
	}
	return int64(*out.InputTokens), true
}

// estimate errs high: three ASCII letters or spaces make a token, where prose
// has about four, and every other byte is a token of its own.
type estimate struct {
	overheads *models.Family
	thirds    int64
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

func (e *estimate) add(tokens int64) { e.thirds += 3 * tokens }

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
	e.add(e.overheads.Request)
	if input.AdditionalModelRequestFields != nil {
		e.add(e.overheads.Thinking)
	}
	for _, block := range input.System {
		e.block(block)
	}
	for _, message := range input.Messages {
		e.add(tokensPerMessage)
		for _, block := range message.Content {
			e.block(block)
		}
	}
	if input.ToolConfig != nil {
		e.add(e.overheads.Tools)
		for _, tool := range input.ToolConfig.Tools {
			e.block(tool)
		}
	}
	if input.OutputConfig != nil && input.OutputConfig.TextFormat != nil {
		e.block(input.OutputConfig.TextFormat.Structure)
	}
}

func (e *estimate) citations(block types.CitationsContentBlock) {
	for _, part := range block.Content {
		e.block(part)
	}
	for _, citation := range block.Citations {
		e.add(tokensPerToolStep)
		e.text(aws.ToString(citation.Title))
		for _, part := range citation.SourceContent {
			e.block(part)
		}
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
		e.add(tokensPerToolStep)
		e.text(aws.ToString(block.Value.Name) + aws.ToString(block.Value.ToolUseId))
		e.document(block.Value.Input)
	case *types.ContentBlockMemberToolResult:
		e.add(tokensPerToolStep)
		e.text(aws.ToString(block.Value.ToolUseId))
		for _, part := range block.Value.Content {
			e.block(part)
		}
	case *types.ContentBlockMemberReasoningContent:
		e.block(block.Value)
	case *types.ReasoningContentBlockMemberReasoningText:
		e.text(aws.ToString(block.Value.Text))
	case *types.ReasoningContentBlockMemberRedactedContent:
		e.thirds += int64(len(block.Value))
	case *types.ContentBlockMemberGuardContent:
		e.block(block.Value)
	case *types.SystemContentBlockMemberGuardContent:
		e.block(block.Value)
	case *types.GuardrailConverseContentBlockMemberText:
		e.text(aws.ToString(block.Value.Text))
	case *types.ContentBlockMemberCitationsContent:
		e.citations(block.Value)
	case *types.CitationGeneratedContentMemberText:
		e.text(block.Value)
	case *types.CitationSourceContentMemberText:
		e.text(block.Value)
	case *types.ToolMemberToolSpec:
		e.add(tokensPerToolStep)
		e.text(aws.ToString(block.Value.Name) + aws.ToString(block.Value.Description))
		e.block(block.Value.InputSchema)
	case *types.ToolInputSchemaMemberJson:
		e.document(block.Value)
	case *types.OutputFormatStructureMemberJsonSchema:
		e.add(e.overheads.OutputSchema)
		e.text(aws.ToString(block.Value.Schema))
	case *types.ContentBlockMemberCachePoint, *types.SystemContentBlockMemberCachePoint, *types.ToolMemberCachePoint:
	default:
		e.opaque = true
	}
}
