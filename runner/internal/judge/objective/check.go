package objective

import (
	"cmp"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Kind says what a check is about.
type Kind string

// The kinds of check. The first five are fields of the objective.
const (
	OnTime   Kind = "onTime"
	QueueAge Kind = "queueAge"
	Recovery Kind = "recovery"
	Lost     Kind = "lost"
	Replayed Kind = "replayed"
	// Phase is onTime within one phase.
	Phase Kind = "phase"
	// Limit is a quota, the allocation or the slots, were the workload to go on.
	Limit Kind = "limit"
	// Length is whether a run is long enough to show anything.
	Length Kind = "length"
	// Confidence is onTime's lower bound, which a promise needs.
	Confidence Kind = "confidence"
	// Planned is the charter's rate beside the one that can be promised.
	Planned Kind = "planned"
)

// Check sets one threshold beside what was seen.
type Check struct {
	Kind Kind `json:"name"`
	// Of names the tasks, phase, disturbance or route, if it is not about the whole run.
	Of      string          `json:"of,omitempty"`
	Verdict verdict.Verdict `json:"verdict"`
	// Limit and Seen are shares, counts or seconds.
	Limit float64 `json:"limit"`
	Seen  float64 `json:"seen"`
	// Cause is the limit that would run out.
	Cause Cause `json:"cause,omitempty"`

	// Threshold and Observed put Limit and Seen into words, and Text joins the two.
	Threshold string `json:"threshold"`
	Observed  string `json:"observed"`
	Text      string `json:"text"`
	// Fix is the command or the charter line that would settle it.
	Fix string `json:"fix,omitempty"`
}

// worded fills in the check's words.
func (f Check) worded(observed, threshold string) Check {
	f.Observed = observed
	f.Threshold = threshold
	f.Text = observed + ", for " + threshold
	if f.Kind == Limit {
		f.Text = observed
	}
	return f
}

// Finding is the check as a reason for its verdict.
func (f Check) Finding() verdict.Finding {
	return verdict.Finding{Verdict: f.Verdict, Message: f.Text, Fix: f.Fix}
}

// Row is the check as a record holds it. Less load might meet any of them.
func (f Check) Row(name string) verdict.Check {
	row := verdict.Check{Name: name, Verdict: f.Verdict, Threshold: f.Threshold, Observed: f.Observed, OfLoad: true}
	if f.Verdict != verdict.Pass {
		row.Fix = f.Fix
	}
	return row
}

// Checks are those on one set of runs.
type Checks []Check

// Verdict is the worst of them.
func (all Checks) Verdict() verdict.Verdict {
	worst := verdict.Pass
	for _, f := range all {
		worst = worst.Worse(f.Verdict)
	}
	return worst
}

// Unmet keeps those that do not pass.
func (all Checks) Unmet() Checks {
	return slices.DeleteFunc(slices.Clone(all), func(f Check) bool { return f.Verdict == verdict.Pass })
}

// Without leaves out those of the given kinds.
func (all Checks) Without(kinds ...Kind) Checks {
	return slices.DeleteFunc(slices.Clone(all), func(f Check) bool { return slices.Contains(kinds, f.Kind) })
}

// Has reports whether any is of the kind.
func (all Checks) Has(kind Kind) bool {
	return slices.ContainsFunc(all, func(f Check) bool { return f.Kind == kind })
}

// Worst gives the check that has the worst verdict, which must exist.
func (all Checks) Worst() Check {
	return slices.MaxFunc(all, func(a, b Check) int { return verdict.Compare(a.Verdict, b.Verdict) })
}

// WorstOfEach keeps one check for each threshold: the one that fares worst.
func (all Checks) WorstOfEach() (kept Checks) {
	for _, f := range all {
		i := slices.IndexFunc(kept, func(k Check) bool {
			return k.Kind == f.Kind && k.Of == f.Of && k.Cause == f.Cause
		})
		switch {
		case i < 0:
			kept = append(kept, f)
		case cmp.Or(verdict.Compare(f.Verdict, kept[i].Verdict), cmp.Compare(f.excess(), kept[i].excess())) > 0:
			kept[i] = f
		}
	}
	return kept
}

// excess grows as what was seen gets worse.
func (f Check) excess() float64 {
	switch f.Kind {
	case OnTime, Phase, Length, Confidence:
		return f.Limit - f.Seen
	}
	return f.Seen - f.Limit
}
