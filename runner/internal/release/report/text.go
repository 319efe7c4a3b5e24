// Package report shows a record: on a terminal, as Markdown, as JUnit and as one HTML page.
package report

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// The reports' names in the folder.
const (
	PageFile      = "report.html"
	WorksheetFile = "worksheet.md"
	JUnitFile     = "junit.xml"
)

// WriteAll writes the three reports into dir.
func WriteAll(dir string, r *record.Record) error {
	for name, write := range map[string]func(io.Writer, *record.Record) error{
		PageFile:      Page,
		WorksheetFile: Markdown,
		JUnitFile:     JUnit,
	} {
		var page strings.Builder
		if err := write(&page, r); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text.Printable(page.String())), 0o666); err != nil {
			return err
		}
	}
	return nil
}

func tasksAMinute(d record.Decision) string {
	words := text.Number(max(d.Rate, d.Provisional)) + " tasks a minute" + map[string]string{
		"peak": " at the peak",
		"mean": " on average",
	}[d.RateOf]
	if d.Lasts > 0 {
		words += ", " + text.Span(d.Lasts) + " at a time,"
	}
	return words
}

func limit(d record.Decision) string {
	if d.RateFrom == record.FromLoad {
		return "that is the rate of the workload itself, since there was no sweep"
	}
	return "limited by " + d.LimitedBy
}

// Rate says what may be admitted, and what that rests on.
func Rate(d record.Decision, promise string) string {
	switch {
	case d.Rate > 0:
		return fmt.Sprintf("up to %s for %s (simulated); %s", tasksAMinute(d), promise, limit(d))
	case d.Provisional > 0:
		return fmt.Sprintf("none is promised; the runs point to %s for %s (simulated); %s",
			tasksAMinute(d), promise, limit(d))
	}
	return "none is promised"
}

func verdictLine(d record.Decision) string {
	if d.Verdict == verdict.Pass {
		return fmt.Sprintf("%s: %s, until %s", d.Verdict, d.Kind, d.Expires.Format("2006-01-02"))
	}
	return fmt.Sprintf("%s: %s", d.Verdict, d.Kind)
}

// isScript reports whether a check only repeats the result of one script.
func isScript(c verdict.Check) bool {
	return strings.HasPrefix(c.Name, record.FixtureInput) || strings.HasPrefix(c.Name, record.ScriptInput)
}

func scriptStatus(s record.Script) string {
	if s.Waived != "" {
		return "waived"
	}
	return string(s.Verdict)
}

func scriptNotes(s record.Script) []string {
	if s.Waived != "" {
		return []string{"unverified, and waived: " + s.Waived}
	}
	return s.Findings
}

// shownChecks bounds a table of checks, which has a row for each failed script and each changed input.
const shownChecks = 40

// writeChecks gives no row to a check that has been shown already, but does give its fix.
func writeChecks(p *text.Page, checks []verdict.Check, shown func(verdict.Check) bool) {
	if len(checks) > shownChecks {
		checks = slices.DeleteFunc(slices.Clone(checks), func(c verdict.Check) bool {
			return c.Verdict == verdict.Pass
		})
	}
	rows := [][]string{{"", "check", "threshold", "observed"}}
	var fixes []string
	for _, c := range checks[:min(len(checks), shownChecks)] {
		if !shown(c) {
			rows = append(rows, []string{
				string(c.Verdict), c.Name, abridge(c.Threshold, 48), strings.ReplaceAll(c.Observed, "\n", "; "),
			})
		}
		if c.Fix != "" && !slices.Contains(fixes, c.Fix) {
			fixes = append(fixes, c.Fix)
		}
	}
	p.Table(rows)
	if len(checks) > shownChecks {
		p.Line("and %d more that did not pass; --json lists all", len(checks)-shownChecks)
	}
	p.List("To settle", fixes)
}

func abridge(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// Summary is what a check prints. It ends with the rate, the verdict and the page's path.
func Summary(r *record.Record, dir string, notes []string) string {
	var p text.Page
	p.Line("subject  %s", r.Subject)
	p.Line("route    %s", r.Route)
	p.Line("clock    %s; seed %d", r.Clock, r.Seed)
	var rows [][]string
	for _, s := range r.Results.Scripts {
		if s.Fixture {
			rows = append(rows, []string{
				scriptStatus(s), s.Name, strings.Join(scriptNotes(s)[:min(len(scriptNotes(s)), 1)], ""),
			})
		}
	}
	p.Table(rows)
	writeChecks(&p, r.Checks, func(c verdict.Check) bool { return strings.HasPrefix(c.Name, record.FixtureInput) })
	p.List("Notes", notes)
	p.Line("")
	writeCaveats(&p, r.Caveats())
	p.Line("rate     %s", Rate(r.Decision, r.Promise))
	p.Line("verdict  %s", verdictLine(r.Decision))
	p.Line("report   %s", filepath.Join(dir, PageFile))
	return p.String()
}

func writeCaveats(p *text.Page, caveats []string) {
	for _, caveat := range caveats {
		p.Line("caveat   %s", caveat)
	}
}

func scriptsRun(names []string) string {
	switch more := len(names) - shownChecks; {
	case names == nil:
		return record.Unknown
	case len(names) == 0:
		return "none: only the fixtures were run"
	case more > 0:
		return fmt.Sprintf("%s, and %d more; --json lists all", strings.Join(names[:shownChecks], ", "), more)
	}
	return strings.Join(names, ", ")
}

// Judgement is what the gate prints.
func Judgement(j *record.Judgement) string {
	var p text.Page
	p.Line("subject  %s", j.Subject)
	p.Line("charter  %s", cmp.Or(j.Charter, record.Unknown))
	p.Line("scripts  %s", scriptsRun(j.Scripts))
	writeChecks(&p, j.Checks, func(verdict.Check) bool { return false })
	p.List("Notes", j.Notes)
	p.Line("")
	if len(j.Retest) > 0 {
		p.Line("retest   %s", strings.Join(j.Retest, ", "))
	}
	writeCaveats(&p, j.Caveats)
	p.Line("rate     %s", Rate(j.Decision, j.Promise))
	p.Line("verdict  %s", verdictLine(j.Decision))
	return p.String()
}
