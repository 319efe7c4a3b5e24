package envelope

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cutoff/cutoff/envelope/internal/core"
	"github.com/cutoff/cutoff/schema/models"
)

// settings add to the core's all that the SDK needs.
type settings struct {
	*core.Settings
	// clients has one for each route, by its name.
	clients map[string]*routeClient
	// overheads bounds what any route's model adds to a request.
	overheads models.Family
}

func newSettings(cfg aws.Config, config Config) (*settings, error) {
	decided, err := core.NewSettings(config)
	if err != nil {
		return nil, err
	}
	if cfg.Region != "" && cfg.Region != config.Route.Region {
		const format = "envelope: the AWS configuration is for %s, but the route was tested in %s"
		return nil, fmt.Errorf(format, cfg.Region, config.Route.Region)
	}
	s := &settings{Settings: decided, clients: map[string]*routeClient{}}
	for _, route := range s.Routes {
		s.clients[route.Name] = newRouteClient(cfg, route.Route, config.Retry.SDK)
		s.overheads = models.Costlier(s.overheads, overheadsOf(route.Route))
	}
	return s, nil
}

// inherit keeps the SDK's retry bucket and rate limiter where their configuration is unchanged.
func (s *settings) inherit(old *settings) {
	if s.Config.Retry.SDK != old.Config.Retry.SDK {
		return
	}
	for name, client := range s.clients {
		if earlier := old.clients[name]; earlier != nil && earlier.route == client.route {
			s.clients[name] = earlier
		}
	}
}
