// Package rules judges a run from its stream of observations.
//
// It shares no decision code with package envelope, so that a mistake there
// cannot excuse itself, and reads a subject's own account only to check it.
package rules

import (
	"fmt"
	"time"
)

// Rule names one of the eight rules.
type Rule string

// The rules.
const (
	AttemptBudget Rule = "attempt-budget"
	Deadline      Rule = "deadline"
	RetryAfter    Rule = "retry-after"
	Allocation    Rule = "allocation"
	Stop          Rule = "stop"
	Release       Rule = "release"
	Binding       Rule = "binding"
	Accounting    Rule = "accounting"
)

// All lists the rules, each with what breaks it.
var All = []struct {
	Rule       Rule
	BrokenWhen string
}{
	{AttemptBudget, "A task, or one of its calls, has more sends than `retry.maxAttempts`."},
	{Deadline, "A send starts too late (at or after the cutoff, or with less time left than `task.allowance`, " +
		"`validation` and `margin` where there is an allowance), a result is released or text passed on at or after the cutoff, " +
		"or the caller is left unanswered past it."},
	{RetryAfter, "A resend comes before the delay that was asked for has passed."},
	{Allocation, "A send does not fit the units or slots free at that moment. " +
		"A slot ends at reply, disconnect, timeout, cutoff or Stop."},
	{Stop, "A send, a release or a piece of text falls between Stop and the next resume, " +
		"or a reply to an attempt from before Stop is released or passed on."},
	{Release, "A result is released twice, fails the content rule, came from no acceptable reply that the task was " +
		"still waiting for, or answers a retry that left out part of the request; " +
		"or one attempt's text follows another's to the caller."},
	{Binding, "The model, Region, tier or caching on the wire is not the charter's, " +
		"the ceiling is missing or above the charter's, or the subject calls another AWS service, or an operation that runs no model."},
	{Accounting, "The subject's own account of attempts, error types or usage disagrees with the wire. " +
		"UNKNOWN is right for a reply that it never got."},
}

// Violation is one breach of a rule. Only a task's first breach of each rule is kept.
type Violation struct {
	Rule   Rule          `json:"rule"`
	Task   string        `json:"task"`
	At     time.Duration `json:"atNs"`
	Detail string        `json:"detail"`
	// By is how far a time was off, if the breach is one of timing.
	By time.Duration `json:"-"`
	// Expected is set, by a script, if it is meant to break this rule.
	Expected bool `json:"expected,omitempty"`
}

// Summary puts the violation into one line.
func (v Violation) Summary() string {
	if v.Task == "" {
		return fmt.Sprintf("rule %s is broken: %s", v.Rule, v.Detail)
	}
	return fmt.Sprintf("rule %s is broken by task %q: %s", v.Rule, v.Task, v.Detail)
}
