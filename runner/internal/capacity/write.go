package capacity

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	digits "golang.org/x/text/number"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// A section is a table of figures. The text and Result.Missing are both made
// from the sections, so they cannot disagree.
type section struct {
	title string
	heads []string
	lines []line
}

type line struct {
	label  string
	format func(float64) string
	values []Range
}

func exactly(figures ...Figure) []Range {
	ranges := make([]Range, len(figures))
	for i, f := range figures {
		ranges[i] = Range{f, f}
	}
	return ranges
}

func (r *Result) sections() []section {
	q := r.Quota
	c := r.Cost
	return []section{
		{"Model units", []string{"input", "output"}, []line{
			{"peak TPM, with headroom", number, exactly(r.Input.TPM, r.Output.TPM)},
			{"TPM of one unit", number, exactly(r.Input.UnitTPM, r.Output.UnitTPM)},
			{"units, exactly", number, exactly(r.Input.Exact, r.Output.Exact)},
			{"units, rounded up", number, exactly(r.Input.Units, r.Output.Units)},
		}},
		{"Steady-pipeline estimate", nil, []line{
			{"calls a minute (concurrency × 60 ÷ latency)", number, exactly(r.Pipeline.RPM)},
			{"concurrency for the peak, with headroom", number, exactly(r.Pipeline.Concurrency)},
		}},
		{"Quota request", []string{"steady", "peak"}, []line{
			{"RPM", number, exactly(q.Steady.RPM, q.Peak.RPM)},
			{"input TPM", number, []Range{q.Steady.InputTPM, q.Peak.InputTPM}},
			{"output TPM", number, []Range{q.Steady.OutputTPM, q.Peak.OutputTPM}},
			{"TPM settled, with burndown", number, []Range{q.Steady.SettledTPM, q.Peak.SettledTPM}},
			{"TPM held, with ceilings", number, exactly(q.Steady.HeldTPM, q.Peak.HeldTPM)},
		}},
		{q.title(), nil, []line{
			{"TPM", number, exactly(q.TPM)},
			{"RPM", number, exactly(q.RPM)},
		}},
		{"Cost a month", []string{"on demand", "provisioned"}, []line{
			{"model", money, []Range{c.OnDemand.Model, c.Provisioned.Model}},
			{"model, per accepted task", money, []Range{c.OnDemand.ModelPerAccepted, c.Provisioned.ModelPerAccepted}},
			{"with fixed costs", money, []Range{c.OnDemand.Total, c.Provisioned.Total}},
			{"with fixed costs, per accepted task", money, []Range{
				c.OnDemand.TotalPerAccepted, c.Provisioned.TotalPerAccepted,
			}},
		}},
		{"Behind the cost", nil, slices.Concat([]line{
			{"tasks a month", number, exactly(c.Tasks)},
			{"accepted", number, exactly(c.Accepted)},
			{"fixed costs", money, exactly(c.Fixed)},
		}, c.fixedLines(), []line{
			{"idle provisioned hours", number, exactly(c.IdleHours)},
			{"cost of those hours", money, exactly(c.IdleCost)},
			{"use of the provisioned units", percent, []Range{c.Utilisation}},
			{"break-even mean load, of the peak", percent, []Range{c.BreakEven}},
			{"commitment, in months", number, exactly(c.CommitmentMonths)},
			{"owed over the commitment", money, exactly(c.Committed)},
		})},
	}
}

func (q *Quota) title() string {
	if q.Surge.above(Known(1)) {
		return "Quotas to ask for, with headroom and random arrivals (cutoff sweep tests them)"
	}
	return "Quotas to ask for, with headroom, if no minute is above the peak (cutoff sweep tests them)"
}

func (c *Cost) fixedLines() []line {
	var lines []line
	for _, name := range slices.Sorted(maps.Keys(c.FixedCosts)) {
		if c.FixedCosts[name] > 0 {
			lines = append(lines, line{fmt.Sprintf("  %q", name), money, exactly(Known(c.FixedCosts[name]))})
		}
	}
	return lines
}

// survey returns the flags that the section lacks, and whether it has any figure.
func (s section) survey() (needs []string, anyKnown bool) {
	for _, l := range s.lines {
		for _, v := range l.values {
			needs = union(union(needs, v.Low.needs), v.High.needs)
			anyKnown = anyKnown || v.Low.known
		}
	}
	return needs, anyKnown
}

func (r *Result) missing() []string {
	all := []string{}
	for _, s := range r.sections() {
		needs, _ := s.survey()
		all = union(all, needs)
	}
	return all
}

// Write prints the plan as text.
func (r Result) Write(w io.Writer) error {
	var text strings.Builder
	text.WriteString(r.headline())
	for _, s := range r.sections() {
		text.WriteString("\n" + s.text())
	}
	text.WriteString("\nAssumptions\n")
	for _, a := range r.Assumptions {
		text.WriteString("  - " + a + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Result) headline() string {
	text := ""
	if r.Units.known {
		noun := "units"
		headroom := "no"
		if r.Units.value == 1 {
			noun = "unit"
		}
		if !r.Headroom.isZero() {
			headroom = percent(r.Headroom.value)
		}
		text = fmt.Sprintf("%s %s, bound by %s, with %s headroom\n",
			number(r.Units.value), noun, strings.Replace(r.BoundBy, "both", "input and output", 1), headroom)
	} else {
		text = fmt.Sprintf("Units are UNKNOWN: set %s\n", strings.Join(r.Units.needs, ", "))
	}
	text += map[string]string{
		"on demand":   "On demand is cheaper than provisioned\n",
		"provisioned": "Provisioned is cheaper than on demand\n",
		"neither":     "On demand and provisioned cost the same\n",
		"either":      "Whether on demand or provisioned is cheaper depends on unknown usage\n",
	}[r.Cost.Cheaper]
	if r.Cost.Accepted.isZero() {
		text += "No task is accepted, so there is no cost per accepted task\n"
	}
	return text
}

func (s section) text() string {
	needs, anyKnown := s.survey()
	if !anyKnown {
		return fmt.Sprintf("%s: UNKNOWN\n  set %s\n", s.title, strings.Join(needs, ", "))
	}
	rows := []string{strings.Join(append([]string{s.title}, s.heads...), "\t")}
	for _, l := range s.lines {
		row := "  " + l.label
		for _, v := range l.values {
			row += "\t" + v.text(l.format)
		}
		rows = append(rows, row)
	}
	if len(needs) > 0 {
		rows = append(rows, "  for the UNKNOWN figures, set "+strings.Join(needs, ", "))
	}
	var cells [][]string
	for line := range strings.SplitSeq(strings.Join(rows, "\n"), "\n") {
		cells = append(cells, strings.Split(line, "\t"))
	}
	return text.Columns(cells, 3)
}

func (r Range) text(format func(float64) string) string {
	show := func(f Figure) string {
		if !f.known {
			return unknown
		}
		return format(tidy(f.value))
	}
	if low, high := show(r.Low), show(r.High); low != high {
		return low + " to " + high
	}
	return show(r.Low)
}

func number(value float64) string {
	if value >= 1000 {
		return decimal(value, 0, 0)
	}
	return decimal(value, 0, 2)
}

func money(value float64) string { return decimal(value, 2, 2) }

func percent(value float64) string { return decimal(value*100, 0, 1) + "%" }

// decimal gives a value below 1 three significant digits, so that none shows as zero.
func decimal(value float64, fewest, most int) string {
	if value > 0 && value < 1 {
		most = max(most, 2-int(math.Floor(math.Log10(value))))
	}
	return message.NewPrinter(language.English).Sprint(digits.Decimal(value, digits.MinFractionDigits(fewest),
		digits.MaxFractionDigits(most)))
}
