package tally

import (
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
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
	// AnyRefill is set in a sweep's run that no rule would have throttled.
	AnyRefill bool `json:"anyRefill,omitempty"`
	// Partial is set if the run ended before the workload did.
	Partial bool `json:"partial,omitempty"`
	// Unmodelled is set if the service refused a call that it has no model of, so the figures show nothing.
	Unmodelled bool `json:"unmodelled,omitempty"`
	// Duration is how long tasks kept arriving.
	Duration time.Duration `json:"durationNs"`

	Figures
	Slices       []Group                 `json:"slices,omitempty"`
	Classes      []Group                 `json:"classes,omitempty"`
	Phases       []Phase                 `json:"phases,omitempty"`
	Disturbances []objective.Disturbance `json:"disturbances,omitempty"`
	// Parts splits the tasks by phase and class at once.
	Parts []objective.Part `json:"parts,omitempty"`
	// Overrun is the sends that could not finish before their task's cutoff, and what they cost.
	Overrun Exposure `json:"overrun"`
	// FromRequest is set if the subject is not told of any wait before it gets a task.
	FromRequest bool `json:"fromRequest,omitempty"`
	// Compute is the real time that the subject took for each task, which a virtual clock did not count.
	// TooBusy says why its cores could not keep that up, if they could not.
	Compute time.Duration `json:"computeNs,omitempty"`
	TooBusy string        `json:"tooBusy,omitempty"`
	Gauges
	Backlog objective.Backlog `json:"backlog"`
	// Routes has the main route, and then any fallback.
	Routes []Route `json:"routes"`
	// Timeline has the main route's tokens, in at most 1,440 steps of StepMinutes.
	Timeline    []Step `json:"timeline"`
	StepMinutes int    `json:"stepMinutes"`

	// Checks sets each objective beside what was seen.
	Checks objective.Checks `json:"checks"`
	// Broken counts the tasks that broke each rule, and Violations has the first breaches.
	Broken     map[rules.Rule]int `json:"broken"`
	Violations []rules.Violation  `json:"violations"`
	// Problems are what was wrong with the run or the subject, and Gaps what the charter leaves unknown.
	Problems    []verdict.Finding `json:"problems,omitempty"`
	Gaps        []verdict.Finding `json:"gaps,omitempty"`
	Notes       []string          `json:"notes,omitempty"`
	Assumptions []string          `json:"assumptions"`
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
	Losses map[objective.Cause]int `json:"losses"`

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
	// FirstToken runs from intake until the caller had the first text. It covers the tasks
	// that streamed, or all that had any text if the charter has task.firstToken.
	FirstToken Spread `json:"firstToken,omitzero"`

	Usage Usage `json:"usage"`
	// Unknown is the sends whose usage no client learned, and the units that they keep reserved.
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

// Exposure is some sends that bought nothing, and their quota units.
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

// Stretch is some steps together.
type Stretch struct {
	Step
	// Minutes is how long tasks arrived in it, and at least 1.
	Minutes float64
}

// Fold gives the timeline in at most so many stretches.
func (r *Result) Fold(most int) []Stretch {
	return r.stretchesOf(max((len(r.Timeline)+most-1)/most, 1))
}

func (r *Result) stretchesOf(size int) (stretches []Stretch) {
	for steps := range slices.Chunk(r.Timeline, size) {
		sum := Step{Minute: steps[0].Minute}
		for _, step := range steps {
			sum.Tasks += step.Tasks
			sum.Accepted += step.Accepted
			sum.Sends += step.Sends
			sum.Throttled += step.Throttled
			sum.Held += step.Held
			sum.Settled += step.Settled
		}
		left := (r.Duration - time.Duration(sum.Minute)*time.Minute).Minutes()
		stretches = append(stretches, Stretch{sum, max(min(float64(len(steps)*r.StepMinutes), left), 1)})
	}
	return stretches
}
