package evidence

import (
	"fmt"
	"time"

	"github.com/cutoff/cutoff/runner/internal/imports"
	"github.com/cutoff/cutoff/schema"
)

// freshDays is how long a reading of a quota counts as measured.
const freshDays = 90

// Quota is one of a charter's quotas, and what keeps it from being a measurement of its route.
type Quota struct {
	schema.Quota
	// Field is its path in the charter, and Kind the last part of that.
	Field, Kind string
	// Foreign says what its name is for, if that is not this route. Stale says what is wrong with its date.
	Foreign, Stale string
}

// Measured reports whether it is a recent, applied value of the route's own quota.
func (q Quota) Measured() bool { return q.Source == "applied" && q.Foreign == "" && q.Stale == "" }

// Quotas lists those of the route and of any fallback, as they stand at now.
func Quotas(c *schema.Charter, now time.Time) (all []Quota) {
	add := func(prefix string, target schema.Target, quotas schema.Quotas) {
		for i, quota := range []schema.Quota{quotas.TPM, quotas.RPM, quotas.Daily, quotas.OtherConsumers} {
			kind := []string{"tpm", "rpm", "daily", "otherConsumers"}[i]
			q := Quota{Quota: quota, Field: prefix + kind, Kind: kind, Foreign: imports.Foreign(target, kind, quota.Name)}
			if age := quota.Age(now); age < 0 {
				q.Stale = "collected in the future"
			} else if age > freshDays*24*time.Hour {
				q.Stale = fmt.Sprintf("collected over %d days ago", freshDays)
			}
			all = append(all, q)
		}
	}
	add("quotas.", c.Route.Target, c.Quotas)
	if f := c.Route.Fallback; f != nil {
		add("route.fallback.quotas.", f.Target, f.Quotas)
	}
	return all
}
