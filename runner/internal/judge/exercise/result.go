package exercise

import (
	"math"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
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
	Problems []verdict.Finding  `json:"problems"`
	Notes    []string           `json:"notes,omitempty"`

	// StoppedBy is known only to the process that ran the exercise.
	StoppedBy string `json:"stoppedBy,omitempty"`

	// Unread is set if the ledger could not be read, which leaves Used and Unknown UNKNOWN.
	Unread bool `json:"-"`
	// Sends are in order of time, and LastCutoff is the latest of a task with an attempt that has no reply.
	Sends      []*Send   `json:"-"`
	LastCutoff time.Time `json:"-"`
}

// NewResult is that of an exercise of which nothing has been read yet.
func NewResult(m *Manifest) *Result {
	return &Result{
		Format:        resultFormat,
		Version:       Version,
		Verdict:       verdict.Pass,
		Basis:         BasisOf(m.Charter.Exercise),
		Subject:       subjectName,
		Configuration: Configuration(m.Charter),
		Caps:          CapsOf(m.Charter.Exercise),
		Problems:      []verdict.Finding{},
		Unread:        true,
	}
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

// Figures are what a simulation and a live run both give, as [tally.Figures] defines them.
type Figures struct {
	Tasks        int            `json:"tasks"`
	OnTime       float64        `json:"onTime"`
	Attempts     int            `json:"attempts"`
	Dispositions map[string]int `json:"dispositions"`
	Errors       map[string]int `json:"errors"`
	TaskTime     tally.Spread   `json:"taskTime"`
	FirstToken   tally.Spread   `json:"firstToken,omitzero"`
	QueueAge     time.Duration  `json:"longestQueueAgeNs"`
}

// Brief gives the part of a tally's figures that an exercise shows.
func Brief(f tally.Figures) Figures {
	return Figures{
		Tasks:        f.Tasks,
		OnTime:       f.OnTime,
		Attempts:     f.Attempts,
		Dispositions: f.Dispositions,
		Errors:       f.Errors,
		TaskTime:     f.TaskTime,
		FirstToken:   f.FirstToken,
		QueueAge:     f.QueueAge.Max,
	}
}

// Tolerance says when a live run and its simulation agree.
const Tolerance = "the same tasks, the on-time share within 5 points, attempts within 10%, " +
	"and the median task time within 10% + 100ms"

func (f *Figures) agreesWith(predicted *Figures) bool {
	return f.Tasks == predicted.Tasks && math.Abs(f.OnTime-predicted.OnTime) <= 0.05 &&
		math.Abs(float64(f.Attempts-predicted.Attempts)) <= 0.1*float64(predicted.Attempts) &&
		(f.TaskTime.P50-predicted.TaskTime.P50).Abs() <= predicted.TaskTime.P50/10+100*time.Millisecond
}

// Find records a finding, and worsens the verdict to match.
func (r *Result) Find(outcome verdict.Verdict, format string, args ...any) {
	r.Problems = append(r.Problems, verdict.Findingf(outcome, format, args...))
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
