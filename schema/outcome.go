package schema

// Outcome is what one script observed, as #Outcome describes it. A field that
// was not observed is left out.
type Outcome struct {
	// Total has tasks, attempted, attempts, releases, degraded, pending and each disposition.
	Total map[string]int         `json:"total"`
	Tasks map[string]TaskOutcome `json:"tasks"`
	// Allocation has reserved, unknown, spent and, under a limit on units, free.
	Allocation map[string]int64 `json:"allocation"`
	// Guard has before, after and inflight, once there has been a Stop.
	Guard map[string]int `json:"guard,omitempty"`
}

// TaskOutcome is one task's part of an [Outcome].
type TaskOutcome struct {
	Disposition string    `json:"disposition,omitempty"`
	Reason      string    `json:"reason,omitempty"`
	Attempts    int       `json:"attempts"`
	Elapsed     *Duration `json:"elapsed,omitempty"`
	ElapsedMs   *float64  `json:"elapsedMs,omitempty"`
	Releases    int       `json:"releases"`
	Errors      []string  `json:"errors"`
	Text        *string   `json:"text,omitempty"`
}
