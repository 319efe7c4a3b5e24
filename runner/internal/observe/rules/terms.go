package rules

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Terms are the charter's promises, as the rules need them.
type Terms struct {
	Deadline time.Duration `json:"deadlineNs"`
	// OfflineDeadline, if set, is that of offline tasks.
	OfflineDeadline time.Duration `json:"offlineDeadlineNs,omitempty"`
	// FirstToken, if set, is how long after its intake an interactive task's caller must have the first text.
	FirstToken time.Duration `json:"firstTokenNs,omitempty"`
	// IdleTimeout, if set, is the longest silence in a stream that is waited out.
	IdleTimeout time.Duration `json:"idleTimeoutNs,omitempty"`
	// Reserve is allowance + validation + margin. It is 0 for a subject that is not held to them.
	Reserve        time.Duration `json:"reserveNs"`
	AttemptTimeout time.Duration `json:"attemptTimeoutNs,omitempty"`
	Linger         time.Duration `json:"lingerNs"`
	MaxAttempts    int           `json:"maxAttempts"`
	Calls          int           `json:"calls"`
	StopReasons    []string      `json:"stopReasons"`
	// RealAnswer is set if the charter gives the model's answer, so that an application has no excuse for dropping it.
	RealAnswer bool `json:"realAnswer,omitempty"`
	// Routes has the route, and then the approved fallback if there is one.
	Routes      []Route       `json:"routes"`
	Units       *int64        `json:"units,omitempty"`
	Window      time.Duration `json:"windowNs,omitempty"`
	Concurrency *int          `json:"concurrency,omitempty"`
	// Tolerance is how far a time may be off before it counts. It is zero on the virtual clock.
	Tolerance time.Duration `json:"toleranceNs,omitempty"`
}

// Route is a binding that requests may have.
type Route struct {
	Name      string `json:"name"`
	Region    string `json:"region"`
	Model     string `json:"model"`
	MaxTokens int64  `json:"maxTokens"`
	Burndown  int64  `json:"burndown"`
	Tier      string `json:"tier"`
	Caching   bool   `json:"caching"`
}

// Units is what input and output tokens cost on the route.
func (r *Route) Units(input, output int64) int64 { return wire.Units(input, output, r.Burndown) }

// Route gives the one of that name, or else the main one.
func (t *Terms) Route(name string) *Route {
	for i := range t.Routes {
		if t.Routes[i].Name == name {
			return &t.Routes[i]
		}
	}
	return &t.Routes[0]
}

// CostliestAnswer is the most that the output of one attempt can cost, on any route.
func (t *Terms) CostliestAnswer() (units int64) {
	for _, route := range t.Routes {
		units = max(units, route.Units(0, route.MaxTokens))
	}
	return units
}

// TermsOf gives those in the header of a saved log.
func TermsOf(header wire.SavedHeader) (terms Terms, err error) {
	if json.Unmarshal(header.Terms, &terms) != nil || len(terms.Routes) == 0 {
		return terms, errors.New("the log's terms are missing or damaged")
	}
	if header.Version == 1 {
		// Its routes had only their order.
		for i := range terms.Routes {
			terms.Routes[i].Name = wire.FallbackRoute
		}
		terms.Routes[0].Name = wire.MainRoute
	}
	return terms, nil
}
