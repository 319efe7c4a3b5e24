package capacity

// Result is a plan, and marshals as the command's JSON. Money is in the
// currency of the prices given.
type Result struct {
	Units Figure `json:"units"`
	// BoundBy is input, output, both or UNKNOWN.
	BoundBy  string   `json:"boundBy"`
	Headroom Figure   `json:"headroom"`
	Input    Limit    `json:"input"`
	Output   Limit    `json:"output"`
	Pipeline Pipeline `json:"pipelineEstimate"`
	Quota    Quota    `json:"quota"`
	Cost     Cost     `json:"cost"`
	// Missing lists the flags that would fill the UNKNOWN figures.
	Missing     []string `json:"missing"`
	Assumptions []string `json:"assumptions"`
}

// A Limit is one of a model unit's two limits, set against the peak.
type Limit struct {
	// TPM includes headroom, cached tokens and the high end of unknown usage.
	TPM     Figure `json:"tpm"`
	UnitTPM Figure `json:"unitTpm"`
	Exact   Figure `json:"exactUnits"`
	Units   Figure `json:"units"`
}

// Pipeline holds estimates that are true only of a steady pipeline.
type Pipeline struct {
	RPM Figure `json:"rpm"` // concurrency × 60 ÷ latency
	// Concurrency is what the peak needs, with headroom.
	Concurrency Figure `json:"concurrencyNeeded"`
}

// Quota holds what a request for more quota asks about.
type Quota struct {
	Steady Demand `json:"steady"` // the mean while there is traffic
	Peak   Demand `json:"peak"`
	// Surge is the factor on the peak's tokens for a busy minute of random arrivals, or 1.
	Surge Figure `json:"surge"`
	// TPM and RPM are the quotas to ask for, with that and headroom.
	TPM Figure `json:"tpm"`
	RPM Figure `json:"rpm"`
}

// Demand is one minute's traffic.
type Demand struct {
	RPM       Figure `json:"rpm"`
	InputTPM  Range  `json:"inputTpm"` // cache writes included
	OutputTPM Range  `json:"outputTpm"`
	// SettledTPM is input + output × burndown; HeldTPM is input + ceiling.
	SettledTPM Range  `json:"settledTpm"`
	HeldTPM    Figure `json:"heldTpm"`
}

// Cost is one month of 730 hours.
type Cost struct {
	Tasks       Figure             `json:"tasks"`
	Accepted    Figure             `json:"acceptedTasks"`
	OnDemand    Bill               `json:"onDemand"`
	Provisioned Bill               `json:"provisioned"`
	Fixed       Figure             `json:"fixed"`
	FixedCosts  map[string]float64 `json:"fixedCosts,omitempty"`
	// Cheaper is on demand, provisioned, neither, either (as unknown usage falls) or UNKNOWN.
	Cheaper string `json:"cheaper"`
	// BreakEven is the mean share of the peak at which the two cost the same.
	BreakEven Range `json:"breakEven"`

	// The rest is about provisioned units.
	BilledHours      Figure `json:"billedHours"`
	IdleHours        Figure `json:"idleHours"`
	IdleCost         Figure `json:"idleCost"`
	Utilisation      Range  `json:"utilisation"`
	CommitmentMonths Figure `json:"commitmentMonths"`
	Committed        Figure `json:"committed"`
}

// A Bill is one way to pay. Total adds the fixed costs to Model.
type Bill struct {
	Model            Range `json:"model"`
	ModelPerAccepted Range `json:"modelPerAcceptedTask"`
	Total            Range `json:"total"`
	TotalPerAccepted Range `json:"totalPerAcceptedTask"`
}
