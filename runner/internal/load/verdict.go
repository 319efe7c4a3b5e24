package load

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/runner/internal/workload"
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
			r.problem(verdict.Unverified, "%d tasks broke the %s rule by less than a sped-up clock can tell: run without a speed to settle it", r.Broken[rule], rule)
			delete(r.Broken, rule)
		}
	}
	if n := j.Unattributed(); n > 0 {
		r.problem(verdict.Unverified, "%d sends could not be tied to a task, and so were not judged: each request must contain its task's prompt", n)
	}
}

func (r *Result) problem(verdict verdict.Verdict, format string, args ...any) {
	r.Problems = append(r.Problems, Problem{Verdict: verdict, Message: fmt.Sprintf(format, args...)})
}

// Soundness is the verdict on the run and its subject, whatever the objective.
func (r *Result) Soundness() verdict.Verdict {
	outcome := Worst(r.Problems)
	if len(r.Broken) > 0 {
		outcome = outcome.Worse(verdict.Fail)
	}
	return outcome
}

// Worst is the verdict that problems leave.
func Worst(problems []Problem) verdict.Verdict {
	verdict := verdict.Pass
	for _, p := range problems {
		verdict = verdict.Worse(p.Verdict)
	}
	return verdict
}

// Judge sets the figures against the charter's objective, and passes the verdict.
func (r *Result) Judge(c *schema.Charter) {
	if r.Partial {
		r.problem(verdict.Unverified, "the run ended early, so the figures are partial")
	}
	r.Gaps, r.Checks = Gaps(c), []Check{}
	if r.Tasks > 0 && c.Objective != nil {
		r.check(c.Objective)
		r.remark(c)
		if limit := r.overdrawn(c); limit != "" && r.OnTime >= c.Objective.OnTime {
			r.Gaps = append(r.Gaps, Problem{verdict.Unverified,
				fmt.Sprintf("this rate cannot be kept up, because of %s: the run was short enough to live on what was free at its start", limit),
				"lower the rate (cutoff sweep finds one that lasts), lengthen workload.duration, or state a passing surge in workload.phases"})
		}
	}
	r.Verdict = r.Soundness().Worse(Worst(r.Gaps))
	if r.Tasks == 0 && r.Verdict != verdict.Fail {
		r.Gaps = append(r.Gaps, Problem{Verdict: verdict.Unverified, Message: "no task was offered, so nothing was observed"})
		r.Verdict = verdict.Unverified
	}
	for _, check := range r.Checks {
		r.Verdict = r.Verdict.Worse(check.Verdict)
	}
}

// steady reports whether the workload is one rate, and so stands for that rate kept up.
func steady(c *schema.Charter) bool { return !c.Workload.Traced() && len(c.Workload.Phases) == 0 }

// overdrawn names a limit that a steady workload used faster than it comes back.
func (r *Result) overdrawn(c *schema.Charter) string {
	if !steady(c) {
		return ""
	}
	for _, route := range r.Routes {
		for _, cause := range []Cause{TPMSettled, RPM, Daily} {
			if route.Fills(r.minutes())[cause] > 1 {
				return cause.String()
			}
		}
	}
	switch a, fill := c.Allocation, r.Backlog.Fill(c.Workload.Rate); {
	case a.Window.Duration > 0 && float64(r.Usage.Units+r.Unknown.Units)/r.minutes()*a.Window.Minutes() > float64(*a.Units):
		return Allocation.String()
	case fill >= 1:
		return fmt.Sprintf("%v (it needs %s of the slots, so the queue only grows)", Concurrency, text.Percent(fill))
	case r.Backlog.Growing(c.Workload.Rate):
		return "a backlog (waits were still rising at the end)"
	}
	return ""
}

// Length is the least that one run must have to show the objective.
type Length struct {
	Tasks    int
	Duration time.Duration
}

// LeastLength needs a charter with an objective.
func LeastLength(c *schema.Charter) Length {
	// Three in n is the 95% bound on a share when none of n was lost.
	tasks := 300
	if allowed := 1 - c.Objective.OnTime; allowed > 0 {
		tasks = int(math.Ceil(3/allowed - 1e-6))
	}
	// A shorter run lives on the quota and the allocation that it started with.
	window := c.Allocation.Window.Duration
	if Metered(c) {
		window = max(window, time.Minute)
	}
	return Length{tasks, 2 * max(window, c.Task.Deadline.Duration)}
}

// MetBy reports whether a run was long enough.
func (l Length) MetBy(r *Result) bool { return r.Tasks >= l.Tasks && r.Duration >= l.Duration }

// At is a duration that will do at a rate, with room for chance in the arrivals.
func (l Length) At(rate float64) time.Duration {
	tasks := float64(l.Tasks) + 3*math.Sqrt(float64(l.Tasks)) + 3
	return max(l.Duration, time.Duration(math.Ceil(min(60*tasks/rate, workload.MaxDuration.Seconds())))*time.Second)
}

// judgeLength withholds a pass from a steady run that is too short to show the
// objective. It is no part of Judge, since a gate may have a sweep to show it.
func (r *Result) judgeLength(c *schema.Charter) {
	if c.Objective == nil || !steady(c) || r.Tasks == 0 || r.Partial || r.Verdict == verdict.Fail {
		return
	}
	if least := LeastLength(c); !least.MetBy(r) {
		r.Verdict = verdict.Unverified
		r.Gaps = append(r.Gaps, Problem{verdict.Unverified,
			fmt.Sprintf("the run is too short to show %s: that takes at least %s tasks and %s", text.Percent(c.Objective.OnTime), text.Number(least.Tasks), text.Span(least.Duration)),
			fmt.Sprintf("--set workload.duration=%v", least.At(c.Workload.Rate))})
	}
}

func (r *Result) check(o *schema.Objective) {
	add := func(name, of string, met bool, limit, seen float64, format string, args ...any) *Check {
		c := Check{Name: name, Of: of, Verdict: verdict.Fail, Limit: limit, Seen: seen, Text: fmt.Sprintf(format, args...)}
		if met {
			c.Verdict = verdict.Pass
		}
		r.Checks = append(r.Checks, c)
		return &r.Checks[len(r.Checks)-1]
	}
	onTime := add("onTime", "", r.OnTime >= o.OnTime, o.OnTime, r.OnTime, "%s on time, for at least %s", text.Percent(r.OnTime), text.Percent(o.OnTime))
	if r.Partial {
		// The tasks that never came might have moved the share either way.
		onTime.Verdict = verdict.Unverified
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
				c.Verdict, c.Text = verdict.Unverified, c.Text+": follow it with a longer calm phase that has tasks"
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
func (r *Result) remark(c *schema.Charter) {
	onTime := c.Objective.OnTime
	note := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	if r.OnTime >= onTime {
		if !steady(c) && r.Tasks < LeastLength(c).Tasks {
			note("%d tasks are too few to show %s with any confidence; cutoff sweep gives a bound", r.Tasks, text.Percent(onTime))
		}
		for _, p := range r.Phases {
			if p.Tasks > 0 && p.OnTime < onTime {
				note("phase %q alone misses the objective, with %s on time", p.Name, text.Percent(p.OnTime))
			}
		}
		if i := slices.IndexFunc(r.Slices, func(s Group) bool { return s.OnTime < onTime }); i >= 0 {
			worst := slices.MinFunc(r.Slices[i:], func(a, b Group) int { return cmp.Compare(a.OnTime, b.OnTime) })
			note("slice %q alone misses the objective, with %s on time", worst.Name, text.Percent(worst.OnTime))
		}
	}
	for _, route := range r.Routes {
		if route.Daily != nil && route.Day > *route.Daily {
			lasts := time.Duration(float64(24*time.Hour) * float64(*route.Daily) / float64(route.Day))
			note("kept up, this workload would use the %s route's daily quota in about %v", route.Name, text.Span(lasts.Round(time.Minute)))
		}
	}
	for _, class := range r.Classes {
		if class.Name == "offline" && class.Usage.Units > 0 {
			note("offline tasks use %s of the settled tokens, which batch inference would free", text.Percent(float64(class.Usage.Units)/float64(r.Usage.Units)))
		}
	}
}
