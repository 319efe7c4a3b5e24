package sweep

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/schema"
)

// findSlowdown estimates how much slower the model may get before the planned
// rate fails. At the rate that was found there is, by its nature, next to no room.
func (s *sweeper) findSlowdown(rate float64) error {
	r := s.result
	latency := s.charter.Service.Latency
	if r.Planned == nil || r.Planned.Rate > rate || latency == nil {
		return nil
	}
	// The schema bounds each part of a latency.
	highest := 16.0
	for _, route := range s.charter.Routes() {
		l := s.charter.LatencyOf(route)
		highest = min(highest, 10/max(l.PerOutputToken.Seconds(), l.PerInputToken.Seconds()),
			float64(longestSpan)/float64(l.Base.Duration))
	}
	highest = backOff(highest, 1, func(factor float64) bool {
		return s.canRun(r.Planned.Rate, slower(s.charter, factor)...)
	})
	found, err := search{lowest: 1, highest: highest, resolution: pilotResolution, steepness: 2 * usualSteepness,
		try: func(factor float64) (*Probe, error) {
			return s.probe(Probe{
				Purpose:  Slower,
				Rate:     r.Planned.Rate,
				Trial:    s.binding,
				Slowdown: factor,
				Set:      slower(s.charter, factor),
			})
		}}.from(1.3)
	if err != nil {
		return err
	}
	// Losses may jump, as they do when latency has no spread, so only a factor that passed is given.
	r.Planned.Slowdown = max(found.pass.x, 1)
	r.Planned.FlippedBy = NoLimit
	if found.fail.Probe != nil {
		r.Planned.FlippedBy = found.fail.mainLoss()
	}
	return nil
}

// findCeiling tries a ceiling that cuts a fifth of the tasks that may be lost. Only
// the envelope is sure to take its ceiling from the charter.
func (s *sweeper) findCeiling(rate float64) error {
	r := s.result
	if r.LimitedBy != objective.TPMHeld && r.LimitedBy != objective.Allocation || !s.bench.Subject.StandsIn() {
		return nil
	}
	_, plan, err := s.tasksIn(s.shapeOf(s.binding), r.At.Set)
	if err != nil {
		return err
	}
	var outputs []int64
	for _, run := range r.At.Runs {
		for a := range plan.Arrivals(run.Seed) {
			outputs = append(outputs, a.Output)
			if len(outputs)%1_000_000 == 0 {
				break
			}
		}
	}
	slices.Sort(outputs)
	longest := float64(max(outputs[int(float64(len(outputs)-1)*(1-(1-r.Objective.OnTime)/5))], 1))
	unit := max(math.Pow(10, math.Floor(math.Log10(longest))-1), 1)
	ceiling := int64(math.Ceil(longest/unit) * unit)
	if float64(ceiling) > 0.8*float64(s.charter.Route.MaxTokens) {
		return nil
	}

	probe := Probe{Purpose: LowerCeiling, Trial: s.binding, Set: []string{assign("route.maxTokens", ceiling)}}
	found, err := s.rates(probe, pilotResolution).from(1.4 * rate)
	if err == nil && found.pass.Probe != nil && found.estimate() > pilotResolution*rate {
		whole, _ := slices.BinarySearch(outputs, ceiling+1)
		r.Ceiling = &Ceiling{MaxTokens: ceiling, Rate: found.estimate(), Cut: 1 - float64(whole)/float64(len(outputs))}
	}
	return err
}

const mostVariants = 64

// combine turns entries such as PATH=A,B into every combination of their values.
func combine(entries []string) (variants [][]string, err error) {
	if len(entries) == 0 {
		return nil, nil
	}
	variants = [][]string{nil}
	for _, entry := range entries {
		path, list, _ := strings.Cut(entry, "=")
		values := splitValues(list)
		if path == "" || slices.Contains(values, "") {
			return nil, fmt.Errorf("want what to vary as PATH=A,B, such as route.maxTokens=1000,2000, got %q", entry)
		}
		if section, _, _ := strings.Cut(strings.TrimPrefix(path, "charter."), "."); section == "subject" {
			return nil, errors.New("the subject cannot be varied: sweep each with the same seed")
		}
		var longer [][]string
		for _, variant := range variants {
			for _, value := range values {
				longer = append(longer, append(slices.Clone(variant), path+"="+value))
			}
		}
		variants = longer
		if len(variants) > mostVariants {
			return nil, fmt.Errorf("there are more than the limit of %d combinations to vary", mostVariants)
		}
	}
	return variants, nil
}

// splitValues splits at the commas that are outside brackets and quotes.
func splitValues(list string) (values []string) {
	depth := 0
	start := 0
	quoted := false
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case c == ',' && depth == 0:
			values = append(values, strings.TrimSpace(list[start:i]))
			start = i + 1
		}
	}
	return append(values, strings.TrimSpace(list[start:]))
}

func same(a, b *schema.Charter) bool { return assign("", a) == assign("", b) }
