package awsdata

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// The terms of the model, each in seconds for one of what it counts.
const (
	baseTerm = iota
	outputTerm
	inputTerm
)

// curve is latency = (base + perOutput × output + perInput × input) × exp(spread × Z),
// which is what the inert Bedrock draws from.
type curve [3]float64

func counts(s Sample) curve { return curve{1, float64(s.Output), float64(max(s.Input, 0))} }

func (c curve) median(s Sample) float64 {
	x := counts(s)
	return c[baseTerm] + c[outputTerm]*x[outputTerm] + c[inputTerm]*x[inputTerm]
}

// residual is the log of a sample's factor.
func (c curve) residual(s Sample) float64 { return math.Log(s.Latency.Seconds() / c.median(s)) }

// cost is NaN or infinite if the curve gives some sample no positive latency.
func (c curve) cost(samples []Sample) (sum float64) {
	for _, s := range samples {
		r := c.residual(s)
		sum += r * r
	}
	return sum
}

// fitCurve gives the likeliest curve with no negative term, and how many it has.
// Input size often varies with no real effect, so its term must earn its place
// by the Bayesian information criterion.
func fitCurve(samples []Sample, byOutput, byInput bool) (best curve, size int) {
	n := float64(len(samples))
	bestScore := math.Inf(1)
	for _, terms := range [][]int{
		{baseTerm}, {baseTerm, outputTerm}, {outputTerm},
		{baseTerm, inputTerm}, {baseTerm, outputTerm, inputTerm}, {outputTerm, inputTerm},
	} {
		hasInput := slices.Contains(terms, inputTerm)
		if hasInput && !byInput || slices.Contains(terms, outputTerm) && !byOutput {
			continue
		}
		c, cost := fitTerms(samples, terms, curve{})
		// The floor keeps rounding from deciding between fits that are both exact.
		score := n * math.Log(max(cost/n, 1e-14))
		if hasInput {
			score += math.Log(n)
		}
		if score < bestScore && min(c[0], c[1], c[2]) >= 0 {
			best = c
			size = len(terms)
			bestScore = score
		}
	}
	return best, size
}

// fitTerms minimises the cost by Gauss-Newton steps. Ordinary least squares would
// let the slowest replies set the line, and would fit the mean, not the median.
// The other terms stay as given.
func fitTerms(samples []Sample, terms []int, given curve) (c curve, cost float64) {
	c = given
	// It starts with each term explaining an equal share of the time.
	var time float64
	var total curve
	for _, s := range samples {
		time += s.Latency.Seconds()
		for i, x := range counts(s) {
			total[i] += x
		}
	}
	for _, term := range terms {
		c[term] = time / total[term] / float64(len(terms))
	}
	cost = c.cost(samples)
	for range 100 {
		step, ok := c.step(samples, terms)
		if !ok {
			return c, math.Inf(1)
		}
		next := c
		nextCost := math.Inf(1)
		for scale := 1.0; !(nextCost <= cost*(1+1e-12)) && scale > 1e-6; scale /= 2 {
			for i := range next {
				next[i] = c[i] + scale*step[i]
			}
			nextCost = next.cost(samples)
		}
		if !(nextCost < cost) {
			break
		}
		gain := 1 - nextCost/cost
		c = next
		cost = nextCost
		if gain < 1e-9 {
			break
		}
	}
	return c, cost
}

func (c curve) step(samples []Sample, terms []int) (step curve, ok bool) {
	k := len(terms)
	normal := make([]float64, k*k)
	gradient := make([]float64, k)
	for _, s := range samples {
		x := counts(s)
		weight := 1 / c.median(s)
		residual := c.residual(s)
		for i, a := range terms {
			gradient[i] += x[a] * weight * residual
			for j, b := range terms {
				normal[i*k+j] += x[a] * x[b] * weight * weight
			}
		}
	}
	var factors mat.Cholesky
	var solution mat.VecDense
	if !factors.Factorize(mat.NewSymDense(k, normal)) ||
		factors.SolveVecTo(&solution, mat.NewVecDense(k, gradient)) != nil {
		return step, false
	}
	for i, term := range terms {
		step[term] = solution.AtVec(i)
	}
	return step, true
}
