package awsdata

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/cutoff/cutoff/runner/internal/text"
)

const firstTokenMetric = "TimeToFirstToken"

// Timed is one series of TimeToFirstToken, beside the same statistic of the ledger's whole streams.
type Timed struct {
	ID      string        `json:"id"`
	Stat    string        `json:"stat"`
	Windows []TimedWindow `json:"windows"`

	series *Series
}

// TimedWindow has milliseconds. A side is nil if it has no stream then.
type TimedWindow struct {
	Start   time.Time `json:"start"`
	Service *float64  `json:"service"`
	Ledger  *float64  `json:"ledger"`
}

// timed is nil unless the series is a statistic of TimeToFirstToken that a ledger has too.
func (s *Series) timed() *Timed {
	words := strings.Fields(s.Label)
	if s.Metric != firstTokenMetric && (s.Metric != "" || !slices.Contains(words, firstTokenMetric)) {
		return nil
	}
	name := s.Stat
	for _, word := range words {
		if statistic(word) != nil || word == "Sum" || word == "SampleCount" {
			name = cmp.Or(name, word)
		}
	}
	name = cmp.Or(name, "Average")
	if statistic(name) == nil {
		return nil
	}
	return &Timed{ID: s.ID, Stat: name, Windows: []TimedWindow{}, series: s}
}

// statistic gives one of CloudWatch's, over sorted values, or nil.
func statistic(name string) func([]float64) float64 {
	switch name {
	case "Average":
		return func(values []float64) float64 { return stat.Mean(values, nil) }
	case "Maximum":
		return slices.Max
	case "Minimum":
		return slices.Min
	}
	digits, isPercentile := strings.CutPrefix(name, "p")
	percent, err := strconv.ParseFloat(digits, 64)
	if valid := err == nil && percent >= 0 && percent <= 100; !isPercentile || !valid {
		return nil
	}
	return func(values []float64) float64 { return stat.Quantile(percent/100, stat.Empirical, values, nil) }
}

func (t *Timed) add(second int64, firstTokens []float64) {
	w := TimedWindow{Start: time.Unix(second, 0).UTC()}
	if value, ok := t.series.Points[second]; ok {
		w.Service = &value
	}
	if len(firstTokens) > 0 {
		slices.Sort(firstTokens)
		w.Ledger = new(round(statistic(t.Stat)(firstTokens)))
	}
	if w.Service != nil || w.Ledger != nil {
		t.Windows = append(t.Windows, w)
	}
}

func (t *Timed) write(page *strings.Builder) {
	fmt.Fprintf(page, "%s (%s), %s in ms; the ledger's includes the network\n",
		firstTokenMetric, text.Quoted(t.ID), text.Quoted(t.Stat))
	rows := [][]string{{"UTC", "CloudWatch", "ledger"}}
	for _, w := range t.Windows[:min(len(t.Windows), maxWindowRows)] {
		rows = append(rows, []string{
			w.Start.Format("01-02 15:04:05"), cmp.Or(count(w.Service), "-"), cmp.Or(count(w.Ledger), "-"),
		})
	}
	page.WriteString(text.Columns(rows, 2))
	if len(t.Windows) > maxWindowRows {
		fmt.Fprintf(page, "These are the first %d; --json has all %d.\n", maxWindowRows, len(t.Windows))
	}
	page.WriteString("\n")
}
