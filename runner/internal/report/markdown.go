package report

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/cutoff/cutoff/runner/internal/evidence"
	"github.com/cutoff/cutoff/runner/internal/gate"
	"github.com/cutoff/cutoff/runner/internal/record"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// shownRows keeps a long list of scripts within the size of a CI job summary.
const shownRows = 200

var (
	markup   = regexp.MustCompile("[\\\\`*_\\[\\]|~$#!@]|://|www\\.")
	entities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\n", "<br>")
)

// plain keeps text from being read as Markdown, HTML or a link.
func plain(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
	text = markup.ReplaceAllStringFunc(text, func(match string) string { return match[:len(match)-1] + `\` + match[len(match)-1:] })
	// A table may be pasted into a spreadsheet.
	if strings.IndexAny(text, "=+-") == 0 {
		text = "'" + text
	}
	return entities.Replace(text)
}

type markdown struct{ strings.Builder }

func (m *markdown) line(format string, args ...any) { fmt.Fprintf(&m.Builder, format+"\n", args...) }

func (m *markdown) table(title string, columns ...string) {
	m.line("\n## %s\n", plain(title))
	m.row(columns...)
	m.line("%s|", strings.Repeat("|---", len(columns)))
}

func (m *markdown) row(cells ...string) {
	for _, cell := range cells {
		m.WriteString("| " + plain(cell) + " ")
	}
	m.line("|")
}

// Markdown writes the worksheet, with the decision first.
func Markdown(w io.Writer, r *record.Record) error {
	var m markdown
	d := r.Decision
	m.line("# cutoff: %s, %s\n", d.Verdict, d.Kind)
	m.line("- **Rate:** %s", plain(Rate(d, r.Promise)))
	for _, caveat := range gate.Caveats(r) {
		m.line("- **Caveat:** %s", plain(caveat))
	}
	m.line("- **Subject:** %s", plain(r.Subject))
	m.line("- **Route:** %s", plain(r.Route))
	m.line("- **Next:** %s", plain(d.Next))
	m.line("- **Configuration:** %s, checked %s, expires %s", r.Configuration(), r.Created.Format(time.RFC3339), d.Expires.Format(time.RFC3339))

	m.table("Thresholds", "Check", "Verdict", "Threshold", "Observed", "To settle")
	for i, c := range r.Checks {
		if i < shownRows || !isScript(c) {
			m.row(c.Name, string(c.Verdict), c.Threshold, c.Observed, c.Fix)
		}
	}
	m.table("Fixtures and scripts", "Name", "Verdict", "Tasks", "Attempts", "Findings")
	scripts, more := shownScripts(r)
	for _, s := range scripts {
		m.row(s.Name, scriptStatus(s), fmt.Sprint(s.Tasks), fmt.Sprint(s.Attempts), strings.Join(scriptNotes(s), "\n"))
	}
	if more > 0 {
		m.line("\n%d more are in %s.", more, record.File)
	}

	for _, section := range r.Worksheet {
		m.table(section.Title, "Field", "Entry", record.Unknown)
		for _, f := range section.Fields {
			var gaps []string
			for _, gap := range f.Unknown {
				gaps = append(gaps, fmt.Sprintf("%s. Owner: %s. Prevents %s.", gap.What, gap.Owner, gap.Prevents))
			}
			m.row(f.Name, f.Value, strings.Join(gaps, "\n"))
		}
	}
	m.table("Inputs", "Input", "Value", "Basis")
	for _, input := range shownInputs(r) {
		m.row(input.Name, input.Value, input.Basis)
	}
	m.line("\n## Assumptions\n")
	for _, assumption := range r.Assumptions {
		m.line("- %s", plain(assumption))
	}
	_, err := io.WriteString(w, m.String())
	return err
}

// shownScripts drops the user's scripts that passed before any that did not.
func shownScripts(r *record.Record) (shown []record.Script, more int) {
	all := r.Results.Scripts
	for _, s := range all {
		if len(shown) < shownRows && (len(all) <= shownRows || s.Fixture || s.Verdict != verdict.Pass) {
			shown = append(shown, s)
		}
	}
	return shown, len(all) - len(shown)
}

// shownInputs sums the scripts' hashes up in one row.
func shownInputs(r *record.Record) (shown []record.Input) {
	scripts := 0
	for _, input := range r.Inputs {
		if strings.HasPrefix(input.Name, evidence.ScriptInput) || strings.HasPrefix(input.Name, evidence.FixtureInput) {
			scripts++
		} else {
			shown = append(shown, input)
		}
	}
	return append(shown, record.Input{Name: "fixtures and scripts", Value: fmt.Sprintf("%d, each by its hash in %s", scripts, record.File), Basis: record.Measured})
}
