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

	"github.com/cutoff/cutoff/envelope/internal/core"
)

// routeClient is the SDK client that reaches one route.
type routeClient struct {
	*bedrockruntime.Client
	route     Route
	transport bedrockruntime.HTTPClient
	retryer   aws.RetryerV2
	// pacer is nil unless the retryer is adaptive.
	pacer *core.Pacer
}

func newRouteClient(cfg aws.Config, route Route, sdk SDKRetry) *routeClient {
	c := &routeClient{route: route, retryer: newRetryer(sdk)}
	if sdk.Mode == "adaptive" {
		c.pacer = core.NewPacer()
	}
	c.Client = bedrockruntime.NewFromConfig(cfg, func(o *bedrockruntime.Options) {
		// Converse brings its own retryer on each call. Nothing else is retried.
		o.Region = route.Region
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0
		c.transport = o.HTTPClient
		if reflect.TypeOf(o.EndpointResolverV2) == reflect.TypeOf(bedrockruntime.NewDefaultEndpointResolverV2()) {
			o.EndpointResolverV2 = &resolvedOnce{rules: o.EndpointResolverV2}
		}
	})
	return c
}

// resolvedOnce keeps the result of the SDK's endpoint rules, which are a sixth of
// the cost of a call. They depend only on the client's options, which never change.
type resolvedOnce struct {
	rules    bedrockruntime.EndpointResolverV2
	endpoint atomic.Pointer[endpoints.Endpoint]
}

func (r *resolvedOnce) ResolveEndpoint(
	ctx context.Context, params bedrockruntime.EndpointParameters,
) (endpoints.Endpoint, error) {
	if known := r.endpoint.Load(); known != nil {
		return *known, nil
	}
	endpoint, err := r.rules.ResolveEndpoint(ctx, params)
	if err == nil {
		r.endpoint.Store(new(endpoint))
	}
	return endpoint, err
}

// bind returns a copy of input for a route. What the input already sets must
// fit what was tested, which is the main route even on the fallback.
func bind(input *bedrockruntime.ConverseInput, route, tested *Route) (*bedrockruntime.ConverseInput, error) {
	if input == nil {
		return nil, errors.New("the input is nil")
	}
	var inference types.InferenceConfiguration
	if input.InferenceConfig != nil {
		inference = *input.InferenceConfig
	}
	ceiling := route.MaxTokens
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
	case hasCachePoint(input) != route.Caching:
		return nil, fmt.Errorf("the route has caching: %t, so the input must have a cache point "+
			"exactly if that is true", route.Caching)
	}

	bound := *input
	inference.MaxTokens = &ceiling
	bound.ModelId = &route.Model
	bound.InferenceConfig = &inference
	bound.ServiceTier = nil
	if tier := types.ServiceTierType(route.Tier); tier != types.ServiceTierTypeDefault {
		bound.ServiceTier = &types.ServiceTier{Type: tier}
	}
	return &bound, nil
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
