package capacity

import (
	"encoding/json"
	"math"
	"slices"
)

const unknown = "UNKNOWN"

// A Figure is a number, or UNKNOWN together with the flags that would give it.
// Arithmetic passes UNKNOWN on, so a missing input never counts as zero.
type Figure struct {
	value float64
	known bool
	needs []string
}

// Known makes a Figure of a number. The zero Figure is UNKNOWN.
func Known(value float64) Figure { return Figure{value: value, known: true} }

// Value returns the number, if there is one.
func (f Figure) Value() (float64, bool) { return f.value, f.known }

// MarshalJSON writes a number or "UNKNOWN".
func (f Figure) MarshalJSON() ([]byte, error) {
	if !f.known {
		return json.Marshal(unknown)
	}
	return json.Marshal(tidy(f.value))
}

// A Range spans unknown usage: Low if it cost nothing, High if each such send
// used its whole input and its ceiling.
type Range struct {
	Low  Figure `json:"low"`
	High Figure `json:"high"`
}

func (r Range) each(op func(Figure) Figure) Range { return Range{op(r.Low), op(r.High)} }

func (r Range) times(f Figure) Range { return r.each(f.times) }

// needing names the flag to set if the user gave no value.
func (f Figure) needing(flag string) Figure {
	if !f.known && len(f.needs) == 0 {
		f.needs = []string{"--" + flag}
	}
	return f
}

func (f Figure) or(other Figure) Figure {
	if f.known {
		return f
	}
	return other
}

func (f Figure) isZero() bool { return f.known && f.value == 0 }

func (f Figure) above(g Figure) bool { return f.known && g.known && tidy(f.value) > tidy(g.value) }

func (f Figure) with(g Figure, value float64) Figure {
	if f.known && g.known {
		return Known(value)
	}
	return Figure{needs: union(f.needs, g.needs)}
}

func (f Figure) plus(g Figure) Figure  { return f.with(g, f.value+g.value) }
func (f Figure) minus(g Figure) Figure { return f.with(g, f.value-g.value) }
func (f Figure) max(g Figure) Figure   { return f.with(g, max(f.value, g.value)) }

// times needs nothing of the other factor when one is zero: no cache reads
// cost nothing at any price.
func (f Figure) times(g Figure) Figure {
	if f.isZero() || g.isZero() {
		return Known(0)
	}
	return f.with(g, f.value*g.value)
}

// per is UNKNOWN for a zero divisor, with no flag that would help.
func (f Figure) per(g Figure) Figure {
	if g.isZero() {
		return Figure{}
	}
	return f.with(g, f.value/g.value)
}

func (f Figure) ceil() Figure { return f.with(f, math.Ceil(tidy(f.value))) }

// tidy rounds to twelve digits, or 1.1 × 100,000 ÷ 110,000 would need two units.
func tidy(value float64) float64 {
	if value == 0 {
		return 0
	}
	scale := math.Pow(10, 11-math.Floor(math.Log10(math.Abs(value))))
	if scale < 1 {
		return value
	}
	return math.Round(value*scale) / scale
}

func union(a, b []string) []string {
	all := slices.Clone(a)
	for _, s := range b {
		if !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all
}
