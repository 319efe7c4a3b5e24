package gate

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/runner/internal/record"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// Caveats lists what must be read with a record's pass. Any other verdict has none.
func Caveats(r *record.Record) (caveats []string) {
	if r.Decision.Kind != record.Bounded {
		return nil
	}
	if r.Results.Exploration == nil {
		caveats = append(caveats, "nothing was explored, so no ordering beyond the fixtures and scripts was tried")
	}
	inputs := map[string]string{}
	for _, input := range r.Inputs {
		inputs[input.Name] = input.Value
	}
	window, _ := time.ParseDuration(inputs["allocation.window"]) // 0 if there is none
	if units, err := strconv.ParseFloat(inputs["allocation.units"], 64); err == nil && window == 0 {
		caveat := "allocation.units is a fixed batch, which runs out"
		if each := unitsPerTask(r.Results.Load); each > 0 {
			caveat += fmt.Sprintf(" after about %s minutes at this rate", text.Number(int(math.Round(units/each/r.Decision.Rate))))
		}
		caveats = append(caveats, caveat+"; every later task is declined")
	}
	return caveats
}

func unitsPerTask(l *record.Load) float64 {
	if l == nil || l.Attempted == 0 {
		return 0
	}
	settled, end := 0.0, l.Duration.Minutes()
	for i := len(l.Tokens) - 1; i >= 0; i-- {
		start := float64(l.Tokens[i].Minute)
		settled, end = settled+float64(l.Tokens[i].Settled)*max(end-start, 1), start
	}
	return settled / float64(l.Attempted)
}
