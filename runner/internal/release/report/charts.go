package report

import (
	"html/template"
	"math"
	"slices"
	"strconv"

	"github.com/go-analyze/charts"

	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// The series' colours, which the page's legends repeat.
var (
	blue  = charts.ColorFromHex("#2563eb")
	amber = charts.ColorFromHex("#d97706")
	red   = charts.ColorFromHex("#c62828")
	grey  = charts.ColorFromHex("#57606a")
)

var axisFont = charts.FontStyle{FontSize: 11, FontColor: grey}

// draw renders lines over evenly spaced labels, as SVG. Its text is only ever numbers.
func draw(
	x charts.XAxisOption, y charts.YAxisOption, colours []charts.Color, series ...charts.LineSeries,
) (template.HTML, error) {
	option := charts.NewLineChartOptionWithSeries(series)
	option.Theme = charts.GetTheme(charts.ThemeLight).WithSeriesColors(colours)
	x.LabelFontStyle = axisFont
	x.TitleFontStyle = axisFont
	x.BoundaryGap = new(false)
	y.LabelFontStyle = axisFont
	option.XAxis = x
	option.YAxis = []charts.YAxisOption{y}
	option.Legend.Show = new(false)
	option.LineStrokeWidth = 2
	option.Padding = charts.NewBox(4, 14, 22, 4)
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: 480, Height: 280})
	if err := painter.LineChart(option); err != nil {
		return "", err
	}
	svg, err := painter.Bytes()
	return template.HTML(svg), err
}

func line(values []float64) charts.LineSeries {
	return charts.LineSeries{Values: values, Symbol: charts.Symbol{Shape: charts.SymbolNone}}
}

func level(value float64, n int) charts.LineSeries { return line(slices.Repeat([]float64{value}, n)) }

// roundUp gives a round step for an axis, of at least x.
func roundUp(x float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(x)))
	steps := []float64{1, 1.5, 2, 2.5, 3, 4, 5, 8, 10, 20}
	return unit * steps[slices.IndexFunc(steps, func(step float64) bool { return step*unit >= x })]
}

// rateChart places each probe on an even scale of rates. Where two meet, the worse shows.
func rateChart(r *record.Record) (template.HTML, error) {
	points := slices.Clone(r.Results.Probes)
	if l := r.Results.Load; l != nil {
		points = append(points, record.Probe{Rate: l.Rate, OnTime: l.OnTime})
	}
	objective := r.Results.Objective
	if len(points) == 0 || objective == 0 {
		return "", nil
	}
	// Far past the limit, a probe would squeeze the rest into a corner. Close to it, a pilot is
	// only noise beside the full probes.
	found := max(r.Decision.Rate, r.Decision.Provisional, r.Results.PlannedRate)
	highest := 0.0
	lowest := objective
	points = slices.DeleteFunc(points, func(p record.Probe) bool {
		return p.Refill != "" && found > 0 && (p.Rate > 2*found || p.Pilot && math.Abs(p.Rate/found-1) < 0.05)
	})
	for _, p := range points {
		highest = max(highest, p.Rate)
		lowest = min(lowest, p.OnTime)
	}
	const slots = 201
	span := 5 * roundUp(1.02*highest/5)
	drop := min(5*roundUp(max(1-lowest, 0.001)*1.1/5), 1)
	labels := make([]string, slots)
	for i := range labels {
		labels[i] = text.Number(span * float64(i) / (slots - 1))
	}
	meets := level(charts.GetNullValue(), slots)
	misses := level(charts.GetNullValue(), slots)
	meets.Symbol = charts.Symbol{Shape: charts.SymbolDot, Size: 4}
	misses.Symbol = charts.Symbol{Shape: charts.SymbolDot, Size: 4}
	for _, p := range points {
		values := meets.Values
		if p.OnTime < objective {
			values = misses.Values
		}
		// Points in neighbouring slots would be joined by a line.
		slot := 2 * int(math.Round(p.Rate/span*(slots-1)/2))
		values[slot] = min(values[slot], 100*p.OnTime)
	}
	return draw(
		charts.XAxisOption{Labels: labels, LabelCount: 6, Title: "tasks a minute"},
		charts.YAxisOption{
			Min:            new(100 * (1 - drop)),
			Max:            new(100.0),
			LabelCount:     6,
			ValueFormatter: func(v float64) string { return text.Percent(v / 100) },
		},
		[]charts.Color{grey, blue, red}, level(100*objective, slots), meets, misses)
}

func tokenChart(l *record.Load) (template.HTML, error) {
	if l == nil || len(l.Tokens) == 0 {
		return "", nil
	}
	var labels []string
	var held, settled []float64
	// The last step is repeated, so that the lines reach the end of the run.
	end := l.Tokens[len(l.Tokens)-1]
	end.Minute = int(math.Ceil(l.Duration.Minutes()))
	for _, step := range append(slices.Clone(l.Tokens), end) {
		labels = append(labels, strconv.Itoa(step.Minute))
		held = append(held, float64(step.Held))
		settled = append(settled, float64(step.Settled))
	}
	series := []charts.LineSeries{line(held), line(settled)}
	top := max(slices.Max(held), slices.Max(settled), 5)
	if l.TPM != nil {
		series = append(series, level(float64(*l.TPM), len(labels)))
		top = max(top, float64(*l.TPM))
	}
	return draw(
		charts.XAxisOption{Labels: labels, LabelCount: min(len(labels), 7), Title: "minutes into the run"},
		charts.YAxisOption{Min: new(0.0), Max: new(5 * roundUp(1.02*top/5)), LabelCount: 6},
		[]charts.Color{amber, blue, red}, series...)
}
