package load

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

var english = message.NewPrinter(language.English)

// Number writes a count with thousands marks, and a fraction to three significant digits.
func Number[N int | int32 | int64 | float64](n N) string {
	digits := 0
	if size := math.Abs(float64(n)); size > 0 && size < 100 {
		digits = 2 - int(math.Floor(math.Log10(size)))
	}
	return english.Sprint(number.Decimal(n, number.MaxFractionDigits(digits)))
}

// Percent keeps two digits of the distance to 0% and to 100%, and so never rounds to either.
func Percent(share float64) string {
	decimals := 2
	if near := 100 * min(share, 1-share); near > 0 {
		decimals = min(max(decimals, 1-int(math.Floor(math.Log10(near)))), 10)
	}
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(100*share, 'f', decimals, 64), "0"), ".") + "%"
}

// Span writes a duration without the zeros that end "10m0s".
func Span(d time.Duration) string {
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(10 * time.Millisecond)
	default:
		d = d.Round(time.Millisecond)
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = text[:len(text)-2]
	}
	if strings.HasSuffix(text, "h0m") {
		text = text[:len(text)-2]
	}
	return text
}

// Page is a report for a terminal. No text that it is given can steer one.
type Page struct{ text strings.Builder }

func (p *Page) String() string { return p.text.String() }

func printable(text, kept string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && !strings.ContainsRune(kept, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Line adds a line.
func (p *Page) Line(format string, args ...any) {
	p.text.WriteString(printable(fmt.Sprintf(format, args...), "\n\t") + "\n")
}

// Table adds rows in columns, after an empty line.
func (p *Page) Table(rows [][]string) {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell, "")
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // a Builder takes anything
	}
	_ = columns.Flush()
	p.Line("")
	for line := range strings.Lines(table.String()) {
		p.Line("%s", strings.TrimRight(line, " \n"))
	}
}

// List adds a heading and its items, if there are any.
func (p *Page) List(heading string, items []string) {
	if len(items) > 0 {
		p.Line("\n%s", heading)
	}
	for _, item := range items {
		p.Line("  - %s", strings.ReplaceAll(strings.TrimSpace(item), "\n", "\n    "))
	}
}

func (p Problem) String() string {
	if p.Fix == "" {
		return fmt.Sprintf("%s: %s", p.Verdict, p.Message)
	}
	return fmt.Sprintf("%s: %s\n%s", p.Verdict, p.Message, p.Fix)
}

// Counts writes counts, largest first, as "3 late, 1 rejected".
func Counts[K ~string](counts map[K]int) string {
	var parts []string
	for _, key := range Ranked(counts) {
		if counts[key] > 0 {
			parts = append(parts, Number(counts[key])+" "+string(key))
		}
	}
	return strings.Join(parts, ", ")
}

// Shares writes each cause's losses as a share of tasks.
func Shares(losses map[Cause]int, tasks int) string {
	var parts []string
	for _, cause := range Ranked(losses) {
		parts = append(parts, fmt.Sprintf("%s to %v", Percent(share(losses[cause], tasks)), cause))
	}
	return strings.Join(parts, "; ")
}
