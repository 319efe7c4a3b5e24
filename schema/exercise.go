package schema

import "time"

// Exercise is the authority for a live run. An empty field is UNKNOWN, and permits nothing.
type Exercise struct {
	Owner     string    `json:"owner,omitempty"`
	StopOwner string    `json:"stopOwner,omitempty"`
	Isolation string    `json:"isolation,omitempty"`
	Read      *Grant    `json:"read,omitempty"`
	Invoke    *Grant    `json:"invoke,omitempty"`
	Caps      *Caps     `json:"caps,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	Endpoint  string    `json:"endpoint,omitempty"`
	Corpus    []string  `json:"corpus,omitempty"`

	STSEndpoint     string `json:"stsEndpoint,omitempty"`
	QuotasEndpoint  string `json:"quotasEndpoint,omitempty"`
	MetricsEndpoint string `json:"metricsEndpoint,omitempty"`

	Prices     *Prices         `json:"prices,omitempty"`
	QuotaShare float64         `json:"quotaShare"`
	StopAfter  StopAfter       `json:"stopAfter"`
	Phases     []ExercisePhase `json:"phases,omitempty"`
}

// Prices are those of a million tokens. A nil one is UNKNOWN.
type Prices struct {
	Input      float64  `json:"input"`
	Output     float64  `json:"output"`
	CacheRead  *float64 `json:"cacheRead,omitempty"`
	CacheWrite *float64 `json:"cacheWrite,omitempty"`
}

// StopAfter is how much trouble within one minute ends an exercise.
type StopAfter struct {
	CapacityErrors int `json:"capacityErrors"`
	Misses         int `json:"misses"`
}

// ExercisePhase is one step of an exercise. A zero setting is that of the step before.
type ExercisePhase struct {
	Name        string   `json:"name"`
	Duration    Duration `json:"duration"`
	Rate        float64  `json:"rate,omitempty"`
	Input       *Size    `json:"input,omitempty"`
	MaxTokens   int32    `json:"maxTokens,omitempty"`
	Concurrency int      `json:"concurrency,omitempty"`
}

// Grant is one permission, for exactly these models, Region, account and caller.
type Grant struct {
	Approver string   `json:"approver"`
	Account  string   `json:"account"`
	Caller   string   `json:"caller"`
	Region   string   `json:"region"`
	Models   []string `json:"models"`
}

// Caps are the most that an exercise may use.
type Caps struct {
	Calls    int      `json:"calls"`
	Tokens   int64    `json:"tokens"`
	Spend    float64  `json:"spend"`
	Duration Duration `json:"duration"`
}
