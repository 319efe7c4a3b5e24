package live

import (
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/target"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

const rehearsalNotice = "a rehearsal against endpoints that the charter names: nothing here is an observation of AWS"

func writePage(w io.Writer, page *text.Page) error {
	_, err := io.WriteString(w, page.String())
	return err
}

func (c Cost) row(name string) []string {
	return []string{name, text.Number(c.Calls), text.Number(c.Tokens), c.Spend.String()}
}

// Write prints what would be sent, on whose authority, and the most that it can cost.
func (p *Plan) Write(w io.Writer) error {
	c := p.options.Charter
	x := c.Exercise
	var page text.Page
	if p.Basis == Rehearsal {
		page.Line("Plan for %s", rehearsalNotice)
	} else {
		page.Line("Plan for paid inference on AWS")
	}
	corpus := "synthetic"
	if n := len(p.prompts.files); n > 0 {
		corpus = fmt.Sprintf("%d approved files, each sent as it is", n)
	}
	page.Table([][]string{
		{"Route", fmt.Sprintf("%s in %s, tier %s", c.Route.WireModel(), c.Route.Region, c.Route.Tier)},
		{"Endpoint", cmp.Or(x.Endpoint, "AWS's own") + "; any other in the environment is refused at the start"},
		{"Caller", fmt.Sprintf("%s in account %s, checked with STS at the start", x.Invoke.Caller, x.Invoke.Account)},
		{"Approved by", fmt.Sprintf("%s, until %s", x.Invoke.Approver, stamp(x.Expires))},
		{"Isolation", x.Isolation},
		{"Corpus", corpus},
		{"Stop", fmt.Sprintf("%s, with Ctrl-C or: %s", x.StopOwner, target.Shell("cutoff", "stop", p.Folder))},
	})

	rows := [][]string{{"Phase", "Changes", "Lasts", "Rate", "Input", "Ceiling", "Concurrency", "Tasks", "On time (simulated)"}}
	for i, phase := range p.Phases[p.Next:] {
		rate, concurrency := "trace", "no limit"
		if phase.Rate > 0 {
			rate = text.Number(phase.Rate) + "/min"
		}
		if phase.Concurrency > 0 {
			concurrency = strconv.Itoa(phase.Concurrency)
		}
		rows = append(rows, []string{
			phase.Name, cmp.Or(phase.Changes, "-"), text.Span(phase.Duration), rate, text.Number(phase.Input), text.Number(phase.MaxTokens),
			concurrency, text.Number(phase.Tasks), text.Percent(p.Predicted[p.Next+i].OnTime),
		})
	}
	page.Table(rows)
	page.Table([][]string{{"", "Calls", "Tokens", "Spend"}, p.Caps.row("Caps"), p.Used.row("Already used"), p.Exposure.row("Worst-case exposure")})
	page.Line("\nSending ends %s after the first send, pauses included. The busiest minute plans %s tokens and %s requests.",
		text.Span(x.Caps.Duration.Duration), text.Number(p.Peak.Tokens), text.Number(p.Peak.Requests))

	var earlier []string
	for _, s := range p.Earlier {
		used := "an UNKNOWN amount"
		if s.Used != nil {
			used = s.Used.String()
		}
		earlier = append(earlier, fmt.Sprintf("%s, from %s, used %s", s.Folder, stamp(s.Time), used))
	}
	page.List("This grant was already drawn on. These caps would count from zero again, on top of what follows, and so need --fresh-caps", earlier)
	page.List("Notes", p.Notes)
	return writePage(w, &page)
}

// Scope says what the result is evidence of.
func (r *Result) Scope() string {
	if r.Basis == Rehearsal {
		return rehearsalNotice
	}
	if r.lost {
		return "what was observed is UNKNOWN, since the ledger cannot be read"
	}
	return fmt.Sprintf("observed from %s to %s, with subject %s: it holds for that window and subject only", stamp(r.Start), stamp(r.End), r.Subject)
}

// rows sets each run of each phase below its prediction.
func (r *Result) rows() [][]string {
	rows := [][]string{{"Phase", "Gates", "Basis", "Tasks", "On time", "Attempts", "Median", "p95", "Dispositions", "Errors"}}
	add := func(name, gates, basis string, f *Figures) {
		rows = append(rows, []string{
			name, gates, basis, text.Number(f.Tasks), text.Percent(f.OnTime), text.Number(f.Attempts),
			text.Span(f.TaskTime.P50), text.Span(f.TaskTime.P95), load.Counts(f.Dispositions), load.Counts(f.Errors),
		})
	}
	for _, p := range r.Phases {
		add(p.Name, string(p.Gates), load.Simulated, &p.Predicted)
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
	var problems []string
	for _, p := range r.Problems {
		problems = append(problems, p.String())
	}
	page.List("Verdict", problems)
	costs := [][]string{{"", "Calls", "Tokens", "Spend"}, r.Caps.row("Caps")}
	if r.lost {
		page.Table(append(costs, []string{"Used", "UNKNOWN", "UNKNOWN", "UNKNOWN"}))
	} else {
		page.Table(r.rows())
		page.Table(append(costs, r.Used.row("Used"), r.Unknown.row("of which UNKNOWN, at its worst case")))
	}

	notes := append([]string{}, r.Notes...)
	for _, p := range r.Phases {
		if p.Agrees {
			notes = append(notes, fmt.Sprintf("phase %q agrees with its simulation", p.Name))
		} else if p.Gates != verdict.Unverified {
			notes = append(notes, fmt.Sprintf("phase %q differs from its simulation; agreement is %s", p.Name, Tolerance))
		}
	}
	for _, stop := range r.Stops {
		notes = append(notes, fmt.Sprintf("Stop at %s: %d sends before it, %d after it, %d in flight", stamp(stop.Time), stop.Before, stop.After-stop.Before, len(stop.InFlight)))
	}
	page.List("Notes", notes)
	if r.Reading != nil {
		page.Line("")
		r.Reading.describe(&page)
	}
	return writePage(w, &page)
}

// Write prints what was read.
func (r *Reading) Write(w io.Writer) error {
	var page text.Page
	r.describe(&page)
	return writePage(w, &page)
}

func (r *Reading) describe(page *text.Page) {
	state := "complete"
	if r.Verdict != verdict.Pass {
		state = "partial"
	}
	if r.Basis == Rehearsal {
		state += ", in " + rehearsalNotice
	}
	page.Line("Read into %s: %s", r.folder, state)
	if r.Quotas != nil {
		page.Line("\n%s", r.Quotas.Report())
	}
	if r.Metrics != nil {
		page.Line("%s", r.Metrics.Report())
	}
	page.List("Notes on reading", r.Notes)
}
