package schema

import (
	"cmp"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
)

// NamedRoute is one of the routes that a task may call, with all that the charter says of it.
type NamedRoute struct {
	// Name is what logs and scripts call it.
	Name string
	Target
	Quotas Quotas
	// Latency is its own, and nil if the charter gives it none.
	Latency *Latency
	// Pool is the index, in [Charter.Pools], of the quotas that it draws on.
	Pool int
	// The fields say where the charter has the route, its quotas and its latency.
	Field, QuotasField, LatencyField string
}

// Routes lists the main route, and then any fallback.
func (c *Charter) Routes() []NamedRoute {
	routes := []NamedRoute{{
		Name:         ledger.MainRoute,
		Target:       c.Route.Target,
		Quotas:       c.Quotas,
		Latency:      c.Service.Latency,
		Field:        "route",
		QuotasField:  "quotas",
		LatencyField: "service.latency",
	}}
	fallback := c.Route.Fallback
	if fallback == nil {
		return routes
	}
	second := NamedRoute{
		Name:         ledger.FallbackRoute,
		Target:       fallback.Target,
		Quotas:       fallback.Quotas,
		Latency:      fallback.Latency,
		Field:        "route.fallback",
		QuotasField:  "route.fallback.quotas",
		LatencyField: "route.fallback.latency",
	}
	if !c.sharesPool() {
		second.Pool = 1
	}
	return append(routes, second)
}

// RouteNames lists the names of [Charter.Routes].
func (c *Charter) RouteNames() (names []string) {
	for _, route := range c.Routes() {
		names = append(names, route.Name)
	}
	return names
}

// LatencyOf is a route's own latency, or else the service's. It is nil if there is neither.
func (c *Charter) LatencyOf(route NamedRoute) *Latency {
	return cmp.Or(route.Latency, c.Service.Latency)
}

// Units is what input and output tokens cost in quota. Input counts cache writes, and not cache reads.
func (t Target) Units(input, output int64) int64 {
	return (&envelope.Route{Burndown: t.Burndown}).Units(input, output)
}

// Reservation is the most that one attempt with that input can cost.
func (t Target) Reservation(input int64) int64 { return t.Units(input, int64(t.MaxTokens)) }
