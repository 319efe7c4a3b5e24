package live

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/cutoff/cutoff/schema"
)

// identityTimeout leaves time for a credential process that asks its user something.
const identityTimeout = 2 * time.Minute

// connection reaches the endpoints that the charter names, as one checked caller.
type connection struct {
	aws    aws.Config
	caller *caller
}

// connect is the first step that may touch the network. It refuses an endpoint
// override before it asks for credentials.
func connect(ctx context.Context, c *schema.Charter, grant *schema.Grant, reads bool) (*connection, error) {
	x := c.Exercise
	// Loading asks the metadata service for a Region or a defaults mode unless it has both.
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(c.Route.Region),
		config.WithDefaultsMode(aws.DefaultsModeLegacy), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("the AWS configuration cannot be loaded: %w", err)
	}

	// Each client knows best what the environment and the profile would make it use.
	r := &refusals{file: c.File}
	expect := func(field, named string, configured *string) {
		same := configured == nil || strings.TrimSuffix(*configured, "/") == strings.TrimSuffix(named, "/")
		r.unless(same, "exercise."+field, "does not name %s, which an AWS_ENDPOINT_URL variable "+
			"or the AWS profile sets", origin(aws.ToString(configured)))
	}
	expect("endpoint", x.Endpoint, bedrockruntime.NewFromConfig(cfg).Options().BaseEndpoint)
	expect("stsEndpoint", x.STSEndpoint, sts.NewFromConfig(cfg).Options().BaseEndpoint)
	if reads {
		expect("quotasEndpoint", x.QuotasEndpoint, servicequotas.NewFromConfig(cfg).Options().BaseEndpoint)
		expect("metricsEndpoint", x.MetricsEndpoint, cloudwatch.NewFromConfig(cfg).Options().BaseEndpoint)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	cfg.ServiceOptions = append(cfg.ServiceOptions, func(_ string, options any) { pin(x, options) })

	who := &caller{source: cfg.Credentials, sts: sts.NewFromConfig(cfg), grant: grant, failed: func(error) {}}
	ctx, cancel := context.WithTimeout(ctx, min(identityTimeout, time.Until(x.Expires)))
	defer cancel()
	if _, err := who.Retrieve(ctx); err != nil {
		return nil, err
	}
	cfg.Credentials = who
	return &connection{cfg, who}, nil
}

// origin leaves out any password or token in a URL.
func origin(endpoint string) string {
	if u, err := url.Parse(endpoint); err == nil && u.Host != "" {
		return fmt.Sprintf("%q", u.Scheme+"://"+u.Host+u.Path)
	}
	return "the endpoint"
}

func pin(x *schema.Exercise, options any) {
	named := func(endpoint string) *string {
		if endpoint == "" {
			return nil
		}
		return &endpoint
	}
	switch o := options.(type) {
	case *bedrockruntime.Options:
		// The client would prefer AWS_BEARER_TOKEN_BEDROCK, whose owner STS has not checked.
		o.BaseEndpoint = named(x.Endpoint)
		o.BearerAuthTokenProvider = nil
		o.AuthSchemePreference = []string{"sigv4"}
	case *sts.Options:
		o.BaseEndpoint = named(x.STSEndpoint)
	case *servicequotas.Options:
		o.BaseEndpoint = named(x.QuotasEndpoint)
	case *cloudwatch.Options:
		o.BaseEndpoint = named(x.MetricsEndpoint)
	}
}

// caller gives out only credentials that STS has matched to the grant, and
// checks again whenever they are renewed.
type caller struct {
	source aws.CredentialsProvider
	sts    *sts.Client
	grant  *schema.Grant
	// failed hears of credentials that could not be had or did not match.
	failed func(error)

	mu       sync.Mutex
	key      string
	identity identity
}

func (c *caller) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := c.source.Retrieve(ctx)
	if err != nil {
		err = fmt.Errorf("there are no AWS credentials: %w", err)
	} else {
		err = c.check(ctx, keys)
	}
	if err == nil {
		return keys, nil
	}
	if ctx.Err() == nil {
		c.failed(err)
	}
	return aws.Credentials{}, err
}

func (c *caller) check(ctx context.Context, keys aws.Credentials) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.key != "" && c.key == keys.AccessKeyID {
		return nil
	}
	out, err := c.sts.GetCallerIdentity(ctx, nil, func(o *sts.Options) {
		o.Credentials = credentials.StaticCredentialsProvider{Value: keys}
	})
	if err != nil {
		return fmt.Errorf("STS could not confirm the caller: %w", err)
	}
	id := identity{aws.ToString(out.Account), aws.ToString(out.Arn)}
	if err := id.coveredBy(c.grant); err != nil {
		return err
	}
	c.key = keys.AccessKeyID
	c.identity = id
	return nil
}
