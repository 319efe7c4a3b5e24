package sweep

import (
	"math"
	"strconv"
)

// point is a probe, at a rate or a slowdown.
type point struct {
	x float64
	*Probe
}

// bracket is the highest point that passed and the lowest that failed. Either may have no probe.
type bracket struct{ pass, fail point }

func (b *bracket) take(p point) {
	if p.Passes {
		b.pass = p
	} else {
		b.fail = p
	}
}

// search finds where probes turn from passing to failing.
type search struct {
	lowest, highest float64
	// resolution is the ratio at which a bracket is narrow enough.
	resolution float64
	// steepness is the assumed slope of log overload on log x, until there is a bracket.
	steepness float64
	try       func(x float64) (*Probe, error)
}

func (s search) from(x float64) (b bracket, err error) {
	// Rounding must not leave a step wider than the resolution.
	least := math.Pow(s.resolution, 0.75)
	for stride := least; ; stride = min(stride*stride, 16) {
		p := point{x: min(max(round(x), s.lowest), s.highest)}
		if x == s.highest {
			p.x = x
		}
		p.Probe, err = s.try(p.x)
		if err != nil {
			return b, err
		}
		b.take(p)

		toward := math.Pow(p.overload, -1/s.steepness)
		switch width := b.fail.x / b.pass.x; {
		case b.fail.Probe == nil && p.x >= s.highest, b.pass.Probe == nil && p.x <= s.lowest:
			return b, nil
		case b.fail.Probe == nil:
			// A run costs more as the rate grows, so the way up is gentler.
			x = p.x * min(max(toward, stride), 4)
		case b.pass.Probe == nil && !p.overloaded():
			x = s.lowest
		case b.pass.Probe == nil:
			x = p.x * min(toward, 1/stride)
		case width <= s.resolution:
			return b, nil
		case width <= least*least:
			x = math.Sqrt(b.pass.x * b.fail.x)
		default:
			x = min(max(b.between(0.2), b.pass.x*least), b.fail.x/least)
		}
	}
}

// between interpolates to an overload of 1, but keeps a share of the bracket from either end.
func (b bracket) between(margin float64) float64 {
	along := math.Log(1/b.pass.overload) / math.Log(b.fail.overload/b.pass.overload)
	return b.pass.x * math.Pow(b.fail.x/b.pass.x, min(max(along, margin), 1-margin))
}

// estimate is the best guess at where the probes turn.
func (b bracket) estimate() float64 {
	switch {
	case b.pass.Probe == nil:
		return b.fail.x
	case b.fail.Probe == nil:
		return b.pass.x
	}
	return round(b.between(0))
}

func (b bracket) steepness() float64 {
	if b.pass.Probe == nil || b.fail.Probe == nil {
		return usualSteepness
	}
	return min(max(math.Log(b.fail.overload/b.pass.overload)/math.Log(b.fail.x/b.pass.x), usualSteepness), 30)
}

// round keeps three significant digits.
func round(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return x
}
