package report

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"number": text.Number[int], "rate": text.Number[float64], "percent": text.Percent, "span": text.Span,
		"counts": text.Counts[string],
		"status": scriptStatus, "notes": scriptNotes, "join": strings.Join, "date": func(t time.Time) string {
			return t.Format("2 January 2006")
		},
	}).Parse(pageSource))
})

// page is a record, laid out.
type page struct {
	*record.Record
	Headline, Limit       string
	RateChart, TokenChart template.HTML
	Open                  []verdict.Check
	MoreOpen              int
	Dispositions          []bar
	Timelines             []lanes
	ShownScripts          []record.Script
	MoreScripts           int
	ShownInputs           []record.Input
}

// bar has its place and its length in percent of the track.
type bar struct {
	Label, Note, Class string
	Left, Width        float64
}

type lanes struct {
	record.Timeline
	Bars   []bar
	Cutoff float64
}

// Page writes one HTML page that has no script and loads nothing.
func Page(w io.Writer, r *record.Record) error {
	p := page{Record: r, Headline: "No rate is promised", ShownInputs: shownInputs(r)}
	d := r.Decision
	if d.Rate > 0 {
		p.Headline = "Up to " + tasksAMinute(d)
		p.Limit = fmt.Sprintf("For %s; %s.", r.Promise, limit(d))
		for _, caveat := range r.Caveats() {
			p.Limit += " Caveat: " + caveat + "."
		}
	} else if d.Provisional > 0 {
		p.Limit = fmt.Sprintf("The runs point to %s for %s; %s.", tasksAMinute(d), r.Promise, limit(d))
	}
	p.ShownScripts, p.MoreScripts = shownScripts(r)
	p.Open = slices.DeleteFunc(slices.Clone(r.Checks), func(c verdict.Check) bool { return c.Verdict == verdict.Pass })
	slices.SortStableFunc(p.Open, func(a, b verdict.Check) int {
		return cmp.Compare(a.Verdict, b.Verdict)
	}) // "fail" comes first
	p.MoreOpen = max(len(p.Open)-4, 0)
	p.Open = p.Open[:len(p.Open)-p.MoreOpen]
	if l := r.Results.Load; l != nil {
		for _, name := range rules.Dispositions {
			share := float64(l.Dispositions[name]) / float64(l.Tasks)
			p.Dispositions = append(p.Dispositions, bar{
				Label: name,
				Note:  text.Number(l.Dispositions[name]),
				Class: name,
				Width: 100 * share,
			})
		}
	}
	for _, t := range r.Results.Failed {
		p.Timelines = append(p.Timelines, layOut(t))
	}
	var errs [2]error
	p.RateChart, errs[0] = rateChart(r)
	p.TokenChart, errs[1] = tokenChart(r.Results.Load)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	return pageTemplate().Execute(w, p)
}

func layOut(t record.Timeline) lanes {
	end := max(t.Deadline, *cmp.Or(t.Answered, &t.Deadline))
	for _, a := range t.Attempts {
		end = max(end, *cmp.Or(a.Ended, &a.Sent))
	}
	end += end / 20
	place := func(d time.Duration) float64 { return float64(10000*d.Milliseconds()/max(end.Milliseconds(), 1)) / 100 }
	l := lanes{Timeline: t, Cutoff: place(t.Deadline)}
	for i, a := range t.Attempts {
		b := bar{
			Label: fmt.Sprintf("%d %s", i+1, a.Layer),
			Note:  fmt.Sprintf("%s: %s", text.Span(a.Sent), a.Outcome),
			Class: "silent",
			Left:  place(a.Sent),
			Width: place(end - a.Sent),
		}
		if a.Ended != nil {
			b.Class = "sent"
			b.Width = place(*a.Ended - a.Sent)
			b.Note = fmt.Sprintf("%s to %s: %s", text.Span(a.Sent), text.Span(*a.Ended), a.Outcome)
		}
		l.Bars = append(l.Bars, b)
	}
	if t.Answered != nil {
		l.Bars = append(l.Bars, bar{
			Label: "caller",
			Note:  "answered at " + text.Span(*t.Answered),
			Class: "waiting",
			Width: place(*t.Answered),
		})
	}
	return l
}
