package envelope_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
)

// recordedBlock is a content block, a system block or a tool, as it is on the wire. The SDK cannot read a request.
type recordedBlock struct {
	Text       *string
	JSON       any
	CachePoint *struct{}
	ToolUse    *struct {
		ToolUseID, Name *string
		Input           any
	}
	ToolResult *struct {
		ToolUseID *string
		Content   []recordedBlock
	}
	ReasoningContent *struct {
		ReasoningText   *types.ReasoningTextBlock
		RedactedContent []byte
	}
	GuardContent *struct {
		Text types.GuardrailConverseTextBlock
	}
	CitationsContent *struct{ Content []recordedBlock }
	ToolSpec         *struct {
		Name, Description *string
		InputSchema       struct{ JSON any }
	}
}

// content gives an image in place of any other kind of media.
func (b recordedBlock) content() types.ContentBlock {
	switch {
	case b.Text != nil:
		return &types.ContentBlockMemberText{Value: *b.Text}
	case b.ToolUse != nil:
		use := b.ToolUse
		return &types.ContentBlockMemberToolUse{Value: types.ToolUseBlock{ToolUseId: use.ToolUseID, Name: use.Name, Input: document.NewLazyDocument(use.Input)}}
	case b.ToolResult != nil:
		result := types.ToolResultBlock{ToolUseId: b.ToolResult.ToolUseID, Content: []types.ToolResultContentBlock{}}
		for _, part := range b.ToolResult.Content {
			result.Content = append(result.Content, part.result())
		}
		return &types.ContentBlockMemberToolResult{Value: result}
	case b.ReasoningContent != nil && b.ReasoningContent.ReasoningText != nil:
		return &types.ContentBlockMemberReasoningContent{Value: &types.ReasoningContentBlockMemberReasoningText{Value: *b.ReasoningContent.ReasoningText}}
	case b.ReasoningContent != nil:
		return &types.ContentBlockMemberReasoningContent{Value: &types.ReasoningContentBlockMemberRedactedContent{Value: b.ReasoningContent.RedactedContent}}
	case b.GuardContent != nil:
		return &types.ContentBlockMemberGuardContent{Value: &types.GuardrailConverseContentBlockMemberText{Value: b.GuardContent.Text}}
	case b.CitationsContent != nil:
		var cited types.CitationsContentBlock
		for _, part := range b.CitationsContent.Content {
			cited.Content = append(cited.Content, &types.CitationGeneratedContentMemberText{Value: *part.Text})
		}
		return &types.ContentBlockMemberCitationsContent{Value: cited}
	}
	return &types.ContentBlockMemberImage{}
}

func (b recordedBlock) result() types.ToolResultContentBlock {
	switch {
	case b.Text != nil:
		return &types.ToolResultContentBlockMemberText{Value: *b.Text}
	case b.JSON != nil:
		return &types.ToolResultContentBlockMemberJson{Value: document.NewLazyDocument(b.JSON)}
	}
	return &types.ToolResultContentBlockMemberImage{}
}

func (b recordedBlock) tool() types.Tool {
	if b.ToolSpec == nil {
		return &types.ToolMemberSystemTool{Value: types.SystemTool{Name: aws.String("on the server")}}
	}
	schema := &types.ToolInputSchemaMemberJson{Value: document.NewLazyDocument(b.ToolSpec.InputSchema.JSON)}
	return &types.ToolMemberToolSpec{Value: types.ToolSpecification{Name: b.ToolSpec.Name, Description: b.ToolSpec.Description, InputSchema: schema}}
}

type recordedRequest struct {
	System   []recordedBlock
	Messages []struct {
		Role    types.ConversationRole
		Content []recordedBlock
	}
	ToolConfig   *struct{ Tools []recordedBlock }
	OutputConfig *struct {
		TextFormat struct {
			Structure struct{ JSONSchema types.JsonSchemaDefinition }
		}
	}
	AdditionalModelRequestFields any
}

// input leaves out cache points, which cost nothing.
func (r recordedRequest) input() *bedrockruntime.ConverseInput {
	uncached := func(blocks []recordedBlock) []recordedBlock {
		return slices.DeleteFunc(blocks, func(b recordedBlock) bool { return b.CachePoint != nil })
	}
	input := &bedrockruntime.ConverseInput{}
	for _, b := range uncached(r.System) {
		input.System = append(input.System, &types.SystemContentBlockMemberText{Value: *b.Text})
	}
	for _, m := range r.Messages {
		message := types.Message{Role: m.Role}
		for _, b := range uncached(m.Content) {
			message.Content = append(message.Content, b.content())
		}
		input.Messages = append(input.Messages, message)
	}
	if r.ToolConfig != nil {
		input.ToolConfig = &types.ToolConfiguration{}
		for _, b := range uncached(r.ToolConfig.Tools) {
			input.ToolConfig.Tools = append(input.ToolConfig.Tools, b.tool())
		}
	}
	if r.OutputConfig != nil {
		structure := &types.OutputFormatStructureMemberJsonSchema{Value: r.OutputConfig.TextFormat.Structure.JSONSchema}
		input.OutputConfig = &types.OutputConfig{TextFormat: &types.OutputFormat{Type: types.OutputFormatTypeJsonSchema, Structure: structure}}
	}
	if r.AdditionalModelRequestFields != nil {
		input.AdditionalModelRequestFields = document.NewLazyDocument(r.AdditionalModelRequestFields)
	}
	return input
}

// estimated gives the envelope's estimate of a request, or 0 if it declines to make one.
func estimated(t *testing.T, route func(*envelope.Route), input *bedrockruntime.ConverseInput) int64 {
	b := newBench(t)
	route(&b.config.Route)
	b.config.Allocation.Units = new(int64(1e9))
	_, err := b.open(t).Do(t.Context(), envelope.Task{ID: "t", Intake: time.Now(), Input: input})
	sent := b.all(ledger.Dispatch)
	if len(sent) > 0 {
		return sent[0].Request.InputTokens
	}
	if !strings.Contains(err.Error(), "cannot be estimated") {
		t.Fatal(err)
	}
	return 0
}

func TestEstimatesBoundRecordedCounts(t *testing.T) {
	samples := os.Getenv("CUTOFF_SAMPLES")
	if samples == "" {
		t.Skip("CUTOFF_SAMPLES is not set")
	}
	data, err := os.ReadFile(filepath.Join(samples, "converse_requests.jsonl"))
	must(t, err)
	ratios := map[string][]float64{}
	for i, line := range slices.Collect(bytes.Lines(data)) {
		var row struct {
			Model, Kind string
			Request     recordedRequest
			Usage       struct{ InputTokens, CacheReadInputTokens, CacheWriteInputTokens int64 }
		}
		must(t, json.Unmarshal(line, &row))
		counted := row.Usage.InputTokens + row.Usage.CacheReadInputTokens + row.Usage.CacheWriteInputTokens
		input := row.Request.input()
		estimate := estimated(t, func(r *envelope.Route) { r.Model = row.Model }, input)
		if estimate == 0 {
			continue
		}
		// Behind an application profile, the model is not known.
		hidden := estimated(t, func(r *envelope.Route) { r.Model = "a.profile" }, input)
		if min(estimate, hidden) < counted {
			t.Errorf("line %d: estimated %d, or %d for a model that is not known, where AWS counted %d", i+1, estimate, hidden, counted)
		}
		for _, kind := range []string{row.Kind, "all"} {
			ratios[kind] = append(ratios[kind], float64(estimate)/float64(counted))
		}
	}
	for kind, all := range ratios {
		slices.Sort(all)
		t.Logf("%s: %d rows, from %.2f times AWS's count, with a median of %.2f", kind, len(all), all[0], all[len(all)/2])
	}
	if all := ratios["all"]; len(all) < 200 || all[len(all)/2] > 2 {
		t.Error("too few rows were estimated, or the median is over twice AWS's")
	}
}

func TestEstimatesTakeInGuardedAndCitedText(t *testing.T) {
	text := strings.Repeat("word ", 600)
	for name, block := range map[string]types.ContentBlock{
		"guarded": recordedBlock{GuardContent: &struct {
			Text types.GuardrailConverseTextBlock
		}{types.GuardrailConverseTextBlock{Text: &text}}}.content(),
		"cited": recordedBlock{CitationsContent: &struct{ Content []recordedBlock }{[]recordedBlock{{Text: &text}}}}.content(),
	} {
		input := &bedrockruntime.ConverseInput{Messages: []types.Message{{Role: "user", Content: []types.ContentBlock{block}}}}
		if got := estimated(t, func(r *envelope.Route) { r.RequestTokens = 5000 }, input); got < 6000 || got > 6100 {
			t.Errorf("%s text: got %d, want 1,000 tokens and the 5,000 that the route adds", name, got)
		}
	}
}
