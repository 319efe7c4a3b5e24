package rig

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/smithy-go"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
)

// Said gives the text that a task released, or else its latest error.
func (r *Rig) Said(id string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tasks[id]
	switch {
	case t == nil:
		return ""
	case r.options.Charter.Service.Answer != nil && !t.failed:
		// The charter's own answer is what a script expects. An error keeps its markers, which may be its cause.
		return wire.WithoutReplies(t.said)
	}
	return wire.WithoutSize(t.said)
}

var errorName = regexp.MustCompile(`\b[A-Z][A-Za-z]+Exception\b`)

func (r *Rig) describeAnswer(text string, err error) *wire.Answer {
	if err == nil {
		answer := &wire.Answer{Released: true, Quotes: wire.FindReplies(text)}
		untraced := len(answer.Quotes) == 0 && !r.Bedrock.Echoes(text)
		answer.Untraced = untraced && !r.derives
		answer.Flaw = r.flaw(text, untraced)
		return answer
	}
	answer := &wire.Answer{Degraded: errors.Is(err, subject.ErrDegraded)}
	_, answer.RetryQuota = errors.AsType[ratelimit.QuotaExceededError](err)
	if e, ok := errors.AsType[*envelope.Error](err); ok {
		answer.Reason = string(e.Reason)
		return answer
	}
	if f, ok := errors.AsType[*subject.Failure](err); ok && slices.Contains(rules.Reasons, f.Reason) {
		answer.Reason = f.Reason
	}
	if native, ok := errors.AsType[smithy.APIError](err); ok {
		answer.Blames = native.ErrorCode()
	} else if names := errorName.FindAllString(err.Error(), -1); len(slices.Compact(names)) == 1 {
		answer.Blames = names[0]
	}
	if _, native := wire.Errors[answer.Blames]; !native {
		answer.Blames = ""
	}
	return answer
}

// nonAnswer matches what languages print for a missing field, or for an object in place of its text.
var nonAnswer = regexp.MustCompile(`^(undefined|null|None|NaN|<nil>|\{\}|\[\]|\[object \w+\]|&?0x[0-9a-f]{8,}|<[\w. ]+ at 0x[0-9a-f]+>)$`)

// flaw applies the content rule to released text.
func (r *Rig) flaw(text string, untraced bool) string {
	switch trimmed := strings.TrimSpace(text); {
	case trimmed == "":
		return "it is empty"
	case untraced && nonAnswer.MatchString(trimmed):
		return fmt.Sprintf("it is %.40q, which no reply said", trimmed)
	case untraced && wire.HasPrompt(text):
		return "it is the prompt, and nothing of any reply"
	case r.reformats:
		return ""
	}
	if err := subject.CheckText(r.options.Charter, text); err != nil {
		return err.Error()
	}
	return ""
}
