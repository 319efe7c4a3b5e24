// Package verdict has the outcome that every command ends with, and the findings that lead to it.
package verdict

import "slices"

// Verdict is the judgement on a script, a run or a release.
type Verdict string

// The verdicts, and Invalid for input that could not be judged.
const (
	Pass       Verdict = "pass"
	Unverified Verdict = "unverified"
	Fail       Verdict = "fail"
	Invalid    Verdict = "invalid"
)

var byRank = []Verdict{Pass, Unverified, Fail, Invalid}

// Compare orders verdicts from best to worst.
func Compare(a, b Verdict) int { return slices.Index(byRank, a) - slices.Index(byRank, b) }

// Worse returns whichever verdict outranks the other.
func (v Verdict) Worse(other Verdict) Verdict {
	if Compare(other, v) > 0 {
		return other
	}
	return v
}

// PassIf is Pass if a threshold is met, and otherwise Fail.
func PassIf(met bool) Verdict {
	if met {
		return Pass
	}
	return Fail
}

// ExitCode is the command line's status for the verdict.
func (v Verdict) ExitCode() int {
	switch v {
	case Pass:
		return 0
	case Fail:
		return 1
	case Unverified:
		return 3
	}
	return 2
}
