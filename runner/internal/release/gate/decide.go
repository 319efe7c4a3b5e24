package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// decide gives the verdict, the kind and the next action. d has the rate that the runs point to.
func decide(d record.Decision, checks []verdict.Check) record.Decision {
	d.Provisional = max(d.Provisional, d.Rate)
	d.Rate = 0
	d.Verdict = verdict.Pass
	for _, c := range checks {
		d.Verdict = d.Verdict.Worse(c.Verdict)
	}
	failsAtAnyLoad := slices.IndexFunc(checks, func(c verdict.Check) bool {
		return c.Verdict == verdict.Fail && !c.OfLoad
	})

	switch {
	case d.Verdict == verdict.Pass && d.Provisional > 0:
		d.Kind = record.Bounded
		d.Rate = d.Provisional
		d.Provisional = 0
		d.Next = admission(d)
	case d.Verdict == verdict.Pass:
		d.Verdict = verdict.Unverified
		d.Kind = record.Held
		d.Next = "No rate was shown: " + again + "."
	case d.Verdict == verdict.Unverified:
		first := slices.IndexFunc(checks, func(c verdict.Check) bool { return c.Verdict == verdict.Unverified })
		d.Kind = record.Held
		d.Next = howToSettle(checks[first])
	case failsAtAnyLoad >= 0:
		d.Kind = record.Rejected
		d.Provisional = 0
		d.Next = howToSettle(checks[failsAtAnyLoad])
	case d.Provisional > 0:
		d.Kind = record.Narrower
		d.Next = fmt.Sprintf("Check again at no more than %s tasks a minute, or lift the limit: %s.",
			text.Number(d.Provisional), d.LimitedBy)
	default:
		d.Kind = record.Narrower
		d.Next = "Check again with less load, or with a longer deadline."
	}
	return d
}

func admission(d record.Decision) string {
	words := fmt.Sprintf("Admit at most %s tasks a minute", text.Number(d.Rate))
	if d.Lasts > 0 {
		words += fmt.Sprintf(", for %s at a time and no more often than planned", text.Span(d.Lasts))
	}
	return words + ". Check again before the expiry, and whenever an input changes."
}

func howToSettle(c verdict.Check) string {
	return fmt.Sprintf("Settle the %q check: %s", c.Name, cmp.Or(c.Fix, c.Observed))
}
