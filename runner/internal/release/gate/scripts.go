package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func (a *assessor) checkScripts(replayed []*replayedScript, inputs []record.Input) {
	fixtures := scriptCount{name: "fixtures", bound: len(scenario.FixtureNames)}
	scripts := scriptCount{name: "scripts"}
	for _, input := range inputs {
		if strings.HasPrefix(input.Name, record.ScriptInput) {
			scripts.bound++
		}
	}
	for _, s := range replayed {
		a.keepScript(s)
		if s.Fixture {
			fixtures.add(s)
		} else {
			scripts.add(s)
		}
	}
	slices.Sort(a.Results.SDKs)
	a.Results.SDKs = slices.Compact(a.Results.SDKs)
	a.checkCount(fixtures)
	a.checkCount(scripts)
}

// keepScript puts a script in the results, and gives it a check of its own unless it passed.
func (a *assessor) keepScript(s *replayedScript) {
	r := &a.Results
	r.Scripts = append(r.Scripts, s.Script)
	r.SDKs = append(r.SDKs, s.sdks...)
	if len(r.Failed) < keptTimelines {
		r.Failed = append(r.Failed, s.failed...)
	}
	if s.Verdict == verdict.Pass {
		return
	}

	name := record.ScriptInput + s.Name
	if s.Fixture {
		name = record.FixtureInput + s.Name
	}
	fix := "cutoff test shows each event, and the subject's output"
	if s.canWaive {
		fix = fmt.Sprintf(`if it does not apply, add to the charter: waive: %q: "the reason"`, s.Name)
	}
	a.add(name, s.Verdict, "pass", cmp.Or(s.Findings...), fix)
}

// scriptCount is how the fixtures, or the user's scripts, fared.
type scriptCount struct {
	name string
	// bound is how many the record is bound to.
	bound, ran, passed, waived int
}

func (c *scriptCount) add(s *replayedScript) {
	c.ran++
	if s.Waived != "" {
		c.waived++
	} else if s.Verdict == verdict.Pass {
		c.passed++
	}
}

func (a *assessor) checkCount(c scriptCount) {
	threshold := fmt.Sprintf("all %d pass", c.bound)
	switch {
	case c.ran != c.bound:
		a.add(c.name, verdict.Unverified, threshold, fmt.Sprintf("%d were run", c.ran), again)
	case c.ran > 0 && c.passed+c.waived == c.ran:
		observed := fmt.Sprintf("%d pass", c.passed) + text.When(c.waived > 0, fmt.Sprintf(", and %d waived", c.waived))
		a.add(c.name, verdict.Pass, threshold, observed, "")
	}
}
