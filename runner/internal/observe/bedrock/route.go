package bedrock

import (
	"regexp"
	"strings"
	"time"

	"github.com/cutoff/cutoff/schema/models"
)

// Route is one model, with its latency.
type Route struct {
	Name          string
	Region, Model string
	// BaseModel is the model behind Model, where that is a profile.
	BaseModel string
	Burndown  int64
	Latency   Latency
	// MaxTokens is the highest ceiling that the model accepts, or 0 for any.
	MaxTokens int64
	// Pool is the index of the quotas that it draws on.
	Pool int
	// Family is what the model adds to a request, and Media the tokens that are declared for a kind of block.
	Family models.Family
	Media  map[string]int64
}

// Latency is base + per-token time, times a log-normal factor of sigma Spread.
type Latency struct {
	Base, PerOutputToken, PerInputToken time.Duration
	Spread                              float64
}

// findRoute goes by the model, and then by the Region. A model that is no route's draws on the first.
func (c *incoming) findRoute(routes []Route) {
	named := make([]int, 0, 2)
	for i := range routes {
		if routes[i].Model != c.Model {
			continue
		}
		if routes[i].Region == c.Region {
			named = append(named[:0], i)
			break
		}
		named = append(named, i)
	}
	if len(named) == 0 {
		c.family = new(models.FamilyOf(c.Model))
		c.media = routes[0].Media
		return
	}
	c.route = named[0]
	c.family = &routes[c.route].Family
	c.media = routes[c.route].Media
	if len(named) > 1 && c.Region == "" && routes[named[1]].Pool != routes[c.route].Pool {
		c.refuse("cutoff cannot tell which route this request is for: " +
			"the route and its fallback differ only in their Region, " +
			"and a bearer token names none. Sign the request with SigV4, for which any keys will do.")
	}
}

// systemProfile starts with a geography, and then a provider.
var systemProfile = regexp.MustCompile(`^[a-z-]+\.([a-z]+|ai21)\.`)

// checkCountable refuses what CountTokens does: anything but a base model's ID.
func (c *incoming) checkCountable() {
	if strings.HasPrefix(c.Model, "arn:") || systemProfile.MatchString(c.Model) {
		c.refuse("The provided model doesn't support counting tokens. " +
			"Give the base model's ID, and not a profile or an ARN.")
	}
}

// checkCeiling refuses a maxTokens above the model's highest. It goes by the model that
// the request names, since one that is no route's has limits of its own.
func (c *incoming) checkCeiling(routes []Route) {
	if c.NoCeiling {
		return
	}
	for _, route := range routes {
		if route.Model == c.Model && route.MaxTokens > 0 && c.MaxTokens > route.MaxTokens {
			// These are AWS's words, although it accepts the limit itself.
			c.refuse("The maximum tokens you requested exceeds the model limit of %d. "+
				"Try again with a maximum tokens value that is lower than %[1]d.", route.MaxTokens)
		}
	}
}
