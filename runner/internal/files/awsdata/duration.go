package awsdata

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/calllog"
	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

const (
	latencyField = calllog.Own + iota
	firstTokenField
)

func firstTokenColumn(chosen string) tabular.Field {
	field := tabular.Field{What: "the first token's time", Option: "--first-token-column"}
	if chosen == "none" {
		return field
	}
	field.Column = chosen
	field.Fallbacks = []string{"ttft", "time to first token", "first token", "first token latency"}
	for _, name := range field.Fallbacks {
		for suffix := range unitNames {
			field.Names = append(field.Names, name+" "+suffix)
		}
	}
	return field
}

func latencyColumn(chosen string) tabular.Field {
	vague := []string{
		"latency", "duration", "elapsed", "response time", "end to end latency", "e2e latency",
		"invocation latency", "total time",
	}
	// A Converse reply has it under metrics, and may be within a log record.
	names := []string{
		"metrics.latencyMs", "body.metrics.latencyMs", "response.metrics.latencyMs",
		"output.outputBodyJson.metrics.latencyMs",
	}
	for _, name := range vague {
		for suffix := range unitNames {
			names = append(names, name+" "+suffix)
		}
	}
	// This ranks lower, so that a file with a usual name as well is not ambiguous.
	inner := []string{"request_duration_ms"}
	return tabular.Field{
		What:      "the latency",
		Option:    "--latency-column",
		Column:    chosen,
		Required:  true,
		Names:     names,
		Inner:     inner,
		Fallbacks: vague,
	}
}

var unitNames = map[string]time.Duration{
	"s": time.Second, "sec": time.Second, "secs": time.Second, "seconds": time.Second,
	"ms": time.Millisecond, "millis": time.Millisecond, "milliseconds": time.Millisecond,
	"us": time.Microsecond, "microseconds": time.Microsecond, "ns": time.Nanosecond,
}

// unitOf reads the unit that ends a column's name, as in latency_ms, latencyMs or Latency (s).
func unitOf(column string) time.Duration {
	folded := tabular.Fold(column)
	for name, unit := range unitNames {
		stem, ok := strings.CutSuffix(folded, name)
		if ok && slices.ContainsFunc([]string{"latency", "duration", "elapsed", "time", "ttft", "token"}, func(end string) bool {
			return strings.HasSuffix(stem, end)
		}) {
			return unit
		}
	}
	return 0
}

func (t *timings) latency() (time.Duration, error) {
	column := t.Column(latencyField)
	if !t.checked {
		named := unitOf(column)
		if named != 0 && t.unit != 0 && named != t.unit {
			return 0, t.Errorf("--unit contradicts the name of column %q", column)
		}
		t.unit = cmp.Or(t.unit, named)
		t.checked = true
	}
	return t.duration(latencyField, t.unit)
}

// firstToken is 0 for a reply that was not streamed. A column that names no unit has the latency's.
func (t *timings) firstToken(latency time.Duration) (time.Duration, error) {
	if strings.Trim(t.Text(firstTokenField), "0.,") == "" {
		return 0, nil
	}
	column := t.Column(firstTokenField)
	first, err := t.duration(firstTokenField, cmp.Or(unitOf(column), unitNames[lastWord(column)], t.unit))
	if err == nil && first > latency+latency/100 {
		err = t.Faultf(firstTokenField, "is longer than the whole reply: check its unit, or give --first-token-column none")
	}
	return min(first, latency), err
}

func (t *timings) duration(field int, unit time.Duration) (time.Duration, error) {
	text := t.Text(field)
	var latency float64
	if strings.HasSuffix(text, "s") {
		spelt, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		if err != nil {
			return 0, t.Faultf(field, "is not a duration such as 1.5s")
		}
		latency = float64(spelt)
	} else {
		whole, fraction, err := t.Digits(field)
		if err != nil {
			return 0, err
		} else if unit == 0 {
			return 0, t.Faultf(field, "has no unit: give --unit s or --unit ms")
		}
		number, _ := strconv.ParseFloat(whole+"."+fraction, 64) // too many digits give infinity, which is refused below
		latency = number * float64(unit)
	}
	if latency < float64(time.Millisecond) || latency > float64(maxLatency) {
		return 0, t.Faultf(field,
			"is not from 1 ms to %v, as a model's reply is: check the unit, or remove the row", maxLatency)
	}
	return time.Duration(math.Round(latency)), nil
}

func lastWord(column string) string { return column[strings.LastIndexAny(column, "_ ")+1:] }
