package tally

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// violationsOfEach is how many breaches of one rule a result keeps.
const violationsOfEach = 5

// TakeBreaches copies what a finished judge holds against the run.
func (r *Result) TakeBreaches(j *rules.Judge) {
	r.Broken = map[rules.Rule]int{}
	r.Violations = []rules.Violation{}
	maps.Copy(r.Broken, j.Broken())
	kept := map[rules.Rule]int{}
	for _, v := range j.Violations() {
		kept[v.Rule]++
		if kept[v.Rule] <= violationsOfEach {
			r.Violations = append(r.Violations, v)
		}
	}
	r.Unmodelled = j.MetUnmodelled()
	for _, reason := range j.Unjudged() {
		r.Find(verdict.Unverified, "%s", reason)
	}
}

// Find adds something that was wrong with the run or the subject.
func (r *Result) Find(outcome verdict.Verdict, format string, args ...any) {
	r.Problems = append(r.Problems, verdict.Findingf(outcome, format, args...))
}

// Soundness is the verdict on the run and its subject, whatever the objective.
func (r *Result) Soundness() verdict.Verdict {
	return verdict.Worst(r.Problems).Worse(verdict.PassIf(len(r.Broken) == 0))
}

// Judge sets the figures against the charter's objective, and passes the verdict. planned is how
// long the workload was to last.
func (r *Result) Judge(c *schema.Charter, planned time.Duration) {
	if r.Partial {
		r.Find(verdict.Unverified, "the run ended early, so the figures are partial")
	}
	r.Gaps = objective.Gaps(c)
	r.Checks = objective.Checks{}
	if r.Tasks == 0 && r.Soundness() != verdict.Fail {
		r.Gaps = append(r.Gaps, verdict.Finding{
			Verdict: verdict.Unverified,
			Message: "no task was offered, so nothing was observed",
		})
	}
	if r.Tasks > 0 && c.Objective != nil && !r.Unmodelled {
		r.Checks = r.check(c, objective.New(c, planned))
		r.remark(c)
	}
	r.Verdict = r.Soundness().Worse(verdict.Worst(r.Gaps)).Worse(r.Checks.Verdict())
}

func (r *Result) check(c *schema.Charter, goal *objective.Goal) objective.Checks {
	run := r.Observed(c)
	findings := goal.Judge(run)
	if r.Partial {
		findings = findings.Without(objective.Phase, objective.Limit)
	} else if findings.Verdict() != verdict.Fail {
		findings = append(findings, goal.Length(run)...)
	}
	for i, f := range findings {
		switch {
		case f.Kind != objective.OnTime:
		case r.Partial:
			// The tasks that never came might have moved the share either way.
			findings[i].Verdict = verdict.Unverified
		case f.Verdict == verdict.Fail:
			findings[i].Fix = r.explainLosses(c)
		}
	}
	return findings
}

func (r *Result) explainLosses(c *schema.Charter) string {
	losses := "it loses " + Shares(r.Losses, r.Tasks)
	allowed := c.Allocation.Concurrency
	if r.Losses[objective.Concurrency] > 0 && (allowed == nil || r.Concurrency.Peak < *allowed) {
		losses += fmt.Sprintf(", with never more than %s calls at once", text.Number(r.Concurrency.Peak))
	}
	return losses
}

// Observed is what the run showed about the objective of c, the charter that it ran under.
func (r *Result) Observed(c *schema.Charter) objective.Run {
	run := objective.Run{
		Seed: r.Seed, Duration: r.Duration, Offered: r.Tasks, Parts: r.Parts, Clustering: r.clustering(),
		QueueAge: r.QueueAge.Max, Longest: max(r.TaskTime.Max, r.QueueAge.Max), Disturbances: r.Disturbances,
		Pools: make([]objective.Use, len(c.Pools())), Units: r.Usage.Units + r.Unknown.Units, Backlog: r.Backlog,
	}
	if c.Workload.Steady() {
		run.Rate = c.Workload.Rate
	}
	for i, route := range r.Routes {
		pool := &run.Pools[c.Routes()[i].Pool]
		pool.Requests += route.Served
		pool.Settled += route.Settled
	}
	return run
}

// clustering compares stretches of the run, each long enough to hold a whole spate of losses.
func (r *Result) clustering() float64 {
	const mostStretches = 20
	var stretches []objective.Count
	for _, s := range r.stretchesOf(len(r.Timeline)/mostStretches + 1) {
		stretches = append(stretches, objective.Count{Tasks: s.Tasks, Accepted: s.Accepted})
	}
	return objective.Clustering(stretches)
}

// Worst gives the result that fares worst, of one workload under several refill rules.
func Worst(results []*Result) *Result {
	return slices.MaxFunc(results, func(a, b *Result) int {
		return cmp.Or(verdict.Compare(a.Verdict, b.Verdict), cmp.Compare(b.OnTime, a.OnTime))
	})
}

// remark adds what the verdict does not rest on, but that a reader would want to know.
func (r *Result) remark(c *schema.Charter) {
	note := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	onTime := c.Objective.OnTime
	if len(r.Slices) > 1 && r.OnTime >= onTime {
		worst := slices.MinFunc(r.Slices, func(a, b Group) int { return cmp.Compare(a.OnTime, b.OnTime) })
		if worst.OnTime < onTime {
			note("slice %q fares worst, with %s on time; the objective is for each class as a whole",
				worst.Name, text.Percent(worst.OnTime))
		}
	}
	for _, class := range r.Classes {
		if class.Name == "offline" && class.Usage.Units > 0 {
			note("offline tasks use %s of the settled tokens, which batch inference would free",
				text.Percent(float64(class.Usage.Units)/float64(r.Usage.Units)))
		}
	}
}
