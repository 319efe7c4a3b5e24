package objective

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// confidence is that of every bound, which is one-sided.
const confidence = 0.95

// sample is the share of tasks lost over independent runs. Losses come in
// clusters within a run, so the error is taken from the spread between runs.
type sample struct {
	runs        int
	tasks, lost float64
	// variance is that of the share, and never below the binomial one.
	variance float64
}

func newSample(runs []Count) sample {
	s := sample{runs: len(runs)}
	for _, r := range runs {
		s.tasks += float64(r.Tasks)
		s.lost += float64(r.Tasks - r.Accepted)
	}
	if s.tasks == 0 {
		return s
	}
	share := s.lostShare()
	for _, r := range runs {
		residual := (float64(r.Tasks-r.Accepted) - share*float64(r.Tasks)) / s.tasks
		s.variance += residual * residual * float64(s.runs) / float64(max(s.runs-1, 1))
	}
	s.variance = max(s.variance, s.binomialVariance())
	return s
}

// Clustering is the variance of the share lost over stretches of one run, as a multiple of the binomial one.
func Clustering(stretches []Count) float64 {
	s := newSample(stretches)
	if s.variance == 0 {
		return 1
	}
	return s.variance / s.binomialVariance()
}

func (s sample) binomialVariance() float64 { return s.lostShare() * (1 - s.lostShare()) / s.tasks }

// Tasks counts them over all runs.
func (s sample) Tasks() int { return int(s.tasks) }

// OnTime is the share accepted, and 0 if nothing was observed.
func (s sample) OnTime() float64 { return (s.tasks - s.lost) / max(s.tasks, 1) }

func (s sample) lostShare() float64 {
	if s.tasks == 0 {
		return 1
	}
	return s.lost / s.tasks
}

// effective is the number of independent tasks that would give the same error, as in Korn and Graubard's bound.
func (s sample) effective(level float64) float64 {
	tasks := s.tasks
	if s.variance > 0 {
		tasks *= s.binomialVariance() / s.variance
	}
	if s.runs < 2 {
		return tasks
	}
	return tasks * math.Pow(mathext.NormalQuantile(level)/studentQuantile(level, float64(s.runs-1)), 2)
}

// mostLost is Clopper and Pearson's upper bound on the share lost.
func (s sample) mostLost(level float64) float64 {
	share := s.lostShare()
	if share == 1 {
		return 1
	}
	tasks := s.effective(level)
	return mathext.InvRegIncBeta(tasks*share+1, tasks*(1-share), level)
}

// leastLost is the lower bound.
func (s sample) leastLost(level float64) float64 {
	if s.lost == 0 {
		return 0
	}
	share := s.lostShare()
	tasks := s.effective(level)
	return mathext.InvRegIncBeta(tasks*share, tasks*(1-share)+1, 1-level)
}

func studentQuantile(p, freedom float64) float64 {
	return math.Sqrt(freedom * (1/mathext.InvRegIncBeta(freedom/2, 0.5, 2*(1-p)) - 1))
}

// Share is how a set of tasks that must meet the objective by itself fared over some runs.
type Share struct {
	population
	sample
}

// Shares gives one for each such set.
func (g *Goal) Shares(runs []Run) (shares []Share) {
	for _, p := range g.populations() {
		counts := make([]Count, len(runs))
		for i := range runs {
			counts[i] = runs[i].count(p.has)
		}
		s := newSample(counts)
		if len(runs) == 1 {
			// One run has no spread between runs to go by.
			s.variance *= max(runs[0].Clustering, 1)
		}
		shares = append(shares, Share{p, s})
	}
	return shares
}

// Allowed is the share that the objective lets be lost.
func (s Share) Allowed() float64 { return 1 - s.onTime }

// Has reports whether the set takes in tasks of a class.
func (s Share) Has(offline bool) bool { return s.has(Part{Offline: offline}) }

// Weight is the set's expected share of all tasks.
func (s Share) Weight() float64 { return s.weight }

// Lost counts the tasks that were not accepted.
func (s Share) Lost() int { return int(s.lost) }

// Lower is the 95% bound on the share on time.
func (s Share) Lower() float64 { return 1 - s.mostLost(confidence) }

// MetAt reports whether the objective is met at the given level of confidence.
func (s Share) MetAt(level float64) bool { return s.mostLost(level) <= s.Allowed() }

// Hopeless reports that the bound is unlikely to meet the objective by the last of
// all runs. Giving up can only lower a rate, so it costs no confidence.
func (s Share) Hopeless(all int) bool {
	done := float64(s.runs) / float64(all)
	reach := mathext.NormalQuantile(confidence)*math.Sqrt(done) - math.Sqrt(1-done)
	return s.lostShare()+math.Sqrt(s.variance)*reach > s.Allowed()
}

// Summary gives the tasks of some runs, the share of them on time, and the 95% bound on that.
func Summary(runs []Run) (tasks int, onTime, lower float64) {
	counts := make([]Count, len(runs))
	for i := range runs {
		counts[i] = runs[i].Total()
	}
	s := newSample(counts)
	return s.Tasks(), s.OnTime(), 1 - s.mostLost(confidence)
}
