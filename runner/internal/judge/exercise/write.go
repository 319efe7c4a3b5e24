package exercise

import (
	"fmt"
	"io"

	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// RehearsalNotice says what a rehearsal is not.
const RehearsalNotice = "a rehearsal against endpoints that the charter names: nothing here is an observation of AWS"

// Scope says what the result is evidence of.
func (r *Result) Scope() string {
	if r.Basis == Rehearsal {
		return RehearsalNotice
	}
	if r.Unread {
		return "what was observed is UNKNOWN, since the ledger cannot be read"
	}
	return fmt.Sprintf("observed from %s to %s, with subject %s: it holds for that window and subject only",
		text.Stamp(r.Start), text.Stamp(r.End), r.Subject)
}

// rows sets each run of each phase below its prediction.
func (r *Result) rows() [][]string {
	rows := [][]string{{"Phase", "Gates", "Basis", "Tasks", "On time", "Attempts", "Median", "p95",
		"Dispositions", "Errors"}}
	add := func(name, gates, basis string, f *Figures) {
		rows = append(rows, []string{
			name, gates, basis, text.Number(f.Tasks), text.Percent(f.OnTime), text.Number(f.Attempts),
			text.Span(f.TaskTime.P50), text.Span(f.TaskTime.P95), text.Counts(f.Dispositions), text.Counts(f.Errors),
		})
	}
	for _, p := range r.Phases {
		add(p.Name, string(p.Gates), tally.Simulated, &p.Predicted)
		for _, run := range p.Runs {
			add("", "", r.Basis, &run.Figures)
		}
	}
	return rows
}

// Write prints the result.
func (r *Result) Write(w io.Writer) error {
	var page text.Page
	page.Line("%s: %s", r.Verdict, r.Scope())
	if r.StoppedBy != "" {
		page.Line("stopped: %s", r.StoppedBy)
	}
	page.List("Verdict", verdict.Lines(r.Problems))
	costs := [][]string{{"", "Calls", "Tokens", "Spend"}, r.Caps.Row("Caps")}
	if r.Unread {
		page.Table(append(costs, []string{"Used", "UNKNOWN", "UNKNOWN", "UNKNOWN"}))
	} else {
		page.Table(r.rows())
		page.Table(append(costs, r.Used.Row("Used"), r.Unknown.Row("of which UNKNOWN, at its worst case")))
	}

	notes := append([]string{}, r.Notes...)
	for _, p := range r.Phases {
		for _, run := range p.Runs {
			if run.FirstToken.Max > 0 {
				notes = append(notes, fmt.Sprintf("first token in phase %q: %v; simulated: %v",
					p.Name, run.FirstToken, p.Predicted.FirstToken))
			}
		}
		if p.Agrees {
			notes = append(notes, fmt.Sprintf("phase %q agrees with its simulation", p.Name))
		} else if p.Gates != verdict.Unverified {
			notes = append(notes, fmt.Sprintf("phase %q differs from its simulation; agreement is %s",
				p.Name, Tolerance))
		}
	}
	for _, stop := range r.Stops {
		notes = append(notes, fmt.Sprintf("Stop at %s: %d sends before it, %d after it, %d in flight",
			text.Stamp(stop.Time), stop.Before, stop.After-stop.Before, len(stop.InFlight)))
	}
	page.List("Notes", notes)
	return page.Print(w)
}
