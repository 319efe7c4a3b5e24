package awsdata

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

const (
	minSamples = 5
	fewSamples = 30
	// maxCutOff is the share of attempts that may time out before the 99th percentile is among them.
	maxCutOff = 0.01
	// maxSpread puts the 99th percentile at 33 times the median, which only a mixture of unlike rows does.
	maxSpread = 1.5
)

// Fit is a latency model, how well it fits, and the range that it covers.
type Fit struct {
	Latency schema.Latency `json:"latency"`
	Samples int            `json:"samples"`
	LeftOut map[string]int `json:"leftOut,omitempty"`
	// Output and Input are the least and most tokens seen. Input is nil unless every sample has it.
	Output [2]int32  `json:"outputTokens"`
	Input  *[2]int32 `json:"inputTokens"`
	// Explained is the share of the variance of log latency that size accounts for.
	Explained float64    `json:"explained"`
	Bands     []Band     `json:"bands"`
	Factors   []Quantile `json:"factors"`
	// FirstToken is nil unless the base and the input's term come from first tokens.
	FirstToken *FirstTokens `json:"firstToken,omitempty"`
	Notes      Notes        `json:"notes"`
}

// Band is the samples in one range of output size, with their median latency in seconds.
type Band struct {
	Output   [2]int32 `json:"outputTokens"`
	Samples  int      `json:"samples"`
	Observed float64  `json:"observed"`
	Fitted   float64  `json:"fitted"`
}

// Quantile compares the spread of the samples around the curve with the model's.
type Quantile struct {
	P        float64 `json:"p"`
	Observed float64 `json:"observed"`
	Fitted   float64 `json:"fitted"`
}

// FitLatency fits the service's latency model by maximum likelihood. It sorts
// the samples, and may leave some out. Ceiling is the route's maxTokens, or 0 if that is not known.
func FitLatency(s *Samples, ceiling int32) (*Fit, error) {
	s.settleInputs()
	samples := s.Kept
	if len(samples) < minSamples {
		return nil, fmt.Errorf("a fit needs at least %d timed replies, and there are %d%s",
			minSamples, len(samples), leftOut(s.LeftOut))
	}
	slices.SortFunc(samples, func(a, b Sample) int {
		return cmp.Or(cmp.Compare(a.Output, b.Output), cmp.Compare(a.Input, b.Input), cmp.Compare(a.Latency, b.Latency))
	})
	f := &Fit{
		Samples: len(samples),
		LeftOut: s.LeftOut,
		Output:  [2]int32{samples[0].Output, samples[len(samples)-1].Output},
		Notes:   append(Notes{}, s.Notes...),
	}
	byInput := func(a, b Sample) int { return cmp.Compare(a.Input, b.Input) }
	if least := slices.MinFunc(samples, byInput).Input; least >= 0 {
		f.Input = &[2]int32{least, slices.MaxFunc(samples, byInput).Input}
	}

	c, terms := fitCurve(samples, f.Output[0] < f.Output[1], f.Input != nil && f.Input[0] < f.Input[1])
	spread := math.Sqrt(c.cost(samples) / float64(len(samples)-terms))
	if spread > maxSpread || max(c[outputTerm], c[inputTerm]) > 10 {
		return nil, fmt.Errorf("the timings fit no latency model (spread %.1f, %.3g s for each output token): "+
			"check their unit, and that they are of one model", spread, c[outputTerm])
	}
	if ignoresOutput(samples, c) {
		return nil, fmt.Errorf("the timings do not grow with output, from %s tokens, as a model's replies do: "+
			"check that --latency-column is the whole reply's time, and that the rows are calls of one model",
			span(f.Output))
	}
	c = f.refit(samples, c)
	if first := f.FirstToken; first != nil {
		// One factor serves both times, so it must be wide enough for either.
		spread = max(math.Sqrt(c.cost(samples)/float64(len(samples)-terms)), min(first.Spread, maxSpread))
	}
	f.Latency = schema.Latency{
		Base: rounded(c[baseTerm]), PerOutputToken: rounded(c[outputTerm]), PerInputToken: rounded(c[inputTerm]),
		Spread: round(spread), Source: "measured",
	}
	if s.Assumed {
		f.Latency.Source = "assumed"
	}
	cut := s.LeftOut[timedOut] + s.LeftOut[noReply] + s.LeftOut[outlasted]
	if all := cut + len(samples); float64(cut) > maxCutOff*float64(all) {
		f.Latency.Source = "assumed"
		f.Notes.add("%d of %d attempts timed out or had no reply, which cuts off the slow tail: "+
			"the fit is too fast, so it is assumed and not measured. Sample again with a longer timeout", cut, all)
	}
	f.describe(samples, c)
	f.warn(ceiling)
	return f, nil
}

// ignoresOutput reports whether replies of very different lengths take much the same time.
// The output term must earn its place as the input's does. Samples are sorted by output.
func ignoresOutput(samples []Sample, c curve) bool {
	short := samples[len(samples)/10].Output
	long := samples[len(samples)-1-len(samples)/10].Output
	if long < 3*short || long-short < 200 {
		return false
	}
	without, _ := fitCurve(samples, false, c[inputTerm] > 0)
	n := float64(len(samples))
	return c[outputTerm]*float64(long-short) < 0.001 || n*math.Log(without.cost(samples)/c.cost(samples)) < math.Log(n)
}

// settleInputs keeps a few blank cells from costing the model its input term.
func (s *Samples) settleInputs() {
	blank := func(sample Sample) bool { return sample.Input < 0 }
	blanks := 0
	for _, sample := range s.Kept {
		if blank(sample) {
			blanks++
		}
	}
	switch {
	case blanks == 0:
	case blanks <= len(s.Kept)/10:
		s.Kept = slices.DeleteFunc(s.Kept, blank)
		for range blanks {
			s.leaveOut("no input tokens")
		}
	default:
		s.Notes.add("%s had no input tokens, so the model holds only for inputs like these samples'",
			text.BareCount(blanks, "sample"))
	}
}

func round(x float64) float64 { return math.Round(x*1000) / 1000 }

// rounded keeps four significant digits.
func rounded(seconds float64) schema.Duration {
	unit := math.Pow10(max(int(math.Floor(math.Log10(max(seconds*1e9, 1))))-3, 0))
	return schema.Duration{Duration: time.Duration(math.Round(seconds*1e9/unit) * unit)}
}

func sorted(samples []Sample, value func(Sample) float64) []float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = value(s)
	}
	slices.Sort(values)
	return values
}

func median(samples []Sample, value func(Sample) float64) float64 {
	return round(stat.Quantile(0.5, stat.Empirical, sorted(samples, value), nil))
}

func (s Sample) seconds() float64 { return s.Latency.Seconds() }

func (f *Fit) describe(samples []Sample, c curve) {
	residuals := sorted(samples, c.residual)
	if total := stat.Variance(sorted(samples, func(s Sample) float64 {
		return math.Log(s.seconds())
	}), nil); total > 1e-14 {
		f.Explained = round(max(1-stat.Variance(residuals, nil)/total, 0))
	}
	for _, p := range []float64{0.5, 0.9, 0.99} {
		observed := stat.Quantile(p, stat.Empirical, residuals, nil)
		fitted := f.Latency.Spread * distuv.UnitNormal.Quantile(p)
		f.Factors = append(f.Factors, Quantile{p, round(math.Exp(observed)), round(math.Exp(fitted))})
	}
	for rest := samples; len(rest) > 0; {
		end := min((len(samples)+3)/4, len(rest))
		for end < len(rest) && rest[end].Output == rest[end-1].Output {
			end++
		}
		f.Bands = append(f.Bands, Band{
			[2]int32{rest[0].Output, rest[end-1].Output}, end, median(rest[:end], Sample.seconds), median(rest[:end], c.median),
		})
		rest = rest[end:]
	}
}

func (f *Fit) warn(ceiling int32) {
	if f.Samples < fewSamples {
		f.Notes.add("%d samples are too few to show the spread well", f.Samples)
	}
	if f.Latency.PerOutputToken.Duration == 0 {
		f.Notes.add("the samples do not show what an output token costs, so the model holds for their sizes only")
	}
	if ceiling > f.Output[1] {
		f.Notes.add("the route allows %d output tokens, and no sample has more than %d: "+
			"beyond that the model is extrapolated", ceiling, f.Output[1])
	}
	if tail := f.Factors[len(f.Factors)-1]; tail.Observed > 1.2*tail.Fitted {
		f.Notes.add("the slowest replies are slower than the model's: "+
			"a spread of %.2f would reach their 99th percentile",
			math.Log(tail.Observed)/distuv.UnitNormal.Quantile(tail.P))
	}
	if n := f.LeftOut[noReply] + f.LeftOut[timedOut] + f.LeftOut[outlasted] + f.LeftOut["no latency"]; n > 0 {
		f.Notes.add("%s had no timing: if the slowest are missing, the model is too fast", text.BareCount(n, "attempt"))
	}
}

func leftOut(causes map[string]int) string {
	if len(causes) == 0 {
		return ""
	}
	return "; left out: " + tally(causes, text.Quoted[string])
}

// Report shows the fit beside the samples.
func (f *Fit) Report() string {
	var page strings.Builder
	l := f.Latency
	fmt.Fprintf(&page, "Latency from %d replies%s\n", f.Samples, leftOut(f.LeftOut))
	fmt.Fprintf(&page, "median = %v + %v × output + %v × input; spread %v; size explains %.0f%% of the variation\n",
		l.Base, l.PerOutputToken, l.PerInputToken, l.Spread, 100*f.Explained)
	if first := f.FirstToken; first != nil {
		fmt.Fprintf(&page, "first token, from %d replies: median %.2f s, fitted %.2f s; spread %v\n",
			first.Samples, first.Observed, first.Fitted, first.Spread)
	}
	input := "UNKNOWN"
	if f.Input != nil {
		input = span(*f.Input)
	}
	fmt.Fprintf(&page, "covers %s output tokens and %s input tokens\n\n", span(f.Output), input)

	bands := [][]string{{"output tokens", "replies", "median", "fitted"}}
	for _, b := range f.Bands {
		bands = append(bands, []string{span(b.Output), fmt.Sprint(b.Samples), fmt.Sprintf("%.2f s",
			b.Observed), fmt.Sprintf("%.2f s", b.Fitted)})
	}
	factors := [][]string{{"percentile", "observed ÷ fitted median", "model's factor"}}
	for _, q := range f.Factors {
		factors = append(factors, []string{
			fmt.Sprintf("%.0f", 100*q.P), fmt.Sprintf("%.2f", q.Observed), fmt.Sprintf("%.2f", q.Fitted),
		})
	}
	page.WriteString(text.Columns(bands, 2) + "\n" + text.Columns(factors, 2) + "\n")
	f.Notes.write(&page)
	return page.String()
}

func span(ends [2]int32) string {
	if ends[0] == ends[1] {
		return strconv.Itoa(int(ends[0]))
	}
	return fmt.Sprintf("%d to %d", ends[0], ends[1])
}
