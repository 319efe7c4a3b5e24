package objective

import "time"

// Run is all that one run of a workload showed about the objective.
type Run struct {
	Seed uint64 `json:"seed"`
	// Duration is how long tasks kept arriving, and Offered how many came, in any warm-up too.
	Duration time.Duration `json:"durationNs"`
	Offered  int           `json:"offered"`
	// Rate is the tasks a minute of a run at one rate, and 0 for phases or a trace.
	Rate float64 `json:"rate,omitempty"`
	// Parts has the tasks that count.
	Parts []Part `json:"parts"`
	// Clustering is how many times more the losses vary over the run than independent ones would.
	Clustering float64 `json:"clustering,omitempty"`

	QueueAge     time.Duration `json:"queueAgeNs,omitempty"`
	Disturbances []Disturbance `json:"disturbances,omitempty"`
	// Longest is the most that a task took, and 0 if that is not known.
	Longest time.Duration `json:"longestNs,omitempty"`

	// Pools follows the charter's. It is empty if the service's side was not seen.
	Pools []Use `json:"pools,omitempty"`
	// Units is what the run drew from the local allocation.
	Units   int64   `json:"units,omitempty"`
	Backlog Backlog `json:"backlog,omitzero"`
}

// Count is some tasks, and how many of them were on time.
type Count struct {
	Tasks    int `json:"tasks"`
	Accepted int `json:"accepted"`
}

// Part is the tasks of one class that arrived in one phase.
type Part struct {
	Phase   string `json:"phase,omitempty"`
	Offline bool   `json:"offline,omitempty"`
	Count
	// Troubled counts those that were lost to injected errors, which may be a later phase's.
	Troubled int `json:"troubled,omitempty"`
}

// Total sums the parts.
func (r *Run) Total() Count { return r.count(func(Part) bool { return true }) }

func (r *Run) count(has func(Part) bool) (sum Count) {
	for _, p := range r.Parts {
		if has(p) {
			sum.Tasks += p.Tasks
			sum.Accepted += p.Accepted
		}
	}
	return sum
}

// minutes is the time that the run's use is spread over. At one rate it follows from
// the tasks that came, which keeps chance out of the mean.
func (r *Run) minutes() float64 {
	if r.Rate > 0 {
		return float64(r.Offered) / r.Rate
	}
	// A trace's rows may share one instant.
	return max(r.Duration, time.Second).Minutes()
}

// Use is what the requests that one pool served cost its quotas.
type Use struct {
	Requests int   `json:"requests"`
	Settled  int64 `json:"settled"`
}

// Disturbance is a stretch of trouble, and what followed it.
type Disturbance struct {
	Name  string        `json:"name"`
	Start time.Duration `json:"startNs"`
	End   time.Duration `json:"endNs"`
	// Watched is how long tasks kept arriving, undisturbed, after End.
	Watched time.Duration `json:"watchedNs"`
	// Recovery is the time from End until new tasks met the objective again. It is nil if that was not seen.
	Recovery *time.Duration `json:"recoveryNs"`
	// LastLoss is the time from End until losses were furthest beyond the objective, recovery or none.
	LastLoss time.Duration `json:"lastLossNs"`
	// Lost tasks were not accepted, and Replayed ones were sent again, from Start until the recovery.
	Lost     int `json:"lost"`
	Replayed int `json:"replayed"`
}
