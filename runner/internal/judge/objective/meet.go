package objective

import (
	"fmt"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// describe gives a share on time, with the tasks that it is of unless that is all of them.
func (p population) describe(onTime float64) string {
	if p.name == "" {
		return text.Percent(onTime) + " on time"
	}
	return fmt.Sprintf("%s of %s on time", text.Percent(onTime), p.name)
}

func (g *Goal) onTime(runs []Run) (checks Checks) {
	for _, s := range g.Shares(runs) {
		// With no task there is no share to miss. Length and Confidence withhold the pass.
		if s.Tasks() == 0 {
			continue
		}
		f := Check{
			Kind:    OnTime,
			Of:      s.name,
			Verdict: verdict.PassIf(s.OnTime() >= s.onTime),
			Limit:   s.onTime,
			Seen:    s.OnTime(),
		}
		checks = append(checks, f.worded(s.describe(f.Seen), "at least "+text.Percent(f.Limit)))
	}
	return checks
}

// phases finds a peak that the quiet hours around it hide. A phase has few tasks, so it
// fails only on a shortfall that chance is unlikely to have brought to any of them.
func (g *Goal) phases(runs []Run) (checks Checks) {
	if len(g.workload.Phases) == 0 {
		return nil
	}
	names := g.ordinaryPhases()
	populations := g.populations()
	level := 1 - (1-confidence)/float64(len(names)*len(populations))
	for _, name := range names {
		for _, p := range populations {
			s := newSample(countPhase(runs, name, p))
			if s.leastLost(level) <= 1-p.onTime {
				continue
			}
			f := Check{Kind: Phase, Of: name, Verdict: verdict.Fail, Limit: p.onTime, Seen: s.OnTime()}
			f.Fix = "lower that phase's rate or burst; objective.lost and objective.recovery say what a burst " +
				"or a recovery may lose"
			observed := fmt.Sprintf("%s in phase %q, over %s tasks", p.describe(f.Seen), name, text.Number(s.Tasks()))
			checks = append(checks, f.worded(observed, "at least "+text.Percent(f.Limit)))
			break
		}
	}
	return checks
}

func countPhase(runs []Run, phase string, p population) []Count {
	counts := make([]Count, len(runs))
	for i, run := range runs {
		for _, part := range run.Parts {
			if part.Phase == phase && p.has(part) {
				counts[i].Tasks += part.Tasks - part.Troubled
				counts[i].Accepted += part.Accepted
			}
		}
	}
	return counts
}

func (g *Goal) queueAge(runs []Run) Checks {
	limit := g.objective.QueueAge.Duration
	if limit == 0 {
		return nil
	}
	var longest time.Duration
	for _, run := range runs {
		longest = max(longest, run.QueueAge)
	}
	f := Check{
		Kind:    QueueAge,
		Verdict: verdict.PassIf(longest <= limit),
		Limit:   limit.Seconds(),
		Seen:    longest.Seconds(),
	}
	observed := fmt.Sprintf("the longest wait in a queue was %v", longest.Round(time.Millisecond))
	return Checks{f.worded(observed, fmt.Sprintf("at most %v", limit))}
}

// disturbances holds every run to the bounds, and gives the worst for each.
func (g *Goal) disturbances(runs []Run) (checks Checks) {
	for _, run := range runs {
		for _, d := range run.Disturbances {
			checks = slices.Concat(checks,
				g.recovery(d),
				atMost(Lost, d.Name, d.Lost, g.objective.Lost, "%d tasks lost to %q"),
				atMost(Replayed, d.Name, d.Replayed, g.objective.Replayed, "%d tasks sent again in %q"))
		}
		checks = checks.WorstOfEach()
	}
	return checks
}

func (g *Goal) recovery(d Disturbance) Checks {
	limit := g.objective.Recovery.Duration
	if limit == 0 {
		return nil
	}
	f := Check{Kind: Recovery, Of: d.Name, Limit: limit.Seconds()}
	threshold := fmt.Sprintf("at most %v", limit)
	if d.Recovery != nil {
		f.Verdict = verdict.PassIf(*d.Recovery <= limit)
		f.Seen = d.Recovery.Seconds()
		return Checks{f.worded(fmt.Sprintf("recovered %v after %q", *d.Recovery, d.Name), threshold)}
	}
	f.Verdict = verdict.Fail
	f.Seen = d.Watched.Seconds()
	if d.LastLoss <= limit {
		f.Verdict = verdict.Unverified
		f.Fix = "follow it with a longer calm phase that has tasks"
	}
	return Checks{f.worded(fmt.Sprintf("no recovery was seen in the %v after %q", d.Watched, d.Name), threshold)}
}

// atMost gives no check if there is no limit. format takes the count and the name.
func atMost(kind Kind, name string, count int, limit *int, format string) Checks {
	if limit == nil {
		return nil
	}
	f := Check{
		Kind:    kind,
		Of:      name,
		Verdict: verdict.PassIf(count <= *limit),
		Limit:   float64(*limit),
		Seen:    float64(count),
	}
	return Checks{f.worded(fmt.Sprintf(format, count, name), fmt.Sprintf("at most %d", *limit))}
}
