package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// JUnit writes a test case for the decision, for each script and for each threshold.
func JUnit(w io.Writer, r *record.Record) error {
	s := verdict.JUnit{Name: "cutoff: " + r.Subject}
	s.Add("decision", "", r.Decision.Verdict, fmt.Sprintf("%s\nrate: %s\nnext: %s",
		verdictLine(r.Decision), Rate(r.Decision, r.Promise), r.Decision.Next))
	for _, result := range r.Results.Scripts {
		kind := "script "
		if result.Fixture {
			kind = "fixture "
		}
		s.Add(kind+result.Name, "", result.Verdict, strings.Join(scriptNotes(result), "\n"))
	}
	// CI systems tell cases apart by name.
	seen := map[string]int{}
	for _, c := range r.Checks {
		if isScript(c) {
			continue
		}
		name := c.Name
		seen[name]++
		if seen[name] > 1 {
			name = fmt.Sprintf("%s %d", name, seen[name])
		}
		s.Add(name, "", c.Verdict, strings.TrimSpace(fmt.Sprintf("threshold: %s\nobserved: %s\n%s",
			c.Threshold, c.Observed, c.Fix)))
	}
	return s.Write(w)
}
