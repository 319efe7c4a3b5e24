package sweep

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// sample is the share of tasks lost over independent runs. Losses come in
// clusters within a run, so the error is taken from the spread between runs.
type sample struct {
	runs        int
	tasks, lost float64
	// variance is that of the share, and never below the binomial one.
	variance float64
}

func newSample(runs []Replicate) sample {
	s := sample{runs: len(runs)}
	for _, r := range runs {
		s.tasks, s.lost = s.tasks+float64(r.Tasks), s.lost+float64(r.Tasks-r.Accepted)
	}
	if s.tasks == 0 {
		return s
	}
	share := s.share()
	for _, r := range runs {
		residual := (float64(r.Tasks-r.Accepted) - share*float64(r.Tasks)) / s.tasks
		s.variance += residual * residual * float64(s.runs) / float64(max(s.runs-1, 1))
	}
	s.variance = max(s.variance, share*(1-share)/s.tasks)
	return s
}

// share is 1 if nothing was observed.
func (s sample) share() float64 {
	if s.tasks == 0 {
		return 1
	}
	return s.lost / s.tasks
}

// upper is Korn and Graubard's bound for a clustered proportion: Clopper and
// Pearson's, on the number of independent tasks that would give the same error.
func (s sample) upper(confidence float64) float64 {
	share, effective := s.share(), s.tasks
	if s.runs < 2 || share == 1 {
		return 1
	}
	if share > 0 {
		effective = share * (1 - share) / s.variance
	}
	effective *= math.Pow(mathext.NormalQuantile(confidence)/studentQuantile(confidence, float64(s.runs-1)), 2)
	return mathext.InvRegIncBeta(effective*share+1, effective*(1-share), confidence)
}

func studentQuantile(p, freedom float64) float64 {
	return math.Sqrt(freedom * (1/mathext.InvRegIncBeta(freedom/2, 0.5, 2*(1-p)) - 1))
}

// hopeless reports that the bound is unlikely to come within allowed by the last
// of all runs. Giving up can only lower a rate, so it costs no confidence.
func (s sample) hopeless(allowed float64, all int) bool {
	done := float64(s.runs) / float64(all)
	return s.share()+math.Sqrt(s.variance)*(mathext.NormalQuantile(confidence)*math.Sqrt(done)-math.Sqrt(1-done)) > allowed
}

// Lower is the one-sided 95% confidence bound on the share of tasks accepted.
func Lower(runs []Replicate) float64 { return 1 - newSample(runs).upper(confidence) }
