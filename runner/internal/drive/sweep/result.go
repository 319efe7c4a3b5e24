package sweep

import (
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// NoLimit is what limits a rate that was the highest one tried.
const NoLimit objective.Cause = "none"

// Result is what a sweep found, and marshals as the command's JSON.
type Result struct {
	// Verdict is pass if some rate can be promised, and any planned one is within it.
	Verdict verdict.Verdict `json:"verdict"`
	Basis   string          `json:"basis"`
	Subject string          `json:"subject"`
	Seed    uint64          `json:"seed"`
	// Partial is set if the sweep was interrupted.
	Partial   bool             `json:"partial,omitempty"`
	Objective schema.Objective `json:"objective"`
	Deadline  schema.Duration  `json:"deadline"`
	within    string

	// Rate is the tasks a minute that can be promised: 0 if no rate passes, and nil if it is not known.
	Rate *float64 `json:"rate"`
	// RateOf says which rate of the workload that is: "steady", "peak" or "mean".
	RateOf string `json:"rateOf"`
	// Provisional is the best rate seen by a sweep that does not pass. It is no promise.
	Provisional float64         `json:"provisional,omitempty"`
	LimitedBy   objective.Cause `json:"limitedBy"`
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
	Unsound     *Unsound          `json:"unsound,omitempty"`
	Gaps        []verdict.Finding `json:"gaps,omitempty"`
	Assumptions []string          `json:"assumptions"`
}

// Planned sets the charter's own rate beside the one found.
type Planned struct {
	Rate float64 `json:"rate"`
	// Fits is set only if the planned rate can be promised.
	Fits bool `json:"fits"`
	// Fix says what would settle it, if it is not known whether it fits.
	Fix string `json:"fix,omitempty"`
	// Headroom is found ÷ planned − 1.
	Headroom float64 `json:"headroom"`
	// Slowdown estimates the largest factor on latency under which the planned rate still passes.
	Slowdown float64 `json:"slowdown,omitempty"`
	// FlippedBy is what fails beyond Slowdown, or NoLimit if that was the largest factor tried.
	FlippedBy objective.Cause `json:"flippedBy,omitempty"`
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
	Job    load.Job      `json:"job"`
	Result *tally.Result `json:"result"`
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
	Purpose Purpose `json:"purpose"`
	Rate    float64 `json:"rate"`
	objective.Trial
	Slowdown float64 `json:"slowdown,omitempty"`
	// Set, with Refill and a run's seed, makes cutoff load repeat that run.
	Set  []string    `json:"set"`
	Runs []Replicate `json:"runs"`

	// Tasks and what follows leave out any warm-up.
	Tasks  int     `json:"tasks"`
	OnTime float64 `json:"onTime"`
	// Lower is the one-sided 95% confidence bound on OnTime.
	Lower  float64                 `json:"lower"`
	Losses map[objective.Cause]int `json:"losses"`
	// Unmet has the findings that do not pass, but for the shares on time.
	Unmet objective.Checks `json:"unmet,omitempty"`
	// Exceeds names a limit that this rate would use up if it were kept up.
	Exceeds objective.Cause `json:"exceeds,omitempty"`
	// SettledTPM is what the main route settles in a minute, on average.
	SettledTPM float64 `json:"settledTpm"`
	Passes     bool    `json:"passes"`

	observed []objective.Run
	tooBusy  string
	// anyRefill is set if no rule would have throttled a request in any of its runs.
	anyRefill bool
	checks    objective.Checks
	// overload is about 1 where the objective is just met, and guides the search.
	overload float64
	// fill is SettledTPM as a share of the quota.
	fill float64
}

// Evidence is what the probe can be judged again from.
func (p *Probe) Evidence() objective.Probe {
	return objective.Probe{Rate: p.Rate, Trial: p.Trial, Pilot: p.Purpose != Bound, Runs: p.observed}
}

// Evidence has that of each probe that looked for the rate.
func (r *Result) Evidence() []objective.Probe {
	probes := []objective.Probe{}
	for _, p := range r.Probes {
		if p.Purpose == Pilot || p.Purpose == Bound {
			probes = append(probes, p.Evidence())
		}
	}
	return probes
}

// Replicate is one seed of a probe.
type Replicate struct {
	Seed uint64 `json:"seed"`
	objective.Count
}
