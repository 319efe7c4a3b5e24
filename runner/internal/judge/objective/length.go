package objective

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// leastTasks rests on three in n being the 95% bound on a share when none of n was lost.
func (p population) leastTasks() int {
	if p.onTime == 1 {
		return 300
	}
	return int(math.Ceil(3/(1-p.onTime) - 1e-6))
}

// Memory is how long the past still bears on a new task, through the quotas and the allocation.
func (g *Goal) Memory() time.Duration {
	window := g.charter.Allocation.Window.Duration
	if g.charter.Metered() {
		window = max(window, time.Minute)
	}
	return window
}

// leastDuration is long enough to use up what was free at the start.
func (g *Goal) leastDuration() time.Duration {
	return 2 * max(g.Memory(), g.charter.Task.Deadline.Duration)
}

// Ends reports whether the workload is a job, each run of which really does begin with all of that free.
// The pause between runs must outlast the longest task of those given.
func (g *Goal) Ends(runs ...Run) bool {
	perDay := g.workload.RunsPerDay
	if perDay == 0 || g.keptUp {
		return false
	}
	var longest time.Duration
	for _, run := range runs {
		longest = max(longest, cmp.Or(run.Longest, g.charter.Task.DeadlineOf(true)))
	}
	rest := float64(day)/perDay - float64(g.span)
	return rest >= float64(longest+g.Memory())
}

// Length finds whether one run has the tasks and the time to show the objective.
func (g *Goal) Length(run Run) Checks {
	checks := g.EnoughTasks(run)
	least := g.leastDuration()
	if run.Duration >= least || g.Ends(run) {
		return checks
	}
	f := Check{
		Kind:    Length,
		Of:      "duration",
		Verdict: verdict.Unverified,
		Limit:   least.Seconds(),
		Seen:    run.Duration.Seconds(),
		Fix:     g.lengthen(run),
	}
	observed := fmt.Sprintf("the run is too short to outlast what was free at its start: %s", text.Span(run.Duration))
	return append(checks, f.worded(observed, "at least "+text.Span(least)))
}

// EnoughTasks is the part of [Goal.Length] that counts tasks.
func (g *Goal) EnoughTasks(run Run) (checks Checks) {
	for _, p := range g.populations() {
		tasks := run.count(p.has).Tasks
		if tasks >= p.leastTasks() {
			continue
		}
		f := Check{
			Kind:    Length,
			Of:      p.name,
			Verdict: verdict.Unverified,
			Limit:   float64(p.leastTasks()),
			Seen:    float64(tasks),
			Fix:     g.lengthen(run),
		}
		observed := fmt.Sprintf("too few %s to show %s: %s",
			cmp.Or(p.name, "tasks"), text.Percent(p.onTime), text.Number(tasks))
		checks = append(checks, f.worded(observed, "at least "+text.Number(p.leastTasks())))
	}
	return checks
}

// lengthen says how to make a run long enough, with room for chance in the arrivals.
func (g *Goal) lengthen(run Run) string {
	var tasks float64
	for _, p := range g.populations() {
		least := float64(p.leastTasks())
		tasks = max(tasks, (least+3*math.Sqrt(least)+3)/p.weight)
	}
	seconds := 60 * tasks * run.minutes() / float64(max(run.Offered, 1))
	long := max(g.leastDuration(), time.Duration(math.Ceil(min(seconds, workload.MaxDuration.Seconds())))*time.Second)
	switch {
	case g.workload.Traced():
		return "give a longer trace or, if this one is typical, play it again and again with workload.trace.repeat"
	case g.workload.Steady():
		return fmt.Sprintf("--set workload.duration=%v", long)
	}
	return fmt.Sprintf("lengthen workload.phases to about %s in all", text.Span(long))
}
