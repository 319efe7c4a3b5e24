// Package explain tells one task's story from saved logs: each attempt, the
// arithmetic behind each decision, and why a result was or was not released.
package explain

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/text"
)

const unknown = "UNKNOWN"

// Options narrow or help the search.
type Options struct {
	// Run picks one run by name.
	Run string
	// Wire tells what the inert Bedrock saw, even where there is a ledger.
	Wire bool
	// Terms serve a wire log that does not hold its own.
	Terms *rules.Terms
}

// Explanation has a story for each task that had the ID.
type Explanation struct {
	Task    string   `json:"task"`
	Stories []*Story `json:"stories"`
	Notes   []string `json:"notes,omitempty"`
}

// Story is one task in one run.
type Story struct {
	Run string `json:"run"`
	// From is "ledger" or "wire".
	From      string   `json:"from"`
	Files     []string `json:"files"`
	Simulated bool     `json:"simulated"`
	// Intake is unset in a story from a wire log, which has no calendar time.
	Intake      time.Time     `json:"intake,omitzero"`
	Deadline    time.Duration `json:"deadlineNs,omitempty"`
	Revision    string        `json:"revision,omitempty"`
	Disposition string        `json:"disposition"`
	Reason      string        `json:"reason,omitempty"`
	Released    bool          `json:"released"`
	// Decision says why a result was or was not released.
	Decision string    `json:"decision"`
	Attempts []Attempt `json:"attempts"`
	Steps    []Step    `json:"steps"`
	Notes    []string  `json:"notes,omitempty"`
}

// Attempt is one send and its outcome.
type Attempt struct {
	Number    int           `json:"number"`
	Layer     string        `json:"layer,omitempty"`
	Elapsed   time.Duration `json:"elapsedNs"`
	MaxTokens int64         `json:"maxTokens"`
	// Reserved is 0 if it is not known.
	Reserved   int64  `json:"reserved,omitempty"`
	Replied    bool   `json:"replied"`
	Late       bool   `json:"late,omitempty"`
	Error      string `json:"error,omitempty"`
	RequestID  string `json:"requestId,omitempty"`
	StopReason string `json:"stopReason,omitempty"`
	// Usage is the reply's counts, or "UNKNOWN".
	Usage any `json:"usage"`
}

// Step is one event, in words.
type Step struct {
	Elapsed time.Duration `json:"elapsedNs"`
	Time    time.Time     `json:"time,omitzero"`
	Kind    string        `json:"kind"`
	Attempt int           `json:"attempt,omitempty"`
	Text    string        `json:"text"`
	Gate    *Gate         `json:"gate,omitempty"`
	File    string        `json:"file"`
	Line    int           `json:"line,omitempty"`
}

// Task explains the task with this ID from a log file, or from a folder of them.
func Task(path, id string, options Options) (*Explanation, error) {
	runs, skipped, err := logs.Find(path)
	if err == nil {
		runs, err = logs.Pick(runs, options.Run)
	}
	if err != nil {
		return nil, err
	}
	x := &Explanation{Task: id, Notes: skipped}

	// examples helps with a mistyped ID.
	var examples []string
	var unread []logs.Run
	for _, run := range runs {
		var stories []*Story
		switch {
		case len(run.Ledgers) > 0 && !options.Wire:
			stories, err = fromLedgers(run, id, &examples)
			unread = append(unread, run)
		case run.Wire != "":
			stories, err = fromWire(run, id, options.Terms, &examples)
		}
		if err != nil {
			return nil, err
		}
		x.Stories = append(x.Stories, stories...)
	}
	// A task that never reached the subject is in a wire log only.
	for _, run := range unread {
		if len(x.Stories) == 0 && run.Wire != "" {
			x.Stories, err = fromWire(run, id, options.Terms, &examples)
			if err != nil {
				return nil, err
			}
		}
	}
	if len(x.Stories) == 0 {
		return nil, x.notFound(path, examples, options)
	}
	return x, nil
}

func (x *Explanation) notFound(path string, examples []string, options Options) error {
	text := fmt.Sprintf("%s has no task %q", path, x.Task)
	if options.Wire {
		text += " in a wire log"
	}
	if len(examples) > 0 {
		text += fmt.Sprintf("; its IDs are such as %q", examples)
	}
	for _, note := range x.Notes {
		text += "\n" + note
	}
	return errors.New(text)
}

func addExample(examples *[]string, id string) {
	if len(*examples) < 3 && !slices.Contains(*examples, id) {
		*examples = append(*examples, id)
	}
}

// decide words the release decision of a task that was not released.
func decide(disposition, reason string) string {
	why := map[ledger.Disposition]string{
		ledger.Declined:    "it was never sent",
		ledger.Stopped:     "Stop ended it, and no reply is released across a Stop",
		ledger.Late:        "valid content came, or its check ended, after the task had stopped waiting",
		ledger.Rejected:    "content came, and failed the rule",
		ledger.Unresolved:  "an attempt has no observed outcome, so its usage is UNKNOWN",
		ledger.Expired:     "every attempt failed, and too little time was left for another",
		ledger.Unavailable: "every attempt failed, and no other was allowed",
	}[ledger.Disposition(disposition)]
	if why == "" {
		return "not released"
	}
	return "not released: " + why + text.When(reason != "", " (reason: "+text.Quoted(reason)+")")
}
