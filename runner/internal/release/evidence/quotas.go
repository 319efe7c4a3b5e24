package evidence

import (
	"fmt"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/awsdata"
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
	for _, route := range c.Routes() {
		for kind, quota := range route.Quotas.All() {
			q := Quota{Quota: quota, Field: route.QuotasField + "." + kind, Kind: kind}
			q.Foreign = awsdata.Foreign(route.Target, kind, quota.Name)
			if age := quota.Age(now); age < 0 {
				q.Stale = "collected in the future"
			} else if age > freshDays*24*time.Hour {
				q.Stale = fmt.Sprintf("collected over %d days ago", freshDays)
			}
			all = append(all, q)
		}
	}
	return all
}
