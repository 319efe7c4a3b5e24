package schema

import (
	"cmp"
	"slices"
	"strings"
)

// Pool is one set of AWS's quotas, on which one route or several draw.
type Pool struct {
	Quotas
	// Field is where the charter has the quotas.
	Field, Region string
}

// Pools lists the sets of quotas, in the order of the routes that first draw on them.
func (c *Charter) Pools() (pools []Pool) {
	for _, route := range c.Routes() {
		if route.Pool < len(pools) {
			pools[route.Pool].Quotas = stricter(pools[route.Pool].Quotas, route.Quotas)
		} else {
			pools = append(pools, Pool{route.Quotas, route.QuotasField, route.Region})
		}
	}
	return pools
}

// sharesPool reports whether the fallback has the main route's model, kind of routing, Region and account.
func (c *Charter) sharesPool() bool {
	return c.mayShare() && c.Route.meteredAs() == c.Route.Fallback.meteredAs()
}

func (c *Charter) mayShare() bool {
	fallback := c.Route.Fallback
	own := cmp.Or(c.Route.arnAccount(), c.Route.Account)
	other := fallback.arnAccount()
	return fallback.Region == c.Route.Region && (own == "" || other == "" || own == other)
}

// HiddenModel names a route's model field if that holds an application profile, which
// reveals no model, while it matters whether the two routes share a pool.
func (c *Charter) HiddenModel() (field string) {
	switch fallback := c.Route.Fallback; {
	case fallback == nil || !c.mayShare() || c.sharesPool():
		return ""
	case isApplicationProfile(c.Route.Model):
		return "route.model"
	case isApplicationProfile(fallback.Model):
		return "route.fallback.model"
	}
	return ""
}

func isApplicationProfile(id string) bool {
	return strings.Contains(id, ":application-inference-profile/")
}

// meteredAs is the ID of the model or system profile whose quotas the target draws on.
// An application profile adds no capacity to the one that it wraps.
func (t Target) meteredAs() string {
	id := t.WireModel()
	if isApplicationProfile(id) {
		id = t.Model
	}
	return id[strings.LastIndexByte(id, '/')+1:]
}

func (t Target) arnAccount() string {
	const accountPart = 4
	parts := strings.Split(t.WireModel(), ":")
	if parts[0] != "arn" || len(parts) <= accountPart {
		return ""
	}
	return parts[accountPart]
}

// stricter joins two statements of one pool's quotas.
func stricter(a, b Quotas) Quotas {
	pick := func(x, y Quota, prefer int) Quota {
		if x.Unknown() || y.Value != nil && (x.Value == nil || cmp.Compare(*y.Value, *x.Value) == prefer) {
			return y
		}
		return x
	}
	const lower, higher = -1, 1
	return Quotas{
		pick(a.TPM, b.TPM, lower), pick(a.RPM, b.RPM, lower), pick(a.Daily, b.Daily, lower), pick(a.OtherConsumers,
			b.OtherConsumers, higher),
	}
}

// Metered reports whether any quota by the minute is enforced.
func (c *Charter) Metered() bool {
	return slices.ContainsFunc(c.Pools(), func(p Pool) bool { return p.TPM.Value != nil || p.RPM.Value != nil })
}

// Refills lists the refill rules that a load must be run under, the likeliest to be
// worst first. With no quota by the minute they are all alike, and one is enough.
func (c *Charter) Refills() []string {
	switch {
	case c.Service.Refill != "worst":
		return []string{c.Service.Refill}
	case c.Metered():
		return []string{"sliding", "fixed", "bucket"}
	}
	return []string{"sliding"}
}

// ReachesFallback reports whether there is a fallback that some retry can move to.
func (c *Charter) ReachesFallback() bool {
	r := c.Retry
	retries := r.App.Attempts*r.Worker.Attempts - 1
	f := c.Route.Fallback
	return f != nil && f.After < r.MaxAttempts && f.After <= retries*r.SDK.Attempts*r.Gateway.Attempts
}

// HasBatch reports whether the allocation is a fixed number of units, which never refills.
func (c *Charter) HasBatch() bool {
	return c.Allocation.Units != nil && c.Allocation.Window.Duration == 0
}
