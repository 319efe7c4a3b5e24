package bedrock

import (
	"sort"
	"time"
)

const outageMessage = "Bedrock is unable to process your request."

// Condition is the state of the main route from a time until the next condition.
type Condition struct {
	From time.Duration
	// Slowdown is a factor on the latency of the requests that start in the condition.
	Slowdown float64
	// CapacityErrors is the share of requests that get a 503.
	CapacityErrors float64
	// Outage gives every request a 503, those already running included.
	Outage bool
}

// SetConditions sets what becomes of unscripted requests over time. The conditions must be in order.
func (b *Bedrock) SetConditions(conditions []Condition) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conditions = conditions
}

func (b *Bedrock) conditionAt(now time.Duration, route *Route) (current Condition, later []Condition) {
	current = Condition{Slowdown: 1}
	// A route on the same quotas is the same model in the same Region.
	if route.Pool > 0 {
		return current, nil
	}
	next := sort.Search(len(b.conditions), func(i int) bool { return b.conditions[i].From > now })
	if next > 0 {
		current = b.conditions[next-1]
	}
	return current, b.conditions[next:]
}

func firstOutage(conditions []Condition, before time.Duration) (at time.Duration, found bool) {
	for _, s := range conditions {
		if s.From >= before {
			break
		}
		if s.Outage {
			return s.From, true
		}
	}
	return 0, false
}
