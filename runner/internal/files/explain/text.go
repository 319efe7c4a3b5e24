package explain

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// Write prints each story as a timeline.
func (x *Explanation) Write(w io.Writer) error {
	var page strings.Builder
	for i, s := range x.Stories {
		page.WriteString(text.When(i > 0, "\n"))
		s.write(&page, x.Task)
	}
	for _, note := range x.Notes {
		fmt.Fprintf(&page, "\nnote: %s\n", note)
	}
	_, err := io.WriteString(w, page.String())
	return err
}

func (s *Story) write(page *strings.Builder, id string) {
	fmt.Fprintf(page, "task %q in run %q%s: %s%s\n", id, s.Run, text.When(s.Simulated, " (simulated)"), s.Disposition,
		text.When(s.Reason != "", " ("+text.Quoted(s.Reason)+")"))
	for _, file := range s.Files {
		fmt.Fprintf(page, "  from %s\n", text.Quoted(file))
	}
	if s.From == "ledger" {
		fmt.Fprintf(page, "  intake %s, deadline %s, revision %s\n",
			s.Intake.UTC().Format("2006-01-02T15:04:05.000Z"), seconds(s.Deadline), text.Quoted(s.Revision))
	}
	if slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Gate != nil }) {
		fmt.Fprintf(page, "  time gate: elapsed + wait + %s, strictly before the deadline\n",
			cmp.Or(text.When(s.From == "ledger", "allowance + validation + margin"),
				"(allowance + validation + margin)"))
	}
	page.WriteString("\n")
	for _, step := range s.Steps {
		fmt.Fprintf(page, "%10s  %s%s\n",
			seconds(step.Elapsed), text.When(len(s.Files) > 1, "["+text.Quoted(step.File)+"] "), step.Text)
		if step.Gate != nil {
			fmt.Fprintf(page, "%10s    %s\n", "", step.Gate.Text)
		}
	}
	fmt.Fprintf(page, "\n  %s\n", s.Decision)
	for _, note := range s.Notes {
		fmt.Fprintf(page, "  note: %s\n", note)
	}
}

func (s *Story) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

func outcome(status int, errorType, stopReason string, retryAfter time.Duration) string {
	return text.Quoted(cmp.Or(errorType, stopReason, "no stop reason")) +
		text.When(status != 0, fmt.Sprintf(" (HTTP %d)", status)) +
		text.When(retryAfter > 0, ", Retry-After "+seconds(retryAfter))
}

func tokens(input, output, cacheRead, cacheWrite int64) string {
	return fmt.Sprintf("%d tokens in, %d out", input, output) +
		text.When(cacheRead+cacheWrite > 0, fmt.Sprintf(", %d cache read, %d cache write", cacheRead, cacheWrite))
}

// pace is empty but for a stream that had text.
func pace(firstToken, longestGap time.Duration) string {
	if firstToken == 0 {
		return ""
	}
	return fmt.Sprintf("; first token after %s, longest pause %s", seconds(firstToken), seconds(longestGap))
}
