package sweep

import (
	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// NoLimit is what limits a rate that was the highest one tried.
const NoLimit load.Cause = "none"

// Result is what a sweep found, and marshals as the command's JSON.
type Result struct {
	// Verdict is pass if some rate can be promised. Whether the planned one is among them is in Planned.
	Verdict verdict.Verdict `json:"verdict"`
	Basis   string          `json:"basis"`
	Subject string          `json:"subject"`
	Seed    uint64          `json:"seed"`
	// Partial is set if the sweep was interrupted.
	Partial   bool             `json:"partial,omitempty"`
	Objective schema.Objective `json:"objective"`
	Deadline  schema.Duration  `json:"deadline"`

	// Rate is the tasks a minute that can be promised: 0 if no rate passes, and nil if it is not known.
	Rate *float64 `json:"rate"`
	// RateOf says which rate of the workload that is: "steady", "peak" or "mean".
	RateOf string `json:"rateOf"`
	// Provisional is the best rate seen by a sweep that does not pass. It is no promise.
	Provisional float64    `json:"provisional,omitempty"`
	LimitedBy   load.Cause `json:"limitedBy"`
	// Refill is the rule that set the rate.
	Refill string `json:"refill"`
	// At is the probe that bounds the rate, and Above the lowest that failed.
	At    *Probe `json:"at,omitempty"`
	Above *Probe `json:"above,omitempty"`

	Planned *Planned `json:"planned,omitempty"`
	Ceiling *Ceiling `json:"ceiling,omitempty"`
	// Variants has a sweep for each combination of the varied settings.
	Variants []Variant `json:"variants,omitempty"`
	// Probes has every probe, in the order made.
	Probes []*Probe `json:"probes"`

	// Unsound is the run that ended the sweep, by a broken rule or a fault.
	Unsound     *Unsound       `json:"unsound,omitempty"`
	Gaps        []load.Problem `json:"gaps,omitempty"`
	Assumptions []string       `json:"assumptions"`
}

// Planned sets the charter's own rate beside the one found.
type Planned struct {
	Rate float64 `json:"rate"`
	// Fits is set only if the planned rate can be promised.
	Fits bool `json:"fits"`
	// Headroom is found ÷ planned − 1.
	Headroom float64 `json:"headroom"`
	// Slowdown estimates the largest factor on latency under which the planned rate still passes.
	Slowdown float64 `json:"slowdown,omitempty"`
	// FlippedBy is what fails beyond Slowdown, or NoLimit if that was the largest factor tried.
	FlippedBy load.Cause `json:"flippedBy,omitempty"`
}

// Ceiling estimates what a lower route.maxTokens would give.
type Ceiling struct {
	MaxTokens int64   `json:"maxTokens"`
	Rate      float64 `json:"rate"`
	// Cut is the share of answers that are longer.
	Cut float64 `json:"cut"`
}

// Variant is the sweep of the charter with Set applied.
type Variant struct {
	Set []string `json:"set"`
	*Result
}

// Unsound is a run, and the job that repeats it.
type Unsound struct {
	Job    load.Job     `json:"job"`
	Result *load.Result `json:"result"`
}

// Purpose is what a probe is for. Only a Bound is judged by its confidence bound.
type Purpose string

// The purposes.
const (
	Pilot        Purpose = "pilot"
	Bound        Purpose = "bound"
	Slower       Purpose = "slowdown"
	LowerCeiling Purpose = "ceiling"
)

// Probe is one rate, run under several seeds.
type Probe struct {
	Purpose  Purpose `json:"purpose"`
	Rate     float64 `json:"rate"`
	Refill   string  `json:"refill"`
	Slowdown float64 `json:"slowdown,omitempty"`
	// Set, with Refill and a run's seed, makes cutoff load repeat that run.
	Set  []string    `json:"set"`
	Runs []Replicate `json:"runs"`

	// Tasks and what follows leave out any warm-up.
	Tasks  int     `json:"tasks"`
	OnTime float64 `json:"onTime"`
	// Lower is the one-sided 95% confidence bound on OnTime.
	Lower  float64            `json:"lower"`
	Losses map[load.Cause]int `json:"losses"`
	// Unmet has the first failure of each objective other than onTime.
	Unmet []load.Check `json:"unmet,omitempty"`
	// Exceeds names a limit that this rate would use up if it were kept up.
	Exceeds load.Cause `json:"exceeds,omitempty"`
	// SettledTPM is what the main route settles in a minute, on average.
	SettledTPM float64 `json:"settledTpm"`
	Passes     bool    `json:"passes"`

	// strain is about 1 where the objective is just met, and guides the search.
	strain float64
	// fill is SettledTPM as a share of the quota.
	fill float64
}

// Replicate is one seed of a probe.
type Replicate struct {
	Seed     uint64 `json:"seed"`
	Tasks    int    `json:"tasks"`
	Accepted int    `json:"accepted"`
}
