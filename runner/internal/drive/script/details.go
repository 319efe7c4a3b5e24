package script

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// What is shown of one script, unless all is asked for.
const (
	shownProblems = 10
	shownTasks    = 3
	shownEvents   = 30
)

// waived stands apart in a summary, though its verdict is pass.
const waived verdict.Verdict = "waived"

// Outcome is the word for a script's result.
func Outcome(r *Result) verdict.Verdict {
	if r.Waived != "" {
		return waived
	}
	return r.Verdict
}

// Style says how a result is put into words.
type Style struct {
	Verbose bool
	// Secrets are masked, as accounts always are.
	Secrets private.Secrets
	// Repeat gives the command that runs a script again.
	Repeat func(*Result) string
}

func (style Style) clean(words string) string { return text.Printable(style.Secrets.Mask(words)) }

// Write prints the report: what passed on one line each, and the rest in full.
func (r *Report) Write(w io.Writer, style Style) error {
	var page strings.Builder
	fmt.Fprintf(&page, "subject  %s\n", r.Subject)
	if r.Charter != "" {
		fmt.Fprintf(&page, "charter  %s\n", r.Charter)
	}
	fmt.Fprintf(&page, "clock    %s; seed %d\n", r.Clock, r.Seed)
	if r.Compute > 0 {
		fmt.Fprintf(&page, "compute  %v a task in the script with most, measured; the clock does not count it\n", text.Round(r.Compute))
	}
	if len(r.Unenforced) > 0 {
		fmt.Fprintf(&page, "quotas   %s: UNKNOWN, and so not enforced\n", strings.Join(r.Unenforced, ", "))
	}
	page.WriteString("\n")

	width := 0
	counts := map[verdict.Verdict]int{}
	for _, result := range r.Scripts {
		width = max(width, len(result.Name))
	}
	for _, result := range r.Scripts {
		counts[Outcome(result)]++
		line := fmt.Sprintf("%-10s  %-*s", Outcome(result), width, result.Name)
		if result.Span > 0 {
			line += fmt.Sprintf("  %6.1fs on its clock", result.Span.Seconds())
		}
		page.WriteString(strings.TrimRight(line, " ") + "\n" + text.Indent(style.Details(result)))
	}

	var parts []string
	for _, verdict := range []verdict.Verdict{verdict.Pass, waived, verdict.Fail, verdict.Unverified, verdict.Invalid} {
		if counts[verdict] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
	}
	fmt.Fprintf(&page, "\nverdict: %s (%s)", r.Verdict, strings.Join(parts, ", "))
	if r.FromRequest {
		page.WriteString("; the clock starts at the request, since the service is not told {deadlineMs}")
	}
	page.WriteString("\n")
	_, err := io.WriteString(w, style.clean(page.String()))
	return err
}

// Details tells why a script has its verdict. It is empty for a plain pass.
func (style Style) Details(r *Result) string {
	var lines, tasks []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	involve := func(task string) {
		if task != "" && !slices.Contains(tasks, task) && (style.Verbose || len(tasks) < shownTasks) {
			tasks = append(tasks, task)
		}
	}
	failed := r.Verdict != verdict.Pass
	if r.Waived != "" {
		say("unverified, and waived: %s", r.Waived)
	}
	if r.Updated {
		say("updated %s", r.File)
	}

	if failed || style.Verbose {
		for i, p := range r.Problems {
			if p.Waivable && r.Verdict == verdict.Fail && !style.Verbose {
				continue // a breach often keeps a situation from coming about
			}
			if i == shownProblems && !style.Verbose {
				say("and %d more problems", len(r.Problems)-i)
				break
			}
			involve(p.Task)
			lines = append(lines, describeProblem(r, p))
		}
		times := map[rules.Rule]int{}
		for _, v := range r.Violations {
			if v.Expected && !style.Verbose {
				continue
			}
			times[v.Rule]++
			if times[v.Rule] <= shownTasks || style.Verbose {
				involve(v.Task)
				lines = append(lines, describeViolation(v))
			}
		}
		for _, rule := range rules.All {
			if more := times[rule.Rule] - shownTasks; more > 0 && !style.Verbose {
				say("rule %s is broken by %d more tasks", rule.Rule, more)
			}
		}
	}
	explained := 0
	for _, sends := range r.Sends {
		if style.Verbose || sends.Surprising() && explained < 1 && (failed || len(r.Violations) == 0) {
			explanation := sends.Explain()
			say("sends of %s",
				strings.TrimRight(explanation[0]+"\n"+text.Indent(strings.Join(explanation[1:], "\n")), "\n"))
			explained++
		}
	}
	for _, note := range slices.Concat(r.Notes, r.Notices) {
		say("note: %s", note)
	}

	if r.Logs != nil && r.Verdict != verdict.Invalid && (failed || style.Verbose) {
		if timeline := style.timeline(r.Logs, tasks); timeline != "" {
			say("timeline:\n%s", strings.TrimRight(text.Indent(timeline), "\n"))
		}
	}
	if r.Output != "" {
		say("the app's last output:\n%s", strings.TrimRight(text.Indent(r.Output), "\n"))
	}
	if r.CanWaive() {
		say("if this does not apply, add to the charter: waive: %q: \"the reason\"", r.Name)
	}
	if failed && r.Verdict != verdict.Invalid && style.Repeat != nil {
		say("repeat: %s", style.Repeat(r))
	}
	return style.clean(strings.Join(lines, "\n"))
}

func describeProblem(r *Result, p verdict.Finding) string {
	switch {
	case p.Line == 0:
		return r.File + ": " + p.Message
	case p.Command == "" || p.Verdict == verdict.Invalid:
		return fmt.Sprintf("%s:%d: %s", r.File, p.Line, p.Message)
	}
	return strings.TrimRight(fmt.Sprintf("%s:%d: %s\n%s", r.File, p.Line, p.Command, text.Indent(p.Message)), "\n")
}

func describeViolation(v rules.Violation) string {
	words := fmt.Sprintf("rule %s is broken", v.Rule)
	if v.Expected {
		words += ", as expected,"
	}
	if v.Task != "" {
		words += " by task " + v.Task
	}
	if v.Rule != rules.Accounting {
		words += fmt.Sprintf(" at %v", text.Round(v.At))
	}
	return words + ": " + v.Detail
}

func (style Style) timeline(logs *Logs, tasks []string) string {
	if style.Verbose {
		return logs.Timeline()
	}
	events := slices.Collect(strings.Lines(logs.Timeline(tasks...)))
	if len(tasks) == 0 && len(events) > shownEvents {
		// With no task named, the ones that were not accepted say most.
		events = slices.Collect(strings.Lines(logs.Timeline(logs.Unaccepted(shownTasks)...)))
	}
	if more := len(events) - shownEvents; more > 0 {
		events = append(events[:shownEvents], fmt.Sprintf("and %d more events; -v shows all\n", more))
	}
	return strings.Join(events, "")
}
