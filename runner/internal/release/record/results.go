package record

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Results are the figures that the evidence gives. All are simulated, and none grows with the tasks.
type Results struct {
	Scripts []Script `json:"scripts"`
	// Load is the charter's workload under its worst refill rule.
	Load *Load `json:"load,omitempty"`
	// Objective and PlannedRate are the charter's, and 0 if it has none.
	Objective   float64      `json:"objective,omitempty"`
	PlannedRate float64      `json:"plannedRate,omitempty"`
	Probes      []Probe      `json:"probes,omitempty"`
	Exploration *Exploration `json:"exploration,omitempty"`
	// Failed has a few of the tasks that were not accepted.
	Failed []Timeline `json:"failed,omitempty"`
	// SDKs are those that named themselves on the wire.
	SDKs []string `json:"sdks,omitempty"`
}

// Script is what came of a fixture, or of one of the user's scripts.
type Script struct {
	Name     string          `json:"name"`
	Fixture  bool            `json:"fixture,omitempty"`
	Verdict  verdict.Verdict `json:"verdict"`
	Waived   string          `json:"waived,omitempty"`
	Tasks    int             `json:"tasks"`
	Attempts int             `json:"attempts"`
	// Late counts the replies that came after their task had stopped waiting.
	Late     int      `json:"late,omitempty"`
	Stop     *Stop    `json:"stop,omitempty"`
	Findings []string `json:"findings,omitempty"`
}

// Stop is the count of sends at a script's last Stop, and at its end.
type Stop struct {
	At       time.Duration `json:"atNs"`
	Before   int           `json:"before"`
	After    int           `json:"after"`
	InFlight []string      `json:"inFlight,omitempty"`
}

// Load is one workload's population.
type Load struct {
	Refill   string        `json:"refill"`
	Duration time.Duration `json:"durationNs"`
	// Rate is the tasks that really came in a minute.
	Rate          float64        `json:"rate"`
	Tasks         int            `json:"tasks"`
	Attempted     int            `json:"attempted"`
	Attempts      int            `json:"attempts"`
	OnTime        float64        `json:"onTime"`
	Dispositions  map[string]int `json:"dispositions"`
	Errors        map[string]int `json:"errors"`
	Losses        map[string]int `json:"losses"`
	TaskTimeP50   time.Duration  `json:"taskTimeP50Ns"`
	TaskTimeP99   time.Duration  `json:"taskTimeP99Ns"`
	FirstTokenP50 time.Duration  `json:"firstTokenP50Ns,omitempty"`
	FirstTokenP99 time.Duration  `json:"firstTokenP99Ns,omitempty"`
	QueueAgeMax   time.Duration  `json:"queueAgeMaxNs"`
	UnknownSends  int            `json:"unknownSends"`
	UnknownUnits  int64          `json:"unknownUnits"`
	// TPM is the quota less other consumers, and nil if none was enforced.
	TPM    *int64   `json:"tpm,omitempty"`
	Tokens []Tokens `json:"tokens"`
}

// Tokens is the mean use in a minute, from Minute until the next step.
type Tokens struct {
	Minute  int   `json:"minute"`
	Held    int64 `json:"held"`
	Settled int64 `json:"settled"`
}

// Probe is one rate that the sweep tried.
type Probe struct {
	Rate   float64 `json:"rate"`
	Refill string  `json:"refill"`
	Tasks  int     `json:"tasks"`
	OnTime float64 `json:"onTime"`
	// Lower is the one-sided 95% confidence bound on OnTime.
	Lower  float64 `json:"lower"`
	Passes bool    `json:"passes"`
	// Pilot is set on a short probe that only guided the search.
	Pilot bool `json:"pilot,omitempty"`
}

// Exploration is what was searched beyond the scripts.
type Exploration struct {
	Verdict      verdict.Verdict `json:"verdict"`
	Seed         uint64          `json:"seed"`
	Schedules    int             `json:"schedules"`
	Tasks        int             `json:"tasks"`
	Reached      []string        `json:"reached,omitempty"`
	NeverReached []string        `json:"neverReached,omitempty"`
	Without      []string        `json:"without,omitempty"`
	Finding      string          `json:"finding,omitempty"`
	// Script is the path of the shrunk failure, in the record's folder.
	Script string `json:"script,omitempty"`
}

// Timeline is one task's attempts. Times are from its intake.
type Timeline struct {
	Run         string        `json:"run"`
	Task        string        `json:"task"`
	Disposition string        `json:"disposition"`
	Reason      string        `json:"reason,omitempty"`
	Deadline    time.Duration `json:"deadlineNs"`
	// Answered is nil if the caller never was.
	Answered *time.Duration `json:"answeredNs,omitempty"`
	Attempts []Attempt      `json:"attempts,omitempty"`
}

// Attempt is one send.
type Attempt struct {
	Layer string        `json:"layer"`
	Sent  time.Duration `json:"sentNs"`
	// Ended is nil if the client got no reply.
	Ended   *time.Duration `json:"endedNs,omitempty"`
	Outcome string         `json:"outcome"`
}
