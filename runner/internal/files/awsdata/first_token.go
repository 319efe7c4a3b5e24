package awsdata

import (
	"math"
	"slices"
	"time"
)

// FirstTokens are the times to the first token that a fit rests on.
type FirstTokens struct {
	Samples int `json:"samples"`
	// Observed and Fitted are medians in seconds, and Spread is theirs alone.
	Observed float64 `json:"observed"`
	Fitted   float64 `json:"fitted"`
	Spread   float64 `json:"spread"`
}

// firstTokensOf gives each known time to a first token as a reply with no output.
func firstTokensOf(samples []Sample) (firsts []Sample, share float64) {
	var first, whole time.Duration
	for _, s := range samples {
		if s.FirstToken > 0 {
			firsts = append(firsts, Sample{Latency: s.FirstToken, Input: s.Input})
			first += s.FirstToken
			whole += s.Latency
		}
	}
	return firsts, float64(first) / float64(max(whole, 1))
}

// refit takes the base and the input's term from the first tokens, if enough are known. In the
// whole replies, those two are only an intercept, and could be far from when text really begins.
func (f *Fit) refit(samples []Sample, whole curve) curve {
	firsts, share := firstTokensOf(samples)
	const nearlyWhole = 0.9
	switch {
	case len(firsts) == 0:
		return whole
	case len(firsts) < max(minSamples, len(samples)/2):
		f.Notes.add("only %d samples have a first token's time, so those are not used", len(firsts))
		return whole
	case share > nearlyWhole && whole[outputTerm] > 0:
		f.Notes.add("first tokens came nearly as late as whole replies, so their times are not used: " +
			"a simulated stream begins sooner than these did")
		return whole
	}

	c, terms := fitCurve(firsts, false, f.Input != nil && f.Input[0] < f.Input[1])
	f.FirstToken = &FirstTokens{
		Samples:  len(firsts),
		Observed: median(firsts, Sample.seconds),
		Fitted:   median(firsts, c.median),
		Spread:   round(math.Sqrt(c.cost(firsts) / float64(len(firsts)-terms))),
	}
	if slices.ContainsFunc(samples, func(s Sample) bool { return s.Output > 0 }) {
		c, _ = fitTerms(samples, []int{outputTerm}, c)
		c[outputTerm] = max(c[outputTerm], 0)
	}
	return c
}
