package load

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/script"
	"github.com/cutoff/cutoff/schema"
)

// violationsOfEach is how many breaches of one rule a result keeps.
const violationsOfEach = 5

// TakeBreaches copies what a finished judge holds against the run. A breach of
// timing by no more than doubt leaves the run unverified, and does not fail it.
func (r *Result) TakeBreaches(j *rules.Judge, doubt time.Duration) {
	r.Broken, r.Violations = map[rules.Rule]int{}, []rules.Violation{}
	maps.Copy(r.Broken, j.Broken())
	kept := map[rules.Rule]int{}
	for _, v := range j.Violations() {
		if v.By > 0 && v.By <= doubt {
			continue
		}
		if kept[v.Rule]++; kept[v.Rule] <= violationsOfEach {
			r.Violations = append(r.Violations, v)
		}
	}
	for _, rule := range Ranked(r.Broken) {
		if kept[rule] == 0 {
			r.problem(script.Unverified, "%d tasks broke the %s rule by less than a sped-up clock can tell: run without a speed to settle it", r.Broken[rule], rule)
			delete(r.Broken, rule)
		}
	}
	if n := j.Unattributed(); n > 0 {
		r.problem(script.Unverified, "%d sends could not be tied to a task, and so were not judged: each request must contain its task's prompt", n)
	}
}

func (r *Result) problem(verdict script.Verdict, format string, args ...any) {
	r.Problems = append(r.Problems, Problem{Verdict: verdict, Message: fmt.Sprintf(format, args...)})
}

// Soundness is the verdict on the run and its subject, whatever the objective.
func (r *Result) Soundness() script.Verdict {
	verdict := Worst(r.Problems)
	if len(r.Broken) > 0 {
		verdict = verdict.Worse(script.Fail)
	}
	return verdict
}

// Worst is the verdict that problems leave.
func Worst(problems []Problem) script.Verdict {
	verdict := script.Pass
	for _, p := range problems {
		verdict = verdict.Worse(p.Verdict)
	}
	return verdict
}

// Judge sets the figures against the charter's objective, and passes the verdict.
func (r *Result) Judge(c *schema.Charter) {
	if r.Partial {
		r.problem(script.Unverified, "the run ended early, so the figures are partial")
	}
	r.Gaps, r.Checks = Gaps(c), []Check{}
	if r.Tasks > 0 && c.Objective != nil {
		r.check(c.Objective)
		r.remark(c.Objective.OnTime)
		if cause := r.overdrawn(c); cause != "" && r.OnTime >= c.Objective.OnTime {
			r.Gaps = append(r.Gaps, Problem{script.Unverified,
				fmt.Sprintf("this rate cannot be kept up, because of %v: the run was short enough to live on what was free at its start", cause),
				"lengthen workload.duration, or state a passing surge in workload.phases"})
		}
	}
	r.Verdict = r.Soundness().Worse(Worst(r.Gaps))
	if r.Tasks == 0 && r.Verdict != script.Fail {
		r.Gaps = append(r.Gaps, Problem{Verdict: script.Unverified, Message: "no task was offered, so nothing was observed"})
		r.Verdict = script.Unverified
	}
	for _, check := range r.Checks {
		r.Verdict = r.Verdict.Worse(check.Verdict)
	}
}

// overdrawn names a limit that a steady workload used faster than it comes back.
func (r *Result) overdrawn(c *schema.Charter) Cause {
	if c.Workload.Traced() || len(c.Workload.Phases) > 0 {
		return ""
	}
	for _, route := range r.Routes {
		for _, cause := range []Cause{TPMSettled, RPM} {
			if route.Fills(r.minutes())[cause] > 1 {
				return cause
			}
		}
	}
	if a := c.Allocation; a.Window.Duration > 0 && float64(r.Usage.Units+r.Unknown.Units)/r.minutes()*a.Window.Minutes() > float64(*a.Units) {
		return Allocation
	}
	return ""
}

func (r *Result) check(o *schema.Objective) {
	add := func(name, of string, met bool, limit, seen float64, format string, args ...any) *Check {
		c := Check{Name: name, Of: of, Verdict: script.Fail, Limit: limit, Seen: seen, Text: fmt.Sprintf(format, args...)}
		if met {
			c.Verdict = script.Pass
		}
		r.Checks = append(r.Checks, c)
		return &r.Checks[len(r.Checks)-1]
	}
	onTime := add("onTime", "", r.OnTime >= o.OnTime, o.OnTime, r.OnTime, "%s on time, for at least %s", Percent(r.OnTime), Percent(o.OnTime))
	if r.Partial {
		// The tasks that never came might have moved the share either way.
		onTime.Verdict = script.Unverified
	}
	if limit, seen := o.QueueAge.Duration, r.QueueAge.Max; limit > 0 {
		add("queueAge", "", seen <= limit, limit.Seconds(), seen.Seconds(), "the longest wait in a queue was %v, for at most %v", rules.Round(seen), limit)
	}

	for _, d := range r.Disturbances {
		switch limit := o.Recovery.Duration; {
		case limit == 0:
		case d.Recovery != nil:
			add("recovery", d.Name, *d.Recovery <= limit, limit.Seconds(), d.Recovery.Seconds(), "recovered %v after %q, for at most %v", *d.Recovery, d.Name, limit)
		default:
			c := add("recovery", d.Name, false, limit.Seconds(), d.Watched.Seconds(), "no recovery was seen in the %v after %q, for at most %v", d.Watched, d.Name, limit)
			if d.LastLoss <= limit {
				c.Verdict, c.Text = script.Unverified, c.Text+": follow it with a longer calm phase that has tasks"
			}
		}
		if o.Lost != nil {
			add("lost", d.Name, d.Lost <= *o.Lost, float64(*o.Lost), float64(d.Lost), "%d tasks lost to %q, for at most %d", d.Lost, d.Name, *o.Lost)
		}
		if o.Replayed != nil {
			add("replayed", d.Name, d.Replayed <= *o.Replayed, float64(*o.Replayed), float64(d.Replayed), "%d tasks sent again in %q, for at most %d", d.Replayed, d.Name, *o.Replayed)
		}
	}
}

// remark adds what an overall share can hide.
func (r *Result) remark(onTime float64) {
	note := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	if r.OnTime >= onTime {
		// Three in n is the 95% bound on a share when none of n was lost.
		if onTime < 1 && float64(r.Tasks)*(1-onTime) < 3 {
			note("%d tasks are too few to show %s with any confidence; cutoff sweep gives a bound", r.Tasks, Percent(onTime))
		}
		for _, p := range r.Phases {
			if p.Tasks > 0 && p.OnTime < onTime {
				note("phase %q alone misses the objective, with %s on time", p.Name, Percent(p.OnTime))
			}
		}
		if i := slices.IndexFunc(r.Slices, func(s Group) bool { return s.OnTime < onTime }); i >= 0 {
			worst := slices.MinFunc(r.Slices[i:], func(a, b Group) int { return cmp.Compare(a.OnTime, b.OnTime) })
			note("slice %q alone misses the objective, with %s on time", worst.Name, Percent(worst.OnTime))
		}
	}
	for _, route := range r.Routes {
		if route.Daily != nil && route.Day > *route.Daily {
			lasts := time.Duration(float64(24*time.Hour) * float64(*route.Daily) / float64(route.Day))
			note("kept up, this workload would use the %s route's daily quota in about %v", route.Name, Span(lasts.Round(time.Minute)))
		}
	}
	for _, class := range r.Classes {
		if class.Name == "offline" && class.Usage.Units > 0 {
			note("offline tasks use %s of the settled tokens, which batch inference would free", Percent(float64(class.Usage.Units)/float64(r.Usage.Units)))
		}
	}
}
