package gate

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

const again = "run the check again"

// Assessment is what a folder's evidence supports, whatever its record says.
type Assessment struct {
	Results record.Results
	Checks  []verdict.Check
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
	scripts := make([]*replayedScript, len(runs.Scripts))
	loads := make([]*replayedLoad, len(runs.Loads))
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
	a.Results.Scripts = []record.Script{}
	a.Results.PlannedRate = plannedRate(a.charter)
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

func check(name string, outcome verdict.Verdict, threshold, observed, fix string) verdict.Check {
	if outcome == verdict.Pass {
		fix = ""
	}
	return verdict.Check{Name: name, Verdict: outcome, Threshold: threshold, Observed: observed, Fix: fix}
}

func (a *assessor) add(name string, outcome verdict.Verdict, threshold, observed, fix string) {
	a.Checks = append(a.Checks, check(name, outcome, threshold, observed, fix))
}

func (a *assessor) checkCharter(inputs []record.Input) {
	runs := a.runs
	c := a.charter
	for _, finding := range runs.Fatal {
		a.add("charter", verdict.Fail, "a task can succeed", finding, "see cutoff vet")
	}
	if len(runs.Moved) > 0 {
		a.add("steady inputs", verdict.Unverified, "unchanged while the check runs",
			"changed: "+strings.Join(text.FirstFew(runs.Moved), ", "), steadyFix(runs.MovedFiles))
	}
	a.Checks = append(a.Checks, exportChecks(runs.Exports)...)

	const declared = "declared, with a revision"
	switch kind := runs.Subject.Kind; {
	case kind == "":
		a.add("subject", verdict.Unverified, declared, "none is declared, so the envelope stood in",
			`add to the charter: subject: {kind: "http", command: "…", http: {…}}, or subject: kind: "envelope" if that library is all of your control path`)
	case len(runs.Unmatched) > 0:
		a.add("subject", verdict.Unverified, declared, fmt.Sprintf("no file matches subject.sources %q",
			runs.Unmatched), "correct it: paths are from the charter's folder")
	case kind != "envelope" && len(runs.Sources) == 0:
		a.add("subject", verdict.Unverified, declared, kind+", with no file in its folder and so no revision",
			fmt.Sprintf(`add to the charter: subject: {kind: %q, sources: ["FILE, FOLDER or GLOB"]}`, kind))
	case kind == "go" && !slices.ContainsFunc(inputs, func(i record.Input) bool {
		return strings.HasPrefix(i.Name, record.SDKInput)
	}):
		a.add("subject", verdict.Unverified, declared, "no go.mod above its test names the SDK",
			"run the test in the application's module")
	case len(runs.Sources) > 0:
		a.add("subject", verdict.Pass, declared, fmt.Sprintf("%s, from %s",
			kind, text.Count(len(runs.Sources), "source file")), "")
	default:
		a.add("subject", verdict.Pass, declared, kind, "")
	}

	for _, gap := range objective.Gaps(c) {
		a.add("charter", gap.Verdict, "all that a load needs is known", gap.Message, gap.Fix)
	}
}

func (a *assessor) checkExploration(e *record.Exploration) {
	a.Results.Exploration = e
	if e == nil {
		return
	}
	observed := fmt.Sprintf("none in %s, of %s", text.Count(e.Schedules, "schedule"), text.Count(e.Tasks, "task"))
	fix := "see cutoff explore"
	if e.Script != "" {
		fix = "correct the application; cutoff test repeats it from " + e.Script + " in the output folder"
	}
	a.add("exploration", e.Verdict, "no failure", cmp.Or(e.Finding, observed), fix)
}
