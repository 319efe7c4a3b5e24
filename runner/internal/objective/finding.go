package objective

import (
	"cmp"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Kind says what a finding is about.
type Kind string

// The kinds of finding. The first five are fields of the objective.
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

// Finding sets one threshold beside what was seen.
type Finding struct {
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

// worded fills in the finding's words.
func (f Finding) worded(observed, threshold string) Finding {
	f.Observed = observed
	f.Threshold = threshold
	f.Text = observed + ", for " + threshold
	if f.Kind == Limit {
		f.Text = observed
	}
	return f
}

// Problem is the finding as a reason for its verdict.
func (f Finding) Problem() verdict.Problem {
	return verdict.Problem{Verdict: f.Verdict, Message: f.Text, Fix: f.Fix}
}

// Findings are those on one set of runs.
type Findings []Finding

// Verdict is the worst of them.
func (all Findings) Verdict() verdict.Verdict {
	worst := verdict.Pass
	for _, f := range all {
		worst = worst.Worse(f.Verdict)
	}
	return worst
}

// Unmet keeps those that do not pass.
func (all Findings) Unmet() Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return f.Verdict == verdict.Pass })
}

// Without leaves out those of the given kinds.
func (all Findings) Without(kinds ...Kind) Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return slices.Contains(kinds, f.Kind) })
}

// Has reports whether any is of the kind.
func (all Findings) Has(kind Kind) bool {
	return slices.ContainsFunc(all, func(f Finding) bool { return f.Kind == kind })
}

// Worst gives the finding that has the worst verdict, which must exist.
func (all Findings) Worst() Finding {
	return slices.MaxFunc(all, func(a, b Finding) int { return verdict.Compare(a.Verdict, b.Verdict) })
}

// WorstOfEach keeps one finding for each threshold: the one that fares worst.
func (all Findings) WorstOfEach() (kept Findings) {
	for _, f := range all {
		i := slices.IndexFunc(kept, func(k Finding) bool { return k.Kind == f.Kind && k.Of == f.Of && k.Cause == f.Cause })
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
func (f Finding) excess() float64 {
	switch f.Kind {
	case OnTime, Phase, Length, Confidence:
		return f.Limit - f.Seen
	}
	return f.Seen - f.Limit
}
