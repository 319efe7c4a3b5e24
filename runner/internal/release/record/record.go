// Package record is the stored result of a check, as #Record in schema.cue
// documents it. It holds no prompt, answer, credential or account number.
package record

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// Unknown stands for whatever was not observed.
const Unknown = "UNKNOWN"

// Record is one configuration's evidence, and the decision on it.
type Record struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Digest  string    `json:"digest"`
	Created time.Time `json:"created"`
	Tool    string    `json:"tool"`
	// Charter is a path from the record's folder, and Scripts are paths from the charter's.
	Charter string   `json:"charter"`
	Scripts []string `json:"scripts,omitempty"`

	Task    string `json:"task,omitempty"`
	Subject string `json:"subject"`
	Route   string `json:"route"`
	// Promise is the objective and the deadline, such as "99% within 15s".
	Promise string `json:"promise"`
	Clock   string `json:"clock"`
	Seed    uint64 `json:"seed"`

	Decision    Decision           `json:"decision"`
	Checks      []verdict.Check    `json:"checks"`
	Inputs      []Input            `json:"inputs"`
	Assumptions []string           `json:"assumptions,omitempty"`
	Challenges  []schema.Challenge `json:"challenges,omitempty"`
	Results     Results            `json:"results"`
	// Live is nil, and so UNKNOWN, until an exercise has observed the service.
	Live      *Live     `json:"live,omitempty"`
	Worksheet []Section `json:"worksheet"`
	// Files has the SHA-256 of every other file in the folder, by its path there.
	Files map[string]string `json:"files"`
}

// The kinds of decision.
const (
	Bounded  = "bounded envelope"
	Narrower = "narrower retest"
	Rejected = "rejected configuration"
	Held     = "held evidence"
)

// Where a rate comes from.
const (
	FromSweep = "sweep"
	FromLoad  = "load"
)

// Decision is what the evidence supports.
type Decision struct {
	Verdict verdict.Verdict `json:"verdict"`
	Kind    string          `json:"kind"`
	// Rate is set only in a bounded envelope. Any other decision may have a Provisional one, which is no promise.
	Rate        float64 `json:"rate,omitempty"`
	Provisional float64 `json:"provisional,omitempty"`
	RateFrom    string  `json:"rateFrom,omitempty"`
	RateOf      string  `json:"rateOf,omitempty"`
	LimitedBy   string  `json:"limitedBy,omitempty"`
	// Lasts is set if the rate was shown only for a job of that length.
	Lasts         time.Duration `json:"lastsNs,omitempty"`
	Expires       time.Time     `json:"expires"`
	Next          string        `json:"next"`
	LastSupported *Supported    `json:"lastSupported,omitempty"`
}

// Supported is a configuration that had a bounded envelope.
type Supported struct {
	// Configuration is a short hash of its inputs.
	Configuration string    `json:"configuration"`
	Created       time.Time `json:"created"`
	Expires       time.Time `json:"expires"`
	Rate          float64   `json:"rate"`
}

// The bases of an input, beside [Unknown].
const (
	Measured = "measured"
	Default  = "default"
	Assumed  = "assumed"
)

// The names, and starts of names, of the inputs that are not charter fields.
const (
	SubjectInput  = "subject under test"
	RevisionInput = "application revision"
	TraceInput    = "trace"
	ToolInput     = "cutoff"
	SDKInput      = "SDK "
	FixtureInput  = "fixture "
	ScriptInput   = "script "
)

// Input is one thing that the result is bound to.
type Input struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Basis string `json:"basis"`
}

// Section is one part of the worksheet.
type Section struct {
	Title  string  `json:"title"`
	Fields []Field `json:"fields"`
}

// Field has what is known, and what is not.
type Field struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	Unknown []Gap  `json:"unknown,omitempty"`
}

// Gap is something that is UNKNOWN.
type Gap struct {
	What     string `json:"what"`
	Owner    string `json:"owner"`
	Prevents string `json:"prevents"`
}
