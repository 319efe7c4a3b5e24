package record

import "github.com/cutoff/cutoff/runner/internal/verdict"

// Judgement is the gate's answer, and marshals as the command's JSON.
type Judgement struct {
	Verdict verdict.Verdict `json:"verdict"`
	Subject string          `json:"subject"`
	// Charter is the file that today's inputs were read from.
	Charter string `json:"charter,omitempty"`
	Promise string `json:"promise,omitempty"`
	// Scripts names those of the user's that were run. It is nil if the evidence cannot say.
	Scripts  []string        `json:"scripts"`
	Decision Decision        `json:"decision"`
	Caveats  []string        `json:"caveats,omitempty"`
	Checks   []verdict.Check `json:"checks"`
	Changes  []Change        `json:"changes,omitempty"`
	// Retest lists the parts that need a new test.
	Retest []string `json:"retest,omitempty"`
	Notes  []string `json:"notes,omitempty"`
}

// Change is an input that differs. Was or Now is empty if it was added or removed.
type Change struct {
	Name string `json:"name"`
	Was  string `json:"was"`
	Now  string `json:"now"`
}
