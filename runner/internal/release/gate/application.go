package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// exportChecks holds each exported configuration to the charter that is tested.
func exportChecks(exports []evidence.Export) (checks []verdict.Check) {
	const threshold = "equal to the charter"
	for _, e := range exports {
		name := "export " + e.File
		fix := fmt.Sprintf(`write %s again with cutoff export, and %s; if it is not this charter's, name those that are: subject: config: ["FILE"]`, e.File, again)
		var differences []string
		for _, c := range e.Changes {
			differences = append(differences, fmt.Sprintf("%s is %s, but the charter has %s",
				c.Name, cmp.Or(c.Now, "absent"), cmp.Or(c.Was, "none")))
		}
		switch {
		case e.Problem != "":
			checks = append(checks, check(name, verdict.Unverified, threshold, e.Problem, fix))
		case differences != nil:
			checks = append(checks, check(name, verdict.Fail, threshold, strings.Join(differences, "; "), fix))
		default:
			checks = append(checks, check(name, verdict.Pass, threshold, "equal in every field", ""))
		}
	}
	return checks
}

// compareExports adds what the recorded checks do not say already.
func (j *judgement) compareExports(tested, today []evidence.Export) {
	recorded := exportChecks(tested)
	for _, c := range exportChecks(today) {
		if !slices.Contains(recorded, c) {
			c.Name += " today"
			j.Checks = append(j.Checks, c)
		}
	}
	for _, e := range tested {
		if !slices.ContainsFunc(today, func(now evidence.Export) bool { return now.File == e.File }) {
			j.add("export "+e.File+" today", verdict.Unverified, "as tested",
				"it is gone, or is no longer the output of cutoff export",
				fmt.Sprintf("write %s again with cutoff export, or %s", e.File, again))
		}
	}
}

// steadyFix gives the line that settles files which changed while the check ran.
func steadyFix(files []string) string {
	const spelt = 5
	if len(files) == 0 {
		return again
	}
	var entries []string
	for _, name := range files {
		if len(files) > spelt {
			name = evidence.Family(name)
		}
		if entry := strconv.Quote(name); !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	list := strings.Join(entries[:min(len(entries), spelt)], ", ")
	return fmt.Sprintf("%s; first, if the application itself writes those files, add to the charter: "+
		"subject: ignore: [%s]", again, list)
}

// WrittenNote names the files that are not bound because the check wrote them, if there are any.
func WrittenNote(written []string) []string {
	if len(written) == 0 {
		return nil
	}
	return []string{"Written while the check ran, and so left out of the revision unless subject.sources names them: " +
		strings.Join(text.FirstFew(written), ", ")}
}
