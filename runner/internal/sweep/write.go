package sweep

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/load"
)

// Style says how to print a result.
type Style struct {
	// Verbose adds every probe.
	Verbose bool
	// Repeat, if set, spells the command that makes one run again.
	Repeat func(load.Job) string
}

// Headline is the verdict, the rate and its reason, in one line.
func (r *Result) Headline() string {
	promise := fmt.Sprintf("%s within %s", load.Percent(r.Objective.OnTime), load.Span(r.Deadline.Duration))
	tasks := "tasks a minute" + map[string]string{"peak": " at the peak", "mean": " on average"}[r.RateOf]
	limit := "limited by " + r.LimitedBy.String()
	if r.LimitedBy == NoLimit {
		limit = "no limit was found, and no higher rate was tried"
	}

	var text string
	switch {
	case r.Unsound != nil:
		text = "no rate is promised, since a run broke a rule or could not be judged"
	case r.Rate != nil && *r.Rate > 0:
		text = fmt.Sprintf("admit up to %s %s for %s; %s", load.Number(*r.Rate), tasks, promise, limit)
	case r.Rate != nil:
		text = fmt.Sprintf("no rate meets %s; %s", promise, limit)
	case r.Partial && r.Provisional > 0:
		text = fmt.Sprintf("no rate is promised; the best seen before the interrupt was %s %s", load.Number(r.Provisional), tasks)
	case r.Provisional > 0:
		text = fmt.Sprintf("no rate is promised; on what is known, %s %s meet %s; %s", load.Number(r.Provisional), tasks, promise, limit)
	default:
		text = "no rate is promised"
	}
	if c := r.Ceiling; c != nil {
		text += fmt.Sprintf("; a ceiling of %s would give about %s and cut %s of answers", load.Number(c.MaxTokens), load.Number(c.Rate), load.Percent(c.Cut))
	}
	if r.Partial {
		return fmt.Sprintf("%s (partial): %s", r.Verdict, text)
	}
	return fmt.Sprintf("%s: %s", r.Verdict, text)
}

// Write prints the result.
func (r *Result) Write(w io.Writer, style Style) error {
	var p load.Page
	p.Line("%s", r.Headline())
	p.Line("%s, with subject %s, refill %s and seed %d", r.Basis, r.Subject, r.Refill, r.Seed)
	reasons := r.Unsound.lines(style)
	for _, gap := range r.Gaps {
		reasons = append(reasons, gap.String())
	}
	for _, v := range r.Variants {
		for _, line := range v.Unsound.lines(style) {
			reasons = append(reasons, fmt.Sprintf("with %s, %s", strings.Join(v.Set, " "), line))
		}
	}
	p.List("Verdict", reasons)

	if rows := r.overview(); rows != nil {
		p.Table(rows)
	}
	if len(r.Variants) > 0 {
		p.Table(r.comparison())
	}
	if style.Verbose && len(r.Probes) > 0 {
		rows := [][]string{{"Probe", "rate", "refill", "seeds", "tasks", "on time", "at least", "", "lost"}}
		for _, probe := range r.Probes {
			rows = append(rows, []string{
				probe.name(), load.Number(probe.Rate), probe.Refill, load.Number(len(probe.Runs)), load.Number(probe.Tasks),
				load.Percent(probe.OnTime), load.Percent(probe.Lower), probe.outcome(), load.Counts(probe.Losses),
			})
		}
		p.Table(rows)
	}
	p.List("Assumptions", r.Assumptions)
	_, err := io.WriteString(w, p.String())
	return err
}

func (u *Unsound) lines(style Style) []string {
	if u == nil {
		return nil
	}
	lines := u.Result.Faults()
	if style.Repeat != nil {
		lines = append(lines, "to repeat that run:\n"+style.Repeat(u.Job))
	}
	return lines
}

func (r *Result) overview() (rows [][]string) {
	for _, p := range []*Probe{r.At, r.Above} {
		if p == nil {
			continue
		}
		rows = append(rows, []string{"At " + load.Number(p.Rate), fmt.Sprintf("%s: %s on time, and at least %s with 95%% confidence, over %s tasks and %d seeds",
			p.outcome(), load.Percent(p.OnTime), load.Percent(p.Lower), load.Number(p.Tasks), len(p.Runs))})
		if len(p.Losses) > 0 {
			rows = append(rows, []string{"", "loses " + load.Shares(p.Losses, p.Tasks)})
		}
		for _, check := range p.Unmet {
			rows = append(rows, []string{"", check.Text})
		}
		if p.Exceeds != "" {
			rows = append(rows, []string{"", fmt.Sprintf("cannot be kept up, because of %v", p.Exceeds)})
		} else if p == r.At && p.fill > 0 {
			rows = append(rows, []string{"", fmt.Sprintf("settles %s tokens a minute, %.0f%% of the quota available", load.Number(p.SettledTPM), 100*p.fill)})
		}
	}

	p := r.Planned
	switch {
	case p == nil:
		return rows
	case p.Headroom < 0 && r.LimitedBy == NoLimit:
		rows = append(rows, []string{"Planned", fmt.Sprintf("%s a minute is above the highest rate tried", load.Number(p.Rate))})
	case p.Headroom < 0:
		rows = append(rows, []string{"Planned", fmt.Sprintf("%s a minute does not fit: it must fall by %.1f%%", load.Number(p.Rate), -100*p.Headroom)})
	default:
		rows = append(rows, []string{"Planned", fmt.Sprintf("%s a minute has %.0f%% of headroom", load.Number(p.Rate), 100*p.Headroom)})
	}
	switch {
	case p.FlippedBy == NoLimit:
		rows = append(rows, []string{"", fmt.Sprintf("and still passes with the model %s times as slow, the most that was tried", load.Number(p.Slowdown))})
	case p.Slowdown == 1:
		rows = append(rows, []string{"", fmt.Sprintf("but may fail if the model gets any slower, on %v", p.FlippedBy)})
	case p.Slowdown > 1:
		rows = append(rows, []string{"", fmt.Sprintf("and passes until the model gets about %.0f%% slower; then it fails on %v", 100*(p.Slowdown-1), p.FlippedBy)})
	}
	return rows
}

func (r *Result) comparison() [][]string {
	rows := [][]string{{"Variant", "verdict", "rate", "limited by", "refill", "lost at that rate"}}
	for _, v := range r.Variants {
		rate, lost := "UNKNOWN", ""
		switch {
		case v.Rate != nil:
			rate = load.Number(*v.Rate)
		case v.Provisional > 0:
			rate = "perhaps " + load.Number(v.Provisional)
		}
		if p := cmp.Or(v.At, v.Above); p != nil {
			lost = load.Shares(p.Losses, p.Tasks)
		}
		rows = append(rows, []string{strings.Join(v.Set, " "), string(v.Verdict), rate, string(v.LimitedBy), v.Refill, lost})
	}
	return rows
}

func (p *Probe) name() string {
	if p.Purpose == Slower {
		return fmt.Sprintf("%s ×%g", p.Purpose, p.Slowdown)
	}
	return string(p.Purpose)
}

func (p *Probe) outcome() string {
	if p.Passes {
		return "passes"
	}
	return "fails"
}

// String is a line of progress.
func (p *Probe) String() string {
	return fmt.Sprintf("%s at %s a minute, %s: %s, with %s on time", p.name(), load.Number(p.Rate), p.Refill, p.outcome(), load.Percent(p.OnTime))
}
