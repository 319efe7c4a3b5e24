// Package text is the one home of how numbers, durations, plurals and tables are written,
// and of how users' own text is read and kept harmless.
package text

import (
	"math"
	"strconv"
	"strings"
	"time"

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

// Round shortens a duration for a message, and keeps all of one below a millisecond.
func Round(d time.Duration) time.Duration {
	if d < time.Millisecond {
		return d
	}
	return d.Round(time.Millisecond)
}

// Stamp writes a time in UTC.
func Stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
