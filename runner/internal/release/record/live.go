package record

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// LiveDir is the folder, within a record's, that has the evidence of its live exercise.
const LiveDir = "live"

// Live is what an authorised exercise saw, in one window and with one subject.
type Live struct {
	Verdict verdict.Verdict `json:"verdict"`
	// Basis is "observed", or "rehearsal" if the endpoints were not AWS's own.
	Basis   string    `json:"basis"`
	Subject string    `json:"subject"`
	From    time.Time `json:"from"`
	Until   time.Time `json:"until"`
	// Scope says in words what it is evidence of.
	Scope  string      `json:"scope"`
	Phases []LivePhase `json:"phases"`
}

// Observed reports whether there was an exercise, and on AWS.
func (l *Live) Observed() bool { return l != nil && l.Basis == "observed" }

// LivePhase sets each run of a phase beside what the simulation predicted.
type LivePhase struct {
	Name      string          `json:"name"`
	Gates     verdict.Verdict `json:"gates"`
	Predicted LiveFigures     `json:"predicted"`
	Runs      []LiveFigures   `json:"runs"`
}

// LiveFigures are the main figures of one run, simulated or live.
type LiveFigures struct {
	Tasks       int           `json:"tasks"`
	OnTime      float64       `json:"onTime"`
	Attempts    int           `json:"attempts"`
	TaskTimeP50 time.Duration `json:"taskTimeP50Ns"`
	TaskTimeP95 time.Duration `json:"taskTimeP95Ns"`
}
