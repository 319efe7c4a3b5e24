package gate

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/evidence"
	"github.com/cutoff/cutoff/runner/internal/objective"
	"github.com/cutoff/cutoff/runner/internal/record"
	"github.com/cutoff/cutoff/runner/internal/suite"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

const again = "run the check again"

// Assessment is what a folder's evidence supports, whatever its record says.
type Assessment struct {
	Results record.Results
	Checks  []record.Check
	// Decision has no expiry or last supported configuration.
	Decision record.Decision
}

type assessor struct {
	Assessment
	runs    *evidence.Runs
	charter *schema.Charter
	// goal is nil if the charter has no objective or no workload.
	goal *objective.Goal
}

// Assess replays the logs in dir through the rules, and works every figure out
// again. An error means that the evidence is damaged. Of r, only the inputs and the date are read.
func Assess(dir string, runs *evidence.Runs, r *record.Record) (*Assessment, error) {
	scripts, loads := make([]*replayedScript, len(runs.Scripts)), make([]*replayedLoad, len(runs.Loads))
	var group errgroup.Group
	group.SetLimit(max(runtime.GOMAXPROCS(0), len(loads)))
	for i, run := range runs.Loads {
		group.Go(func() (err error) { loads[i], err = replayLoad(dir, runs, run); return err })
	}
	for i, run := range runs.Scripts {
		group.Go(func() (err error) { scripts[i], err = replayScript(dir, runs.Charter, run); return err })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	a := &assessor{runs: runs, charter: runs.Charter}
	a.Results.Scripts, a.Results.PlannedRate = []record.Script{}, plannedRate(a.charter)
	if o := a.charter.Objective; o != nil {
		a.Results.Objective = o.OnTime
	}
	if a.charter.Objective != nil && len(runs.Loads) > 0 {
		a.goal = objective.New(a.charter, runs.Loads[0].Duration)
	}
	a.checkCharter(r.Inputs)
	a.checkQuotas(r.Created)
	a.checkScripts(scripts, r.Inputs)
	a.checkExploration(runs.Exploration)
	measured := a.checkLoads(loads)
	switch {
	case a.goal == nil:
	case runs.Sweep != nil:
		a.checkSweep(runs.Sweep)
	case measured:
		a.checkShown(loads)
	}
	a.checkLive(dir)
	a.Decision = decide(a.Decision, a.Checks)
	return &a.Assessment, nil
}

func check(name string, outcome verdict.Verdict, threshold, observed, fix string) record.Check {
	if outcome == verdict.Pass {
		fix = ""
	}
	return record.Check{Name: name, Verdict: outcome, Threshold: threshold, Observed: observed, Fix: fix}
}

func (a *assessor) add(name string, verdict verdict.Verdict, threshold, observed, fix string) {
	a.Checks = append(a.Checks, check(name, verdict, threshold, observed, fix))
}

func (a *assessor) checkCharter(inputs []record.Input) {
	runs, c := a.runs, a.charter
	for _, finding := range runs.Fatal {
		a.add("charter", verdict.Fail, "a task can succeed", finding, "see cutoff vet")
	}
	if len(runs.Moved) > 0 {
		a.add("steady inputs", verdict.Unverified, "unchanged while the check runs", "changed: "+strings.Join(firstFew(runs.Moved), ", "), steadyFix(runs.MovedFiles))
	}
	a.Checks = append(a.Checks, exportChecks(runs.Exports)...)

	const declared = "declared, with a revision"
	switch kind := runs.Subject.Kind; {
	case kind == "":
		a.add("subject", verdict.Unverified, declared, "none is declared, so the envelope stood in",
			`add to the charter: subject: {kind: "http", command: "…", http: {…}}, or subject: kind: "envelope" if that library is all of your control path`)
	case len(runs.Unmatched) > 0:
		a.add("subject", verdict.Unverified, declared, fmt.Sprintf("no file matches subject.sources %q", runs.Unmatched), "correct it: paths are from the charter's folder")
	case kind != "envelope" && len(runs.Sources) == 0:
		a.add("subject", verdict.Unverified, declared, kind+", with no file in its folder and so no revision", fmt.Sprintf(`add to the charter: subject: {kind: %q, sources: ["FILE, FOLDER or GLOB"]}`, kind))
	case kind == "go" && !slices.ContainsFunc(inputs, func(i record.Input) bool { return strings.HasPrefix(i.Name, evidence.SDKInput) }):
		a.add("subject", verdict.Unverified, declared, "no go.mod above its test names the SDK", "run the test in the application's module")
	case len(runs.Sources) > 0:
		a.add("subject", verdict.Pass, declared, fmt.Sprintf("%s, from %s", kind, count(len(runs.Sources), "source file")), "")
	default:
		a.add("subject", verdict.Pass, declared, kind, "")
	}

	for _, gap := range objective.Gaps(c) {
		a.add("charter", gap.Verdict, "all that a load needs is known", gap.Message, gap.Fix)
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return text.Number(n) + " " + noun + "s"
}

func (a *assessor) checkScripts(scripts []*replayedScript, inputs []record.Input) {
	var ran, passed, waived [2]int
	for _, s := range scripts {
		r := &a.Results
		r.Scripts, r.SDKs = append(r.Scripts, s.Script), append(r.SDKs, s.sdks...)
		if len(r.Failed) < keptTimelines {
			r.Failed = append(r.Failed, s.failed...)
		}
		kind, name, fix := 1, evidence.ScriptInput+s.Name, "cutoff test shows each event, and the subject's output"
		if s.Fixture {
			kind, name = 0, evidence.FixtureInput+s.Name
		}
		if s.canWaive {
			fix = fmt.Sprintf(`if it does not apply, add to the charter: waive: %q: "the reason"`, s.Name)
		}
		switch ran[kind]++; {
		case s.Waived != "":
			waived[kind]++
		case s.Verdict == verdict.Pass:
			passed[kind]++
		default:
			a.add(name, s.Verdict, "pass", strings.Join(s.Findings[:min(len(s.Findings), 1)], ""), fix)
		}
	}
	slices.Sort(a.Results.SDKs)
	a.Results.SDKs = slices.Compact(a.Results.SDKs)

	bound := [2]int{len(suite.FixtureNames), 0}
	for _, input := range inputs {
		if strings.HasPrefix(input.Name, evidence.ScriptInput) {
			bound[1]++
		}
	}
	for kind, name := range []string{"fixtures", "scripts"} {
		threshold, observed := fmt.Sprintf("all %d pass", bound[kind]), fmt.Sprintf("%d pass", passed[kind])
		if waived[kind] > 0 {
			observed += fmt.Sprintf(", and %d waived", waived[kind])
		}
		if ran[kind] != bound[kind] {
			a.add(name, verdict.Unverified, threshold, fmt.Sprintf("%d were run", ran[kind]), again)
		} else if ran[kind] > 0 && passed[kind]+waived[kind] == ran[kind] {
			a.add(name, verdict.Pass, threshold, observed, "")
		}
	}
}

func (a *assessor) checkExploration(e *record.Exploration) {
	if a.Results.Exploration = e; e == nil {
		return
	}
	observed, fix := fmt.Sprintf("none in %s, of %s", count(e.Schedules, "schedule"), count(e.Tasks, "task")), "see cutoff explore"
	if e.Script != "" {
		fix = "correct the application; cutoff test repeats it from " + e.Script + " in the output folder"
	}
	a.add("exploration", e.Verdict, "no failure", cmp.Or(e.Finding, observed), fix)
}

// decide gives the verdict, the kind and the next action. d has the rate that the runs point to.
func decide(d record.Decision, checks []record.Check) record.Decision {
	d.Verdict, d.Provisional, d.Rate = verdict.Pass, max(d.Provisional, d.Rate), 0
	for _, c := range checks {
		d.Verdict = d.Verdict.Worse(c.Verdict)
	}
	cause := slices.IndexFunc(checks, func(c record.Check) bool { return c.Verdict == verdict.Fail && !c.OfLoad })
	switch {
	case d.Verdict == verdict.Pass && d.Provisional > 0:
		d.Kind, d.Rate, d.Provisional = record.Bounded, d.Provisional, 0
		d.Next = fmt.Sprintf("Admit at most %s tasks a minute", text.Number(d.Rate))
		if d.Lasts > 0 {
			d.Next += fmt.Sprintf(", for %s at a time and no more often than planned", text.Span(d.Lasts))
		}
		d.Next += ". Check again before the expiry, and whenever an input changes."
		return d
	case d.Verdict == verdict.Pass:
		d.Verdict, d.Kind, d.Next = verdict.Unverified, record.Held, "No rate was shown: "+again+"."
		return d
	case d.Verdict == verdict.Unverified:
		d.Kind = record.Held
	case cause >= 0:
		d.Kind, d.Provisional = record.Rejected, 0
	default:
		if d.Kind, d.Next = record.Narrower, "Check again with less load, or with a longer deadline."; d.Provisional > 0 {
			d.Next = fmt.Sprintf("Check again at no more than %s tasks a minute, or lift the limit: %s.", text.Number(d.Provisional), d.LimitedBy)
		}
		return d
	}
	if cause < 0 {
		cause = slices.IndexFunc(checks, func(c record.Check) bool { return c.Verdict == d.Verdict })
	}
	c := checks[cause]
	d.Next = fmt.Sprintf("Settle the %q check: %s", c.Name, cmp.Or(c.Fix, c.Observed))
	return d
}
