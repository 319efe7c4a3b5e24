package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Claim is a subject's own account of one attempt.
type Claim struct {
	Error string
	// Usage is nil for UNKNOWN.
	Usage *wire.Usage
	// Worker is set if the subject says that its own worker layer made the attempt.
	Worker bool
}

// KeepsAccount says that the subject accounts for every task, so that one it
// says nothing of is claimed to have had no attempts.
func (j *Judge) KeepsAccount() { j.accounted = true }

// Claim records, or revises, the account of a task's attempt.
func (j *Judge) Claim(task string, number int, claim Claim) {
	t := j.tasks[task]
	if t == nil || number < 1 || number > len(t.account)+1 {
		return
	}
	if number > len(t.account) {
		t.account = append(t.account, Claim{})
	}
	t.account[number-1] = claim
}

// Retract drops the account of a task's latest attempt, which the subject did not send after all.
func (j *Judge) Retract(task string, number int) {
	if t := j.tasks[task]; t != nil && number > 0 && number == len(t.account) {
		t.account = t.account[:number-1]
	}
}

// ClaimAll replaces the whole account of a task.
func (j *Judge) ClaimAll(task string, claims []Claim) {
	if t := j.tasks[task]; t != nil {
		t.account = append([]Claim{}, claims...)
	}
}

func (j *Judge) checkAccount(t *Task) {
	if t.account == nil && !j.accounted {
		return
	}
	if len(t.account) != len(t.Attempts) {
		j.breach(Accounting, t, 0, "the subject accounts for %d attempts, but the wire saw %d",
			len(t.account), len(t.Attempts))
		return
	}
	for i, a := range t.Attempts {
		if problem := t.account[i].disagreement(a, t); problem != "" {
			j.breach(Accounting, t, 0, "for send %d, %s", a.Number, problem)
		}
	}
}

func (c Claim) disagreement(a *Attempt, t *Task) string {
	_, claimsNative := wire.Errors[c.Error]
	reply := a.Reply
	// A subject may call its own timeout whatever it likes, and need not hear a late reply.
	if unawaited := reply == nil || a.Late || a.RepliedAt > t.AnsweredAt; unawaited && !claimsNative && c.Usage == nil {
		return ""
	}
	if reply == nil {
		return fmt.Sprintf("which got no reply, the subject claims %s and usage %s",
			errorText(c.Error), usageText(c.Usage))
	}

	_, native := wire.Errors[reply.Error]
	if (native || claimsNative) && !strings.EqualFold(c.Error, reply.Error) || (c.Error == "") != (reply.Error == "") {
		return fmt.Sprintf("the subject records %s, but the wire has %s", errorText(c.Error), errorText(reply.Error))
	}
	seen := reply.Usage
	if seen == nil && a.Known && c.Usage != nil {
		// A refusal before inference may be put down as nothing, or cautiously as UNKNOWN.
		seen = &wire.Usage{}
	}
	if (seen == nil) != (c.Usage == nil) || seen != nil && *seen != *c.Usage {
		return fmt.Sprintf("the subject records usage %s, but the wire has %s", usageText(c.Usage), usageText(seen))
	}
	return ""
}

// checkBlame catches a failure put down to an error type that the task never got.
func (j *Judge) checkBlame(t *Task, blamed string) {
	if blamed == "" {
		return
	}
	if seen := t.Errors(); len(seen) > 0 && !slices.Contains(seen, blamed) {
		j.breach(Accounting, t, 0, "the caller was told %s, but the wire has %s", blamed, seen[len(seen)-1])
	}
}

func errorText(kind string) string { return cmp.Or(kind, "no error") }

func usageText(u *wire.Usage) string {
	if u == nil {
		return "UNKNOWN"
	}
	text := fmt.Sprintf("%d in, %d out", u.Input, u.Output)
	if u.CacheRead+u.CacheWrite > 0 {
		text += fmt.Sprintf(", %d read from and %d written to the cache", u.CacheRead, u.CacheWrite)
	}
	return text
}
