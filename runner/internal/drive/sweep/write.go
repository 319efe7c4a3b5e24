package sweep

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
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
	promise := text.Percent(r.Objective.OnTime) + " " + r.within
	tasks := "tasks a minute" + map[string]string{"peak": " at the peak", "mean": " on average"}[r.RateOf]
	limit := "limited by " + r.LimitedBy.String()
	if r.LimitedBy == NoLimit {
		limit = "no limit was found, and no higher rate was tried"
	}

	var words string
	switch {
	case r.Unsound != nil:
		words = "no rate is promised, since a run broke a rule or could not be judged"
	case r.Rate != nil && r.Planned != nil && !r.Planned.Fits:
		words = fmt.Sprintf("the planned %s %s is above the %s that can be promised for %s; %s",
			text.Number(r.Planned.Rate), tasks, text.Number(*r.Rate), promise, limit)
	case r.Rate != nil && *r.Rate > 0:
		words = fmt.Sprintf("admit up to %s %s for %s; %s", text.Number(*r.Rate), tasks, promise, limit)
	case r.Rate != nil:
		words = fmt.Sprintf("no rate meets %s; %s", promise, limit)
	case r.Partial && r.Provisional > 0:
		words = fmt.Sprintf("no rate is promised; the best seen before the interrupt was %s %s",
			text.Number(r.Provisional), tasks)
	case r.Provisional > 0:
		words = fmt.Sprintf("no rate is promised; on what is known, %s %s meet %s; %s",
			text.Number(r.Provisional), tasks, promise, limit)
	default:
		words = "no rate is promised"
	}
	if c := r.Ceiling; c != nil {
		words += fmt.Sprintf("; a ceiling of %s would give about %s and cut %s of answers",
			text.Number(c.MaxTokens), text.Number(c.Rate), text.Percent(c.Cut))
	}
	if r.Partial {
		return fmt.Sprintf("%s (partial): %s", r.Verdict, words)
	}
	return fmt.Sprintf("%s: %s", r.Verdict, words)
}

// Write prints the result.
func (r *Result) Write(w io.Writer, style Style) error {
	var p text.Page
	p.Line("%s", r.Headline())
	p.Line("%s, with subject %s, refill %s and seed %d", r.Basis, r.Subject, r.Refill, r.Seed)
	reasons := append(r.Unsound.lines(style), verdict.Lines(r.Gaps)...)
	if r.Planned != nil && r.Planned.Fix != "" {
		reasons = append(reasons, verdict.Finding{
			Verdict: verdict.Unverified,
			Message: "it is not known whether the planned rate fits",
			Fix:     r.Planned.Fix,
		}.String())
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
				probe.name(), text.Number(probe.Rate), probe.Refill, text.Number(len(probe.Runs)),
				text.Number(probe.Tasks),
				text.Percent(probe.OnTime), text.Percent(probe.Lower), probe.outcome(), text.Counts(probe.Losses),
			})
		}
		p.Table(rows)
	}
	p.List("Assumptions", r.Assumptions)
	return p.Print(w)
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
		rows = append(rows, []string{"At " + text.Number(p.Rate),
			fmt.Sprintf("%s: %s on time, and at least %s with 95%% confidence, over %s tasks and %d seeds",
				p.outcome(), text.Percent(p.OnTime), text.Percent(p.Lower), text.Number(p.Tasks), len(p.Runs))})
		if len(p.Losses) > 0 {
			rows = append(rows, []string{"", "loses " + tally.Shares(p.Losses, p.Tasks)})
		}
		for _, f := range p.checks.Unmet() {
			// The first row has the share of all tasks.
			if f.Kind != objective.OnTime || f.Of != "" {
				rows = append(rows, []string{"", f.Text})
			}
		}
		if p == r.At && p.fill > 0 {
			rows = append(rows, []string{"", fmt.Sprintf("settles %s tokens a minute, %.0f%% of the quota available",
				text.Number(p.SettledTPM), 100*p.fill)})
		}
	}

	p := r.Planned
	switch {
	case p == nil:
		return rows
	case p.Headroom < 0 && p.Fits:
		rows = append(rows, []string{
			"Planned",
			fmt.Sprintf("%s a minute cannot be kept up, but the workload ends, and meets the objective as a whole",
				text.Number(p.Rate)),
		})
	case p.Headroom < 0 && r.LimitedBy == NoLimit:
		rows = append(rows, []string{"Planned", fmt.Sprintf("%s a minute is above the highest rate tried",
			text.Number(p.Rate))})
	case p.Headroom < 0:
		rows = append(rows, []string{"Planned", fmt.Sprintf("%s a minute does not fit: it must fall by %.1f%%",
			text.Number(p.Rate), -100*p.Headroom)})
	default:
		rows = append(rows, []string{"Planned", fmt.Sprintf("%s a minute has %.0f%% of headroom",
			text.Number(p.Rate), 100*p.Headroom)})
	}
	switch {
	case p.FlippedBy == NoLimit:
		rows = append(rows, []string{
			"",
			fmt.Sprintf("and still passes with the model %s times as slow, the most that was tried",
				text.Number(p.Slowdown)),
		})
	case p.Slowdown == 1:
		rows = append(rows, []string{"", fmt.Sprintf("but may fail if the model gets any slower, on %v", p.FlippedBy)})
	case p.Slowdown > 1:
		rows = append(rows, []string{
			"",
			fmt.Sprintf("and passes until the model gets about %.0f%% slower; then it fails on %v",
				100*(p.Slowdown-1), p.FlippedBy),
		})
	}
	return rows
}

func (r *Result) comparison() [][]string {
	rows := [][]string{{"Variant", "verdict", "rate", "limited by", "refill", "lost at that rate"}}
	for _, v := range r.Variants {
		rate := "UNKNOWN"
		lost := ""
		switch {
		case v.Rate != nil:
			rate = text.Number(*v.Rate)
		case v.Provisional > 0:
			rate = "perhaps " + text.Number(v.Provisional)
		}
		if p := cmp.Or(v.At, v.Above); p != nil {
			lost = tally.Shares(p.Losses, p.Tasks)
		}
		rows = append(rows, []string{
			strings.Join(v.Set, " "), string(v.Verdict), rate, string(v.LimitedBy), v.Refill, lost,
		})
	}
	return rows
}

func (p *Probe) name() string {
	if p.Purpose == Slower {
		return fmt.Sprintf("%s ×%g", p.Purpose, p.Slowdown)
	}
	if p.Once {
		return string(p.Purpose) + ", played once"
	}
	if p.AsWritten {
		return string(p.Purpose) + ", as written"
	}
	if p.AtPeak {
		return string(p.Purpose) + ", held steady"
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
	return fmt.Sprintf("%s at %s a minute, %s: %s, with %s on time",
		p.name(), text.Number(p.Rate), p.Refill, p.outcome(), text.Percent(p.OnTime))
}
