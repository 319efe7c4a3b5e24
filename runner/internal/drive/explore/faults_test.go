package explore

import (
	"flag"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

var seeds = flag.Uint64("seeds", 1, "the number of seeds on which each fault must be found")

var faults = []struct {
	name           string
	check          string
	passesFixtures bool
}{
	{"one attempt too many", "attempt-budget", false},
	{"clock starts at delivery", "deadline", false},
	{"Retry-After ignored", "retry-after", false},
	{"silence is refunded", "allocation", false},
	{"stop reason ignored", "release", false},
	{"only max_tokens is refused", "release", false},
	{"the check may pass the cutoff", "deadline", false},
	{"Retry-After read on a 429 only", "retry-after", false},
	{"a 5xx is refunded", "allocation", false},

	{"equality passes the gate", "deadline", true},
	{"redelivery gets a new budget", "attempt-budget", true},
	{"redelivery forgets Retry-After", "retry-after", true},
	{"duplicate looked for before the lock", "release", true},
	{"Stop looked for before the SDK call only", "stop", true},
	{"Stop is not looked for after the check", "stop", true},
	{"a throttle is never refunded", "healthy", true},
	{"Stop leaks a slot", "healthy", true},
	{"resume does nothing", "healthy", true},
	{"a model timeout is never answered", "ends", true},
	{"an empty answer panics", "crash", true},
}

var appOverrides = []string{"allocation.concurrency=2", "allocation.units=30000", `subject={kind: "go", deduplicates: true}`}

func appExplorer(t testing.TB, fault string, seed uint64, bounds Bounds) *Explorer {
	return &Explorer{Options: script.Options{Charter: example(t, appOverrides...), Subject: rig.Subject{Build: buildApp(fault)}, Seed: seed}, Bounds: bounds}
}

func mustRun(t *testing.T, e *Explorer) *Summary {
	t.Helper()
	summary, err := e.Run(t.Context(), t)
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

func fixturesVerdict(t *testing.T, fault string) verdict.Verdict {
	t.Helper()
	s, err := script.OpenSuite(rig.Spec{Charter: examplePath, Set: appOverrides, Build: buildApp(fault)}, nil, true)
	if err != nil {
		t.Fatal(err)
	}
	return s.Run(t.Context(), t, nil).Verdict
}

func TestASoundApplicationPasses(t *testing.T) {
	if summary := mustRun(t, appExplorer(t, "", 1, Bounds{Schedules: 500 * int(*seeds)})); summary.Verdict != verdict.Pass {
		t.Error(summary.Text(""))
	}
	if outcome := fixturesVerdict(t, ""); outcome != verdict.Pass {
		t.Errorf("the fixtures give %s", outcome)
	}
}

// TestFaultsAreFoundAndShrunk is brief by default. For the whole measure, add -seeds 10 -v.
func TestFaultsAreFoundAndShrunk(t *testing.T) {
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			if outcome := fixturesVerdict(t, fault.name); (outcome == verdict.Pass) != fault.passesFixtures {
				t.Errorf("the fixtures give %s", outcome)
			}
			var latest, longest int
			for seed := range *seeds {
				e := appExplorer(t, fault.name, seed, Bounds{Schedules: 2000})
				summary := mustRun(t, e)
				f := summary.Failure
				if f == nil || summary.Verdict != verdict.Fail || f.Check != fault.check || !f.Repeats || f.Commands > 12 {
					t.Errorf("seed %d: want a repeatable failure of %s in at most 12 commands\n%s", seed, fault.check, summary.Text(""))
					continue
				}
				latest, longest = max(latest, f.Schedule), max(longest, f.Commands)

				e.Subject.Build = buildApp("")
				if fixed := script.Run(t.Context(), t, scenario.Source{Name: "found", File: "found.txtar", Data: []byte(f.Script)}, e.Options); fixed.Verdict != verdict.Pass {
					t.Errorf("seed %d: once the fault is fixed, the script gives %s\n%s\n%s", seed, fixed.Verdict, f.Script, script.Style{}.Details(fixed))
				}
			}
			t.Logf("found by schedule %d at the latest, and shrunk to at most %d commands", latest, longest)
		})
	}
}
