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
