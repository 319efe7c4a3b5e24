package live

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

const (
	resultFormat = "cutoff-live"
	subjectName  = "envelope"
)

// Result is what an exercise's ledger shows. It holds for its window, and for envelope, only.
type Result struct {
	Format  string          `json:"format"`
	Version int             `json:"version"`
	Verdict verdict.Verdict `json:"verdict"`
	Basis   string          `json:"basis"`
	Subject string          `json:"subject"`
	// Configuration is the charter's [Configuration].
	Configuration string    `json:"configuration"`
	Start         time.Time `json:"start,omitzero"`
	End           time.Time `json:"end,omitzero"`

	Phases []PhaseResult `json:"phases"`
	// Used counts a send of UNKNOWN usage at its worst case, and Unknown is that part of it.
	Caps    Cost `json:"caps"`
	Used    Cost `json:"used"`
	Unknown Cost `json:"unknown"`
	// Stops has the ledger's boundaries.
	Stops    []*ledger.Boundary `json:"stops"`
	Problems []verdict.Problem  `json:"problems"`
	Notes    []string           `json:"notes,omitempty"`

	// StoppedBy and Reading are known only to the process that ran the exercise.
	StoppedBy string   `json:"stoppedBy,omitempty"`
	Reading   *Reading `json:"reading,omitempty"`

	// lost is set if the ledger could not be read, which leaves Used and Unknown UNKNOWN.
	lost  bool
	sends []*send
	// lastCutoff is the latest of a task with an attempt that has no reply.
	lastCutoff time.Time
}

// MarshalJSON gives null for a use that is UNKNOWN.
func (r *Result) MarshalJSON() ([]byte, error) {
	type plain Result
	if !r.lost {
		return json.Marshal((*plain)(r))
	}
	return json.Marshal(struct {
		*plain
		Used    *Cost `json:"used"`
		Unknown *Cost `json:"unknown"`
	}{plain: (*plain)(r)})
}

// PhaseResult sets what was seen of a phase beside what the simulation predicted.
type PhaseResult struct {
	Phase
	// Gates is unverified until one run of the phase has ended uninterrupted.
	Gates     verdict.Verdict `json:"gates"`
	Predicted Figures         `json:"predicted"`
	// Runs has one entry for each time that the phase was begun.
	Runs []*Run `json:"runs"`
	// Agrees is set if the last run was whole and within [Tolerance] of the prediction.
	Agrees bool `json:"agrees"`
	// Enough is set if the last run had the tasks and the time to show the objective.
	Enough bool `json:"enough"`
}

// Figures are what a simulation and a live run both give, as [load.Figures] defines them.
type Figures struct {
	Tasks        int            `json:"tasks"`
	OnTime       float64        `json:"onTime"`
	Attempts     int            `json:"attempts"`
	Dispositions map[string]int `json:"dispositions"`
	Errors       map[string]int `json:"errors"`
	TaskTime     load.Spread    `json:"taskTime"`
	QueueAge     time.Duration  `json:"longestQueueAgeNs"`
}

// Tolerance says when a live run and its simulation agree.
const Tolerance = "the same tasks, the on-time share within 5 points, attempts within 10%, and the median task time within 10% + 100ms"

func (f *Figures) agreesWith(predicted *Figures) bool {
	return f.Tasks == predicted.Tasks && math.Abs(f.OnTime-predicted.OnTime) <= 0.05 &&
		math.Abs(float64(f.Attempts-predicted.Attempts)) <= 0.1*float64(predicted.Attempts) &&
		(f.TaskTime.P50-predicted.TaskTime.P50).Abs() <= predicted.TaskTime.P50/10+100*time.Millisecond
}

// Run is one unbroken stretch of a phase.
type Run struct {
	Figures
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Interrupted counts the tasks that a Stop or a crash ended.
	Interrupted int `json:"interrupted"`
	// Of those, Missed are known to have had no answer by their cutoffs, and Undecided may not have had.
	Missed    int `json:"interruptedAndMissed"`
	Undecided int `json:"interruptedAndUnknown"`
	// Input and Output are the mean tokens of a successful reply.
	Input  float64 `json:"input"`
	Output float64 `json:"output"`

	// replies counts the successful ones with usage, and unmeasured those without.
	replies, unmeasured  int
	taskTimes            []time.Duration
	trouble              trouble
	interactive, offline fates
}

func (r *Result) problem(outcome verdict.Verdict, format string, args ...any) {
	r.Problems = append(r.Problems, verdict.Problem{Verdict: outcome, Message: fmt.Sprintf(format, args...)})
	r.Verdict = r.Verdict.Worse(outcome)
}

// FirstProblem is the first reason for the verdict, and empty for a pass.
func (r *Result) FirstProblem() string {
	for _, p := range r.Problems {
		if p.Verdict == r.Verdict {
			return p.Message
		}
	}
	return ""
}
