package tally

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Write prints the result. Unless it is verbose, the timeline is folded into a few rows.
func (r *Result) Write(w io.Writer, verbose bool) error {
	var p text.Page
	p.Line("%s", r.Headline())
	p.Line("%s, with subject %s, refill %s and seed %d", r.Basis, r.Subject, r.Refill, r.Seed)
	var reasons []string
	for _, check := range r.Checks {
		reasons = append(reasons, check.Finding().String())
	}
	p.List("Verdict", slices.Concat(reasons, r.Faults(), verdict.Lines(r.Gaps)))

	if r.Tasks > 0 {
		p.Table(r.overview())
		r.writeGroups(&p, verbose)
		r.writeTimeline(&p, verbose)
	}
	p.List("Notes", r.Notes)
	p.List("Assumptions", r.Assumptions)
	return p.Print(w)
}

// Headline is the verdict and the main figure, in one line.
func (r *Result) Headline() string {
	verdict := string(r.Verdict)
	if r.Partial {
		verdict += " (partial)"
	}
	if r.Tasks == 0 {
		return verdict + ": no task was offered"
	}
	text := fmt.Sprintf("%s: %s of %s tasks on time, at %s a minute for %s",
		verdict, text.Percent(r.OnTime), text.Number(r.Tasks), text.Number(r.Rate()), text.Span(r.Duration))
	if r.FromRequest {
		text += " (the clock starts at the request)"
	}
	if len(r.Broken) > 0 {
		text += ", with rules broken"
	}
	return text
}

// Faults has a line for each rule that was broken, and for each problem.
func (r *Result) Faults() (lines []string) {
	for _, rule := range text.Ranked(r.Broken) {
		line := fmt.Sprintf("fail: the %s rule was broken %s times", rule, text.Number(r.Broken[rule]))
		if i := slices.IndexFunc(r.Violations, func(v rules.Violation) bool { return v.Rule == rule }); i >= 0 {
			v := r.Violations[i]
			line += fmt.Sprintf(", first at %s by %s:\n%s", text.Span(v.At), cmp.Or(v.Task, "no known task"), v.Detail)
		}
		lines = append(lines, line)
	}
	return append(lines, verdict.Lines(r.Problems)...)
}

func (r *Result) overview() (rows [][]string) {
	add := func(applies bool, label, format string, args ...any) {
		if applies {
			rows = append(rows, []string{label, fmt.Sprintf(format, args...)})
		}
	}
	add(true, "Tasks", "%s", text.Counts(r.Dispositions))
	add(r.Degraded > 0, "Degraded", "%s of those not accepted got the application's own fallback answer",
		text.Number(r.Degraded))
	add(r.ByFallback > 0, "Fallback", "%s of those accepted came by the fallback route", text.Number(r.ByFallback))
	add(len(r.Losses) > 0, "Lost", "%s", Shares(r.Losses, r.Tasks))
	add(r.Attempted > 0, "Task time", "%v", r.TaskTime)
	add(r.FirstToken.Max > 0, "First token", "%v", r.FirstToken)
	add(r.QueueAge.Max > 0, "Queue age", "%v", r.QueueAge)
	add(r.Compute > 0, "Computing", "%v a task, measured; the clock does not count it", text.Round(r.Compute))
	add(true, "Queue depth", "%v", r.Queue)
	add(true, "Concurrency", "%v", r.Concurrency)
	add(r.Attempts > 0, "Sends", "%.3f a task: %s", share(r.Attempts, r.Tasks), text.Counts(r.Layers))
	for _, kind := range slices.Sorted(maps.Keys(r.Errors)) {
		add(true, "Errors", "%s %s, caused by: %s", text.Number(r.Errors[kind]), kind, text.Counts(r.Causes[kind]))
	}
	add(r.RetryQuota > 0, "Retry bucket", "the SDK's own was empty for %s tasks", text.Number(r.RetryQuota))
	add(true, "Unknown usage", "%s sends, which keep %s units reserved",
		text.Number(r.Unknown.Sends), text.Number(r.Unknown.Units))
	add(r.Overrun.Sends > 0, "Overrun", "%s sends could not finish before their cutoff, "+
		"and cost %s tokens of the quota", text.Number(r.Overrun.Sends), text.Number(r.Overrun.Units))
	minutes := r.minutes()
	for _, route := range r.Routes {
		label := "Tokens"
		if route.Name != wire.MainRoute {
			label = strings.ToUpper(route.Name[:1]) + route.Name[1:] + " tokens"
		}
		add(true, label, "%s held and %s settled a minute%s",
			text.Number(float64(route.Held)/minutes), text.Number(float64(route.Settled)/minutes), ofQuota(route.TPM))
		add(route.Others > 0, "", "%s a minute drawn by other consumers", text.Number(route.Others))
		add(true, "", "%s in a projected day%s", text.Number(route.Day), ofQuota(route.Daily))
	}
	var refills []string
	for _, brief := range r.Refills {
		refills = append(refills, fmt.Sprintf("%s %s", brief.Refill, text.Percent(brief.OnTime)))
	}
	add(len(refills) > 1, "By refill", "%s", strings.Join(refills, ", "))
	return rows
}

func ofQuota(quota *int64) string {
	if quota == nil {
		return ""
	}
	return ", of " + text.Number(*quota)
}

func (s Spread) String() string {
	return fmt.Sprintf("p50 %s, p95 %s, p99 %s, max %s",
		text.Span(s.P50), text.Span(s.P95), text.Span(s.P99), text.Span(s.Max))
}

func (g Gauge) String() string { return fmt.Sprintf("mean %.1f, peak %s", g.Mean, text.Number(g.Peak)) }

func groupHeading(first string) []string {
	return []string{first, "tasks", "on time", "p99 time", "sends a task", "not accepted"}
}

func (g Group) row() []string {
	if g.Tasks == 0 {
		return []string{g.Name, "0", "", "", "", ""}
	}
	lost := maps.Clone(g.Dispositions)
	delete(lost, "accepted")
	return []string{g.Name, text.Number(g.Tasks), text.Percent(g.OnTime), text.Span(g.TaskTime.P99), fmt.Sprintf("%.2f",
		share(g.Attempts, g.Tasks)), text.Counts(lost)}
}

func (r *Result) writeGroups(p *text.Page, verbose bool) {
	for i, groups := range [][]Group{r.Slices, r.Classes} {
		if len(groups) < 2 {
			continue
		}
		const most = 20
		rows := [][]string{groupHeading([...]string{"Slice", "Class"}[i])}
		for _, g := range slices.SortedStableFunc(slices.Values(groups), func(a, b Group) int {
			return cmp.Compare(a.OnTime, b.OnTime)
		}) {
			rows = append(rows, g.row())
		}
		if verbose || len(groups) <= most {
			p.Table(rows)
		} else {
			p.Table(rows[:most+1])
			p.Line("and %d more, none worse; -v lists them", len(groups)-most)
		}
	}

	if len(r.Phases) > 0 {
		rows := [][]string{slices.Insert(groupHeading("Phase"), 5, "peak queue", "peak concurrency")}
		for _, phase := range r.Phases {
			rows = append(rows,
				slices.Insert(phase.row(), 5, text.Number(phase.Queue.Peak), text.Number(phase.Concurrency.Peak)))
		}
		p.Table(rows)
	}
	if len(r.Disturbances) > 0 {
		rows := [][]string{{"Disturbance", "ended at", "recovery", "lost", "replayed"}}
		for _, d := range r.Disturbances {
			recovery := "not seen in " + text.Span(d.Watched)
			if d.Recovery != nil {
				recovery = text.Span(*d.Recovery)
			}
			rows = append(rows, []string{
				d.Name, text.Span(d.End), recovery, text.Number(d.Lost), text.Number(d.Replayed),
			})
		}
		p.Table(rows)
	}
}

func (r *Result) writeTimeline(p *text.Page, verbose bool) {
	most := 10
	if verbose {
		most = mostSteps
	}
	rows := [][]string{{"From", "tasks", "on time", "throttled", "held a minute", "settled a minute"}}
	for _, s := range r.Fold(most) {
		rows = append(rows, []string{
			text.Span(time.Duration(s.Minute) * time.Minute),
			text.Number(s.Tasks),
			text.When(s.Tasks > 0, text.Percent(share(s.Accepted, s.Tasks))),
			text.Number(s.Throttled),
			text.Number(float64(s.Held) / s.Minutes),
			text.Number(float64(s.Settled) / s.Minutes),
		})
	}
	p.Table(rows)
}

// Shares writes each cause's losses as a share of tasks.
func Shares(losses map[objective.Cause]int, tasks int) string {
	var parts []string
	for _, cause := range text.Ranked(losses) {
		parts = append(parts, fmt.Sprintf("%s to %v", text.Percent(share(losses[cause], tasks)), cause))
	}
	return strings.Join(parts, "; ")
}
