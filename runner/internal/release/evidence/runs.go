// Package evidence keeps what a check observed: the folder, the logs in it, and
// the inputs that they are bound to.
package evidence

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// Names within the folder.
const (
	RunsFile = "runs.json"
	TestsDir = "tests"
	LoadDir  = "load"
	FoundDir = "found"
)

const runsVersion = 2

// Runs says what was run, and holds what the logs cannot: unmet expectations, a
// subject's faults, and the counts of runs too many to log.
type Runs struct {
	Version int `json:"version"`
	// Charter has references in place of its private values.
	Charter *schema.Charter `json:"charter"`
	Subject Subject         `json:"subject"`
	// Sources has the hash of each file in the application's revision, and Unmatched the patterns that found none.
	Sources   map[string]string `json:"sources,omitempty"`
	Unmatched []string          `json:"unmatched,omitempty"`
	// Written has the files that are left out of Sources because the check wrote them.
	Written []string `json:"written,omitempty"`
	Exports []Export `json:"exports,omitempty"`
	// Fatal has the charter's own arithmetic, where it shows that no task can succeed.
	Fatal []string `json:"fatal,omitempty"`
	// Moved names the inputs that changed while the check ran, and MovedFiles the files among them.
	Moved      []string `json:"moved,omitempty"`
	MovedFiles []string `json:"movedFiles,omitempty"`

	Scripts     []Script            `json:"scripts"`
	Loads       []Load              `json:"loads,omitempty"`
	Sweep       *Sweep              `json:"sweep,omitempty"`
	Exploration *record.Exploration `json:"exploration,omitempty"`
}

// Subject is how the application was run.
type Subject struct {
	// Kind is empty if the envelope stood in.
	Kind string `json:"kind"`
	// Virtual is set for a process that ran on a virtual clock.
	Virtual bool `json:"virtual,omitempty"`
	// Module is the folder of a Go subject's go.mod, from the charter's.
	Module string `json:"module,omitempty"`
}

// Clock is the one that it ran on.
func (s Subject) Clock() clock.Clock {
	if s.Virtual {
		return clock.For(true, "")
	}
	return clock.For(s.IsProcess(), "the record says so")
}

// IsProcess reports whether the subject was a program of its own.
func (s Subject) IsProcess() bool { return s.Kind == "process" || s.Kind == "http" }

// Script is one script's run.
type Script struct {
	Name    string `json:"name"`
	Fixture bool   `json:"fixture,omitempty"`
	// Log is the path of its logs, less the suffix. It is empty if the subject never started.
	Log        string            `json:"log,omitempty"`
	Ledger     bool              `json:"ledger,omitempty"`
	Problems   []verdict.Finding `json:"problems,omitempty"`
	Violations []rules.Violation `json:"violations,omitempty"`
}

// Load is one run of the charter's workload.
type Load struct {
	Refill string `json:"refill"`
	// Log is empty if the run gave no figures.
	Log    string `json:"log,omitempty"`
	Ledger bool   `json:"ledger,omitempty"`
	// Duration is the planned one.
	Duration time.Duration     `json:"durationNs"`
	Tasks    int               `json:"tasks"`
	Accepted int               `json:"accepted"`
	Problems []verdict.Finding `json:"problems,omitempty"`
	// Breaches are those that the run itself was sure of.
	Breaches []string `json:"breaches,omitempty"`
}

// Sweep is the rate that a sweep arrived at, and the probes behind it.
type Sweep struct {
	// Rate is 0 if none passed.
	Rate      float64           `json:"rate"`
	RateOf    string            `json:"rateOf"`
	Planned   float64           `json:"planned,omitempty"`
	LimitedBy string            `json:"limitedBy,omitempty"`
	Problems  []verdict.Finding `json:"problems,omitempty"`
	Probes    []objective.Probe `json:"probes"`
}

// Write stores the runs in dir.
func (r *Runs) Write(dir string) error {
	r.Version = runsVersion
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, RunsFile), []byte(text.PrintableJSON(string(data))+"\n"), 0o666)
}

// ReadRuns loads the runs in dir.
func ReadRuns(dir string) (*Runs, error) {
	data, err := os.ReadFile(filepath.Join(dir, RunsFile))
	if err != nil {
		return nil, err
	}
	r := new(Runs)
	err = json.Unmarshal(data, r)
	switch {
	case err != nil:
	case r.Version != runsVersion:
		err = fmt.Errorf("version %d is unknown; this build reads version %d", r.Version, runsVersion)
	case r.Charter == nil || len(r.Loads) > 0 && r.Charter.Workload == nil ||
		r.Sweep != nil && r.Charter.Objective == nil:
		err = errors.New("the charter is missing or incomplete")
	default:
		return r, nil
	}
	return nil, fmt.Errorf("%s: %w", RunsFile, err)
}
