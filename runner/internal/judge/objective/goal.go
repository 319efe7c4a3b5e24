// Package objective decides whether runs meet a charter's objective, whether their
// rate can be kept up, and whether it may be promised. Load, sweep, check, gate and
// live bring it what they saw, and decide none of that themselves.
package objective

import (
	"cmp"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/schema"
)

// Goal is what a charter asks of its workload.
type Goal struct {
	charter   *schema.Charter
	objective schema.Objective
	workload  schema.Workload
	// span is how long the charter's own workload lasts.
	span time.Duration
	// keptUp is set if the runs stand for a rate that goes on, even if the workload itself ends.
	keptUp bool
	// brief is set if the runs are too short to show a limit, and other runs do.
	brief bool
}

// New needs a charter with an objective. span is how long its workload's tasks keep arriving.
func New(c *schema.Charter, span time.Duration) *Goal {
	return &Goal{charter: c, objective: *c.Objective, workload: *cmp.Or(c.Workload, &schema.Workload{}), span: span}
}

// Judge sets runs of one workload, pooled, against the objective, and against every
// limit that the workload would meet if it went on.
func (g *Goal) Judge(runs ...Run) Checks {
	seen := slices.Concat(g.onTime(runs), g.phases(runs), g.queueAge(runs), g.disturbances(runs))
	if g.brief {
		return seen
	}
	return slices.Concat(seen, g.limits(runs), g.backlog(runs))
}

// population is a set of tasks that must meet a share on time by itself.
type population struct {
	// name is empty for all tasks.
	name   string
	onTime float64
	has    func(Part) bool
	// weight is its expected share of all tasks.
	weight float64
}

// populations keeps many offline tasks from hiding the fate of a few interactive ones.
func (g *Goal) populations() []population {
	offlineShare := g.workload.OfflineShare()
	all := population{"", g.objective.OnTime, func(Part) bool { return true }, 1}
	interactive := population{
		"interactive tasks", g.objective.OnTime, func(p Part) bool { return !p.Offline }, 1 - offlineShare,
	}
	offline := population{
		"offline tasks", g.objective.Offline.OnTime, func(p Part) bool { return p.Offline }, offlineShare,
	}
	ownObjective := offline.onTime > 0
	switch {
	case offlineShare == 0, offlineShare == 1 && !ownObjective:
		return []population{all}
	case offlineShare == 1:
		return []population{offline}
	case ownObjective:
		return []population{interactive, offline}
	}
	return []population{all, interactive}
}

// ordinaryPhases names the phases that must each meet the objective. Injected trouble is
// exempt, and so are a burst and a recovery that the objective bounds in other terms.
func (g *Goal) ordinaryPhases() (names []string) {
	phases := workload.Phases(&g.workload, g.span)
	disturbances := workload.Disturbances(phases)
	boundsLosses := g.objective.Lost != nil
	boundsRecovery := boundsLosses || g.objective.Recovery.Duration > 0
	for _, p := range phases {
		follows := slices.ContainsFunc(disturbances, func(d workload.Disturbance) bool { return d.End == p.Start })
		switch {
		case p.Troubled():
		case p.Burst > 0 && boundsLosses:
		case p.Burst == 0 && follows && boundsRecovery:
		default:
			names = append(names, p.Name)
		}
	}
	return names
}
