package envelope

import (
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope/internal/dialect"
)

// conversation is a question for Converse or ConverseStream.
type conversation struct {
	input     *bedrockruntime.ConverseInput
	bound     bedrockruntime.ConverseInput
	inference types.InferenceConfiguration
	ceiling   int32
}

var errNoInput = errors.New("the input is nil")

func (q *conversation) bind(c *call) (ceiling int32, err error) {
	if q.input == nil {
		return 0, errNoInput
	}
	set := asked{model: q.input.ModelId, cachePoint: hasCachePoint(q.input)}
	if q.input.InferenceConfig != nil {
		q.inference = *q.input.InferenceConfig
		set.ceiling = q.inference.MaxTokens
	}
	if q.input.ServiceTier != nil {
		set.tier = q.input.ServiceTier.Type
	}
	q.ceiling, err = set.ceilingOn(c)

	q.inference.MaxTokens = &q.ceiling
	q.bound = *q.input
	q.bound.ModelId = &c.Route.Model
	q.bound.InferenceConfig = &q.inference
	q.bound.ServiceTier = nil
	if tier := c.tier(); tier != "" {
		q.bound.ServiceTier = &types.ServiceTier{Type: tier}
	}
	if c.Emit != nil {
		c.dialect = dialect.Converse
	}
	return q.ceiling, err
}

func (q *conversation) forCounting() types.CountTokensInput {
	return &types.CountTokensInputMemberConverse{Value: types.ConverseTokensRequest{
		Messages: q.input.Messages, System: q.input.System, ToolConfig: q.input.ToolConfig,
		AdditionalModelRequestFields: q.input.AdditionalModelRequestFields,
	}}
}

func (q *conversation) estimate(e *estimate) { e.input(q.input) }

func (q *conversation) send(c *call) (*bedrockruntime.ConverseOutput, error) {
	if c.Emit == nil {
		return c.client.Converse(c.delivery.Context(), &q.bound, c.install)
	}
	_, err := c.client.ConverseStream(c.delivery.Context(), streamed(&q.bound), c.install)
	return nil, err
}

func streamed(input *bedrockruntime.ConverseInput) *bedrockruntime.ConverseStreamInput {
	stream := &bedrockruntime.ConverseStreamInput{
		ModelId:                           input.ModelId,
		AdditionalModelRequestFields:      input.AdditionalModelRequestFields,
		AdditionalModelResponseFieldPaths: input.AdditionalModelResponseFieldPaths,
		InferenceConfig:                   input.InferenceConfig,
		Messages:                          input.Messages,
		OutputConfig:                      input.OutputConfig,
		PerformanceConfig:                 input.PerformanceConfig,
		ProjectIdentifier:                 input.ProjectIdentifier,
		PromptVariables:                   input.PromptVariables,
		RequestMetadata:                   input.RequestMetadata,
		ServiceTier:                       input.ServiceTier,
		System:                            input.System,
		ToolConfig:                        input.ToolConfig,
	}
	if g := input.GuardrailConfig; g != nil {
		// In the other mode, text would reach the caller before the guardrail had seen it.
		stream.GuardrailConfig = &types.GuardrailStreamConfiguration{
			GuardrailIdentifier:  g.GuardrailIdentifier,
			GuardrailVersion:     g.GuardrailVersion,
			Trace:                g.Trace,
			StreamProcessingMode: types.GuardrailStreamProcessingModeSync,
		}
	}
	return stream
}

func hasCachePoint(input *bedrockruntime.ConverseInput) bool {
	return has[*types.SystemContentBlockMemberCachePoint](input.System) ||
		input.ToolConfig != nil && has[*types.ToolMemberCachePoint](input.ToolConfig.Tools) ||
		slices.ContainsFunc(input.Messages, func(m types.Message) bool {
			return has[*types.ContentBlockMemberCachePoint](m.Content)
		})
}

func has[Member, Union any](blocks []Union) bool {
	return slices.ContainsFunc(blocks, func(block Union) bool {
		_, ok := any(block).(Member)
		return ok
	})
}
