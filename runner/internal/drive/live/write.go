package live

import (
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Write prints what would be sent, on whose authority, and the most that it can cost.
func (p *Plan) Write(w io.Writer) error {
	c := p.options.Charter
	x := c.Exercise
	var page text.Page
	if p.Basis == exercise.Rehearsal {
		page.Line("Plan for %s", exercise.RehearsalNotice)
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
		{"Approved by", fmt.Sprintf("%s, until %s", x.Invoke.Approver, text.Stamp(x.Expires))},
		{"Isolation", x.Isolation},
		{"Corpus", corpus},
		{"Stop", fmt.Sprintf("%s, with Ctrl-C or: %s", x.StopOwner, text.Shell("cutoff", "stop", p.Folder))},
	})

	rows := [][]string{{"Phase", "Changes", "Lasts", "Rate", "Input", "Ceiling", "Concurrency", "Tasks",
		"On time (simulated)"}}
	for i, phase := range p.Phases[p.Next:] {
		rate := "trace"
		concurrency := "no limit"
		if phase.Rate > 0 {
			rate = text.Number(phase.Rate) + "/min"
		}
		if phase.Concurrency > 0 {
			concurrency = strconv.Itoa(phase.Concurrency)
		}
		rows = append(rows, []string{
			phase.Name, cmp.Or(phase.Changes,
				"-"), text.Span(phase.Duration), rate, text.Number(phase.Input), text.Number(phase.MaxTokens),
			concurrency, text.Number(phase.Tasks), text.Percent(p.Predicted[p.Next+i].OnTime),
		})
	}
	page.Table(rows)
	page.Table([][]string{
		{"", "Calls", "Tokens",
			"Spend"}, p.Caps.Row("Caps"), p.Used.Row("Already used"), p.Exposure.Row("Worst-case exposure"),
	})
	page.Line("\nSending ends %s after the first send, pauses included. "+
		"The busiest minute plans %s tokens and %s requests.",
		text.Span(x.Caps.Duration.Duration), text.Number(p.Peak.Tokens), text.Number(p.Peak.Requests))

	var earlier []string
	for _, s := range p.Earlier {
		used := "an UNKNOWN amount"
		if s.Used != nil {
			used = s.Used.String()
		}
		earlier = append(earlier, fmt.Sprintf("%s, from %s, used %s", s.Folder, text.Stamp(s.Time), used))
	}
	page.List("This grant was already drawn on. These caps would count from zero again, on top of what follows, "+
		"and so need --fresh-caps", earlier)
	page.List("Notes", p.Notes)
	return page.Print(w)
}

// Write prints what was read.
func (r *Reading) Write(w io.Writer) error {
	var page text.Page
	r.describe(&page)
	return page.Print(w)
}

func (r *Reading) describe(page *text.Page) {
	state := "complete"
	if r.Verdict != verdict.Pass {
		state = "partial"
	}
	if r.Basis == exercise.Rehearsal {
		state += ", in " + exercise.RehearsalNotice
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
