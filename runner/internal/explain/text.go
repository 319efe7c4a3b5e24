package explain

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Write prints each story as a timeline.
func (x *Explanation) Write(w io.Writer) error {
	var text strings.Builder
	for i, s := range x.Stories {
		text.WriteString(when(i > 0, "\n"))
		s.write(&text, x.Task)
	}
	for _, note := range x.Notes {
		fmt.Fprintf(&text, "\nnote: %s\n", note)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (s *Story) write(text *strings.Builder, id string) {
	fmt.Fprintf(text, "task %q in run %q%s: %s%s\n", id, s.Run, when(s.Simulated, " (simulated)"), s.Disposition, when(s.Reason != "", " ("+show(s.Reason)+")"))
	for _, file := range s.Files {
		fmt.Fprintf(text, "  from %s\n", show(file))
	}
	if s.From == "ledger" {
		fmt.Fprintf(text, "  intake %s, deadline %s, revision %s\n", s.Intake.UTC().Format("2006-01-02T15:04:05.000Z"), seconds(s.Deadline), show(s.Revision))
	}
	if slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Gate != nil }) {
		fmt.Fprintf(text, "  time gate: elapsed + wait + %s, strictly before the deadline\n",
			cmp.Or(when(s.From == "ledger", "allowance + validation + margin"), "(allowance + validation + margin)"))
	}
	text.WriteString("\n")
	for _, step := range s.Steps {
		fmt.Fprintf(text, "%10s  %s%s\n", seconds(step.Elapsed), when(len(s.Files) > 1, "["+show(step.File)+"] "), step.Text)
		if step.Gate != nil {
			fmt.Fprintf(text, "%10s    %s\n", "", step.Gate.Text)
		}
	}
	fmt.Fprintf(text, "\n  %s\n", s.Decision)
	for _, note := range s.Notes {
		fmt.Fprintf(text, "  note: %s\n", note)
	}
}

func (s *Story) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

func outcome(status int, errorType, stopReason string, retryAfter time.Duration) string {
	return show(cmp.Or(errorType, stopReason, "no stop reason")) + when(status != 0, fmt.Sprintf(" (HTTP %d)", status)) +
		when(retryAfter > 0, ", Retry-After "+seconds(retryAfter))
}

func tokens(input, output, cacheRead, cacheWrite int64) string {
	return fmt.Sprintf("%d tokens in, %d out", input, output) +
		when(cacheRead+cacheWrite > 0, fmt.Sprintf(", %d cache read, %d cache write", cacheRead, cacheWrite))
}

// show quotes text from a log if it could move a terminal's cursor or forge a line.
func show[S ~string](text S) string {
	if strings.ContainsFunc(string(text), func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(string(text))
	}
	return string(text)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
