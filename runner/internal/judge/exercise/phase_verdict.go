package exercise

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// lightest is the least share of the planned sizes at which replies stand for the workload.
const lightest = 0.8

// fates counts how the tasks of one class ended. One that Stop ended in good time has none of these.
type fates struct{ accepted, missed, undecided int }

// observed gives runs as the objective is judged on them. With atWorst, a task whose outcome is
// UNKNOWN counts as missed.
func observed(runs []*Run, atWorst bool) (all []objective.Run) {
	part := func(f fates, offline bool) objective.Part {
		p := objective.Part{
			Offline: offline,
			Count:   objective.Count{Tasks: f.accepted + f.missed, Accepted: f.accepted},
		}
		if atWorst {
			p.Tasks += f.undecided
		}
		return p
	}
	for _, r := range runs {
		all = append(all, objective.Run{
			QueueAge: r.QueueAge,
			Parts:    []objective.Part{part(r.interactive, false), part(r.offline, true)},
		})
	}
	return all
}

// phaseJudge gives one phase its verdict.
type phaseJudge struct {
	PhaseResult
	result *Result
	goal   *objective.Goal
}

// remark counts against the exercise, and gate also keeps it from going on to the next phase.
func (p *phaseJudge) remark(outcome verdict.Verdict, format string, args ...any) {
	p.result.Find(outcome, "phase %q: %s", p.Name, fmt.Sprintf(format, args...))
}

func (p *phaseJudge) gate(outcome verdict.Verdict, format string, args ...any) {
	p.Gates = p.Gates.Worse(outcome)
	p.remark(outcome, format, args...)
}

func (t *reading) judgePhase(index int) PhaseResult {
	m := t.manifest
	p := &phaseJudge{result: t.Result, goal: objective.New(m.Charter, m.Phases[index].Duration)}
	p.PhaseResult = PhaseResult{
		Phase:     m.Phases[index],
		Gates:     verdict.Pass,
		Predicted: m.Predicted[index],
		Runs:      []*Run{},
	}
	for _, number := range slices.Sorted(maps.Keys(t.runs[index])) {
		run := t.runs[index][number]
		run.finish()
		p.Runs = append(p.Runs, run)
		if run.Missed > 0 {
			t.Notes = append(t.Notes, fmt.Sprintf("phase %q, run %d: %d interrupted tasks had no answer by their "+
				"cutoffs, and count as missed", p.Name, number, run.Missed))
		}
		if run.trouble.Breach != "" {
			p.gate(verdict.Fail, "%s", run.trouble.Breach)
		}
	}
	if len(p.Runs) == 0 {
		p.gate(verdict.Unverified, "it was not reached")
		return p.PhaseResult
	}
	p.judgeObjective(m.Charter.Objective.OnTime)
	if p.Gates == verdict.Pass {
		p.judgeWeight(index == len(m.Phases)-1)
	}
	return p.PhaseResult
}

// judgeObjective passes a phase on an unbroken run only, since quota refills during a pause.
// What an interrupted run missed still counts against it, and so does what it may have missed.
func (p *phaseJudge) judgeObjective(onTime float64) {
	last := p.Runs[len(p.Runs)-1]
	whole := last.Tasks == p.Tasks && last.Interrupted == 0
	p.Agrees = whole && last.agreesWith(&p.Predicted)
	checks := p.goal.Judge(observed(p.Runs, false)...)
	if whole {
		checks = append(checks, p.goal.Judge(observed([]*Run{last}, false)...)...)
	}
	if !whole || p.Gates == verdict.Fail {
		checks = checks.Without(objective.OnTime)
	}
	for _, f := range checks.Unmet().WorstOfEach() {
		p.gate(f.Verdict, "%s", f.Text)
	}
	switch {
	case p.Gates == verdict.Fail:
	case !whole:
		p.gate(verdict.Unverified, "it was interrupted, with %d of its %d tasks seen through",
			last.Tasks-last.Interrupted, p.Tasks)
	case p.goal.Judge(observed(p.Runs, true)...).Verdict() != verdict.Pass:
		p.gateOnUnknown(onTime)
	}
}

func (p *phaseJudge) gateOnUnknown(onTime float64) {
	var accepted, missed, unknown int
	for _, run := range p.Runs {
		accepted += run.Dispositions[string(ledger.Accepted)]
		missed += len(run.trouble.misses)
		unknown += run.Undecided
	}
	if onTime == 1 {
		p.gate(verdict.Unverified, "the outcome of %d interrupted tasks is UNKNOWN, "+
			"and no further run can show that every task was on time: start a new exercise", unknown)
		return
	}
	needed := math.Ceil(float64(missed+unknown) * onTime / (1 - onTime))
	p.gate(verdict.Unverified, "the outcome of %d interrupted tasks is UNKNOWN, "+
		"and if they were missed it takes about %s on time to outweigh them, of which there are %s: "+
		"--resume runs the phase again",
		unknown, text.Number(needed), text.Number(accepted))
}

// judgeWeight asks whether a phase that met the objective was enough of a test. Those before the
// last only lead up to it, and may be short.
func (p *phaseJudge) judgeWeight(isLast bool) {
	last := p.Runs[len(p.Runs)-1]
	seen := observed([]*Run{last}, false)[0]
	seen.Duration = p.Duration
	tooShort := p.goal.Length(seen)
	p.Enough = len(tooShort) == 0
	lighter := func(share float64) bool {
		return share*last.Input < lightest*p.Input || share*last.Output < lightest*p.Output
	}
	measured := float64(last.replies) / float64(last.replies+last.unmeasured)
	switch {
	case last.unmeasured > 0 && (measured < lightest || lighter(measured)):
		p.remark(verdict.Unverified, "the load that the service met is UNKNOWN: %d of %d replies gave no usage",
			last.unmeasured, last.replies+last.unmeasured)
	case lighter(1):
		p.remark(verdict.Unverified, "the service met a lighter load than the workload: "+
			"%s tokens in and %s out on average, for %s and %s planned",
			text.Number(last.Input), text.Number(last.Output), text.Number(p.Input), text.Number(p.Output))
	case !isLast || p.Enough:
	case p.result.Basis == Observed:
		p.remark(verdict.Unverified, "%s: make the phase last longer", tooShort[0].Text)
	default:
		// A rehearsal vouches for the set-up, and never for the service.
		p.result.Notes = append(p.result.Notes, fmt.Sprintf("phase %q: on AWS this would be unverified: %s",
			p.Name, tooShort[0].Text))
	}
}
