package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// shownRows keeps a long list of scripts within the size of a CI job summary.
const shownRows = 200

type markdown struct{ strings.Builder }

func (m *markdown) line(format string, args ...any) { fmt.Fprintf(&m.Builder, format+"\n", args...) }

func (m *markdown) table(title string, columns ...string) {
	m.line("\n## %s\n", text.Markdown(title))
	m.row(columns...)
	m.line("%s|", strings.Repeat("|---", len(columns)))
}

func (m *markdown) row(cells ...string) {
	for _, cell := range cells {
		m.WriteString("| " + text.Markdown(cell) + " ")
	}
	m.line("|")
}

// Markdown writes the worksheet, with the decision first.
func Markdown(w io.Writer, r *record.Record) error {
	var m markdown
	d := r.Decision
	m.line("# cutoff: %s, %s\n", d.Verdict, d.Kind)
	m.line("- **Rate:** %s", text.Markdown(Rate(d, r.Promise)))
	for _, caveat := range r.Caveats() {
		m.line("- **Caveat:** %s", text.Markdown(caveat))
	}
	m.line("- **Subject:** %s", text.Markdown(r.Subject))
	m.line("- **Route:** %s", text.Markdown(r.Route))
	m.line("- **Next:** %s", text.Markdown(d.Next))
	m.line("- **Configuration:** %s, checked %s, expires %s",
		r.Configuration(), r.Created.Format(time.RFC3339), d.Expires.Format(time.RFC3339))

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
		m.line("- %s", text.Markdown(assumption))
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
		if strings.HasPrefix(input.Name, record.ScriptInput) || strings.HasPrefix(input.Name, record.FixtureInput) {
			scripts++
		} else {
			shown = append(shown, input)
		}
	}
	return append(shown, record.Input{
		Name:  "fixtures and scripts",
		Value: fmt.Sprintf("%d, each by its hash in %s", scripts, record.File),
		Basis: record.Measured,
	})
}
