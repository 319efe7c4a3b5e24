package envelope

import (
	"context"
	"fmt"
	"reflect"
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
		// Each call to a model brings its own retryer. Nothing else is retried.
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

// asked is what a request already sets, in any operation.
type asked struct {
	model      *string
	ceiling    *int32
	tier       types.ServiceTierType
	cachePoint bool
}

// ceilingOn gives the ceiling for a call's route. What is set must fit what was
// tested, which is the main route even on the fallback.
func (a asked) ceilingOn(c *call) (int32, error) {
	tested := &c.delivery.Config.Route
	ceiling := c.Route.MaxTokens
	if a.ceiling != nil {
		ceiling = min(ceiling, *a.ceiling)
	}
	switch {
	case a.model != nil && *a.model != tested.Model:
		return 0, fmt.Errorf("the model is %s, but the route's is %s", *a.model, tested.Model)
	case ceiling < 1 || aws.ToInt32(a.ceiling) > tested.MaxTokens:
		return 0, fmt.Errorf("maxTokens is %d, but the route allows 1 to %d", *a.ceiling, tested.MaxTokens)
	case a.tier != "" && string(a.tier) != tested.Tier:
		return 0, fmt.Errorf("the service tier is %q, but the route's is %q", a.tier, tested.Tier)
	case a.cachePoint != c.Route.Caching:
		return 0, fmt.Errorf("the route has caching: %t, so the input must have a cache point "+
			"exactly if that is true", c.Route.Caching)
	}
	return ceiling, nil
}

// tier is empty for the default, which is not sent.
func (c *call) tier() types.ServiceTierType {
	tier := types.ServiceTierType(c.Route.Tier)
	if tier == types.ServiceTierTypeDefault {
		return ""
	}
	return tier
}
