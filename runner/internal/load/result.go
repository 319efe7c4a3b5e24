package load

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Simulated is the basis of every figure from the inert Bedrock.
const Simulated = "simulated"

// Result is what came of one workload, and marshals as the command's JSON.
type Result struct {
	Verdict verdict.Verdict `json:"verdict"`
	Basis   string          `json:"basis"`
	Subject string          `json:"subject"`
	Seed    uint64          `json:"seed"`
	// Refill is the rule that the figures are for, and Refills has each rule that was run.
	Refill  string  `json:"refill"`
	Refills []Brief `json:"refills,omitempty"`
	// Partial is set if the run ended before the workload did.
	Partial bool `json:"partial,omitempty"`
	// Duration is how long tasks kept arriving.
	Duration time.Duration `json:"durationNs"`

	Figures
	Slices       []Group       `json:"slices,omitempty"`
	Classes      []Group       `json:"classes,omitempty"`
	Phases       []Phase       `json:"phases,omitempty"`
	Disturbances []Disturbance `json:"disturbances,omitempty"`
	Gauges
	Backlog Backlog `json:"backlog"`
	// Routes has the main route, and then any fallback.
	Routes []Route `json:"routes"`
	// Timeline has the main route's tokens, in at most 1,440 steps of StepMinutes.
	Timeline    []Step `json:"timeline"`
	StepMinutes int    `json:"stepMinutes"`

	// Checks sets each objective beside what was seen.
	Checks []Check `json:"checks"`
	// Broken counts the tasks that broke each rule, and Violations has the first breaches.
	Broken     map[rules.Rule]int `json:"broken"`
	Violations []rules.Violation  `json:"violations"`
	// Problems are what was wrong with the run or the subject, and Gaps what the charter leaves unknown.
	Problems    []Problem `json:"problems,omitempty"`
	Gaps        []Problem `json:"gaps,omitempty"`
	Notes       []string  `json:"notes,omitempty"`
	Assumptions []string  `json:"assumptions"`
}

// Rate is the tasks offered in a minute.
func (r *Result) Rate() float64 { return float64(r.Tasks) / r.minutes() }

// minutes gives a second to a trace whose rows share one instant.
func (r *Result) minutes() float64 { return max(r.Duration, time.Second).Minutes() }

// Brief is the outcome under one refill rule.
type Brief struct {
	Refill  string          `json:"refill"`
	Verdict verdict.Verdict `json:"verdict"`
	OnTime  float64         `json:"onTime"`
}

// Figures describe a set of tasks.
type Figures struct {
	Tasks int `json:"tasks"`
	// Dispositions add up to Tasks.
	Dispositions map[string]int `json:"dispositions"`
	// OnTime is accepted ÷ Tasks, and 0 if there are none.
	OnTime float64 `json:"onTime"`
	// Degraded counts the application's own fallback answers, which are never accepted.
	Degraded int `json:"degraded"`
	// ByFallback counts the accepted tasks whose last send took the fallback route.
	ByFallback int `json:"byFallback"`
	// Losses has the cause of each task that was not accepted.
	Losses map[Cause]int `json:"losses"`

	Attempted int            `json:"attempted"`
	Attempts  int            `json:"attempts"`
	Layers    map[string]int `json:"layers"`
	// Errors counts the errors that clients got, by type, and Causes splits each type by why.
	Errors map[string]int            `json:"errors"`
	Causes map[string]map[string]int `json:"causes"`
	// RetryQuota counts the tasks whose caller was told that the SDK's retry bucket was empty.
	RetryQuota int `json:"retryQuota"`

	// TaskTime runs from intake to the answer, for tasks that were sent. QueueAge
	// runs from delivery to the first send, or to the answer if there was none.
	TaskTime Spread `json:"taskTime"`
	QueueAge Spread `json:"queueAge"`

	Usage   Usage    `json:"usage"`
	Unknown Exposure `json:"unknown"`
}

// Accepted counts the tasks that were on time.
func (f *Figures) Accepted() int { return f.Dispositions["accepted"] }

// Spread has percentiles within 0.1%, and the exact maximum.
type Spread struct {
	P50 time.Duration `json:"p50Ns"`
	P95 time.Duration `json:"p95Ns"`
	P99 time.Duration `json:"p99Ns"`
	Max time.Duration `json:"maxNs"`
}

// Usage sums the replies that reported theirs.
type Usage struct {
	Sends      int   `json:"sends"`
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cacheRead"`
	CacheWrite int64 `json:"cacheWrite"`
	// Units is what they cost in quota.
	Units int64 `json:"units"`
	// Time is how long they took, together.
	Time time.Duration `json:"timeNs"`
}

// Exposure is the sends whose usage no client learned, and the units that they keep reserved.
type Exposure struct {
	Sends int   `json:"sends"`
	Units int64 `json:"units"`
}

// Group is a slice or a class.
type Group struct {
	Name string `json:"name"`
	Figures
}

// Phase has the figures of the tasks that arrived in it.
type Phase struct {
	Group
	Start    time.Duration `json:"startNs"`
	Duration time.Duration `json:"durationNs"`
	Gauges
}

// Gauges are the levels seen while tasks were arriving.
type Gauges struct {
	// Queue counts the tasks that the subject has, but has neither sent nor answered.
	Queue Gauge `json:"queueDepth"`
	// Concurrency counts the requests that a client is still connected for.
	Concurrency Gauge `json:"concurrency"`
}

// Gauge is a level's mean over time, and its peak.
type Gauge struct {
	Mean float64 `json:"mean"`
	Peak int     `json:"peak"`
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

// Route is the use of one route's quota, as the service saw it.
type Route struct {
	Name      string `json:"name"`
	Sends     int    `json:"sends"`
	Throttled int    `json:"throttled"`
	Served    int    `json:"served"`
	// Held is input + ceiling, and Settled is input + output × burndown, over the requests served.
	Held    int64 `json:"held"`
	Settled int64 `json:"settled"`
	// Day is what would be settled in 24 hours of this workload, with what other consumers draw.
	Day int64 `json:"projectedDay"`
	// The quotas are nil where none is enforced. Others is the tokens a minute that other consumers draw.
	TPM    *int64 `json:"tpm"`
	RPM    *int64 `json:"rpm"`
	Daily  *int64 `json:"daily"`
	Others int64  `json:"otherConsumers"`
}

const dayMinutes = 24 * 60

// Fills gives the share of each enforced quota that the route's use takes, if it is spread over minutes and kept up.
func (r Route) Fills(minutes float64) map[Cause]float64 {
	fills := map[Cause]float64{}
	fill := func(cause Cause, need float64, quota *int64, others int64) {
		if quota != nil {
			fills[cause] = need / minutes / max(float64(*quota-others), 1e-3)
		}
	}
	fill(TPMSettled, float64(r.Settled), r.TPM, r.Others)
	fill(RPM, float64(r.Served), r.RPM, 0)
	fill(Daily, float64(r.Settled)*dayMinutes, r.Daily, r.Others*dayMinutes)
	return fills
}

// Step sums a stretch of the run. Tasks count at their intake, and tokens at their send.
type Step struct {
	Minute    int   `json:"minute"`
	Tasks     int   `json:"tasks"`
	Accepted  int   `json:"accepted"`
	Sends     int   `json:"sends"`
	Throttled int   `json:"throttled"`
	Held      int64 `json:"held"`
	Settled   int64 `json:"settled"`
}

// Check is one objective. Times are in seconds.
type Check struct {
	// Name is the objective's field, and Of the disturbance that it was applied to.
	Name    string          `json:"name"`
	Of      string          `json:"of,omitempty"`
	Verdict verdict.Verdict `json:"verdict"`
	Limit   float64         `json:"limit"`
	Seen    float64         `json:"seen"`
	// Text says the same in a line.
	Text string `json:"text"`
}

// Problem is a reason for a verdict other than pass.
type Problem struct {
	Verdict verdict.Verdict `json:"verdict"`
	Message string          `json:"message"`
	// Fix is the command or the charter line that would clear it.
	Fix string `json:"fix,omitempty"`
}
