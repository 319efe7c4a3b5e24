package envelope

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	endpoints "github.com/aws/smithy-go/endpoints"
)

// boundRoute is a route with the SDK client that reaches it.
type boundRoute struct {
	Route
	client    *bedrockruntime.Client
	transport bedrockruntime.HTTPClient
	retryer   aws.RetryerV2
	// pacer is nil unless the retryer is adaptive.
	pacer *pacer
}

func newBoundRoute(cfg aws.Config, route Route, sdk SDKRetry) *boundRoute {
	b := &boundRoute{Route: route, retryer: newRetryer(sdk), pacer: newPacer(sdk)}
	b.client = bedrockruntime.NewFromConfig(cfg, func(o *bedrockruntime.Options) {
		// Converse brings its own retryer on each call. Nothing else is retried.
		o.Region, o.Retryer, o.RetryMaxAttempts = route.Region, aws.NopRetryer{}, 0
		b.transport = o.HTTPClient
		if reflect.TypeOf(o.EndpointResolverV2) == reflect.TypeOf(bedrockruntime.NewDefaultEndpointResolverV2()) {
			o.EndpointResolverV2 = &resolvedOnce{rules: o.EndpointResolverV2}
		}
	})
	return b
}

// resolvedOnce keeps the result of the SDK's endpoint rules, which are a sixth of
// the cost of a call. They depend only on the client's options, which never change.
type resolvedOnce struct {
	rules    bedrockruntime.EndpointResolverV2
	endpoint atomic.Pointer[endpoints.Endpoint]
}

func (r *resolvedOnce) ResolveEndpoint(ctx context.Context, params bedrockruntime.EndpointParameters) (endpoints.Endpoint, error) {
	if known := r.endpoint.Load(); known != nil {
		return *known, nil
	}
	endpoint, err := r.rules.ResolveEndpoint(ctx, params)
	if err == nil {
		r.endpoint.Store(new(endpoint))
	}
	return endpoint, err
}

// reservation is the most that one attempt can cost. Burndown is at least 1,
// so this also covers the service's first hold of input + maxTokens.
func (b *boundRoute) reservation(inputTokens int64, ceiling int32) int64 {
	return inputTokens + int64(ceiling)*b.Burndown
}

// bind returns a copy of input for this route. What the input already sets must
// fit what was tested, which is the primary route even when this is the fallback.
func (b *boundRoute) bind(input *bedrockruntime.ConverseInput, tested *boundRoute) (*bedrockruntime.ConverseInput, error) {
	if input == nil {
		return nil, errors.New("the input is nil")
	}
	var inference types.InferenceConfiguration
	if input.InferenceConfig != nil {
		inference = *input.InferenceConfig
	}
	ceiling := b.MaxTokens
	if inference.MaxTokens != nil {
		ceiling = min(ceiling, *inference.MaxTokens)
	}
	switch {
	case input.ModelId != nil && *input.ModelId != tested.Model:
		return nil, fmt.Errorf("the model is %s, but the route's is %s", *input.ModelId, tested.Model)
	case ceiling < 1 || aws.ToInt32(inference.MaxTokens) > tested.MaxTokens:
		return nil, fmt.Errorf("maxTokens is %d, but the route allows 1 to %d", *inference.MaxTokens, tested.MaxTokens)
	case input.ServiceTier != nil && string(input.ServiceTier.Type) != tested.Tier:
		return nil, fmt.Errorf("the service tier is %q, but the route's is %q", input.ServiceTier.Type, tested.Tier)
	case hasCachePoint(input) != b.Caching:
		return nil, fmt.Errorf("the route has caching: %t, so the input must have a cache point exactly if that is true", b.Caching)
	}

	bound := *input
	inference.MaxTokens = &ceiling
	bound.ModelId, bound.InferenceConfig, bound.ServiceTier = &b.Model, &inference, nil
	if tier := types.ServiceTierType(b.Tier); tier != types.ServiceTierTypeDefault {
		bound.ServiceTier = &types.ServiceTier{Type: tier}
	}
	return &bound, nil
}

func hasCachePoint(input *bedrockruntime.ConverseInput) bool {
	return has[*types.SystemContentBlockMemberCachePoint](input.System) ||
		input.ToolConfig != nil && has[*types.ToolMemberCachePoint](input.ToolConfig.Tools) ||
		slices.ContainsFunc(input.Messages, func(m types.Message) bool { return has[*types.ContentBlockMemberCachePoint](m.Content) })
}

func has[Member, Union any](blocks []Union) bool {
	return slices.ContainsFunc(blocks, func(block Union) bool {
		_, ok := any(block).(Member)
		return ok
	})
}
