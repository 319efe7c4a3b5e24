package trace

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

const dayFirst, monthFirst = "day-first", "month-first"

var (
	// toLayout turns a strftime pattern into Go's. Go reads a fraction after any seconds.
	toLayout = strings.NewReplacer(
		"%Y", "2006", "%y", "06", "%m", "1", "%b", "Jan", "%B", "January", "%d", "2", "%a", "Mon", "%A", "Monday",
		"%H", "15", "%I", "3", "%p", "PM", "%M", "04", "%S.%f", "05", "%S,%f", "05", "%S", "05", "%z",
		"Z0700", "%:z", "Z07:00")
	dayAndMonth = regexp.MustCompile(`^(\d\d?)([-/.])(\d\d?)[-/.](\d\d|\d{4})\D`)

	plainDates = []string{"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006",
		"2-Jan-2006", "2/Jan/2006",
		"Jan 2 2006", "Jan 2, 2006", "January 2, 2006", "Mon, 2 Jan 2006"}
	timesOfDay = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM", "3:04:05 pm", "3:04 pm"}
	// Other abbreviations than these are ambiguous, and Go would take them for UTC.
	zones = []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 UTC"}
)

// dates reads times that are written as dates.
type dates struct {
	records *tabular.Reader
	pattern string // the user's, if any
	order   string // dayFirst or monthFirst, once known
	layout  string // the last that fitted
	started bool
	zoned   bool
	scratch []byte
}

func newDates(records *tabular.Reader, format string) (*dates, error) {
	d := &dates{records: records}
	if format == "" || format == dayFirst || format == monthFirst {
		d.order = format
		return d, nil
	}
	d.pattern = format
	d.layout = toLayout.Replace(format)
	// A pattern that drops a part, such as the day or PM, would reorder rows.
	probe := time.Date(2024, 11, 23, 18, 47, 0, 0, time.UTC)
	if back, err := time.Parse(d.layout, probe.Format(d.layout)); err != nil || !back.Equal(probe) ||
		strings.Contains(d.layout, "%") {
		return nil, fmt.Errorf(`%stimeFormat is %q: want %s, %s, or a pattern with a full date and time such as "%%d/%%m/%%Y %%H:%%M:%%S"`, option, format, dayFirst, monthFirst)
	}
	return d, nil
}

func (d *dates) basis() string {
	as := strings.TrimSpace("as " + d.order)
	if d.zoned {
		return as + " dates"
	}
	return as + " dates with no zone or clock change"
}

func (d *dates) read() (time.Time, error) {
	t, zoned, err := d.parse(d.records.Text(timeField))
	if err == nil && d.started && zoned != d.zoned {
		err = d.records.Faultf(timeField, "cannot be ordered with the rows above, "+
			"as only one of them states a time zone: give every row a zone, or none")
	}
	d.started = true
	d.zoned = zoned
	return t, err
}

func (d *dates) parse(text string) (t time.Time, zoned bool, err error) {
	if t, zoned, ok := d.parseISO(text); ok && d.pattern == "" {
		return t, zoned, nil
	}
	if t, err := time.Parse(d.layout, text); err == nil && d.layout != "" {
		return t, hasZone(d.layout), nil
	}
	if d.pattern != "" {
		return t, false, d.records.Faultf(timeField, "does not fit %q: fix the row, or %stimeFormat", d.pattern, option)
	}
	layouts, err := d.dateLayouts(text)
	if err != nil {
		return t, false, err
	}
	for _, date := range layouts {
		if !startsWith(text, date) {
			continue
		}
		for _, layout := range joined(joined([]string{date + " ", date + "T", date + ", ", date + ":"},
			timesOfDay), zones) {
			if t, err := time.Parse(layout, text); err == nil {
				d.layout = layout
				return t, hasZone(layout), nil
			}
		}
	}
	want := "is neither a number nor a date"
	if d.started || d.order != "" {
		want = strings.TrimSpace("is not a "+d.order) + " date"
	}
	return t, false, d.records.Faultf(timeField,
		"%s with a time of day: fix or remove the row, or set %stimeFormat or columns.time", want, option)
}

func hasZone(layout string) bool {
	return strings.Contains(layout, "Z") || strings.HasSuffix(layout, "UTC") || strings.HasSuffix(layout, "GMT")
}

// startsWith reports whether text opens with a date in this layout.
func startsWith(text, layout string) bool {
	_, err := time.Parse(layout, text)
	return err != nil && strings.Contains(err.Error(), ": extra text")
}

// parseISO is the quick way for the usual spelling: Go reads RFC 3339 several
// times faster than any other layout.
func (d *dates) parseISO(text string) (t time.Time, zoned, ok bool) {
	const dateBytes, toSecondBytes = len("2006-01-02"), len("2006-01-02T15:04:05")
	if len(text) < toSecondBytes || text[dateBytes] != ' ' && text[dateBytes] != 'T' {
		return t, false, false
	}
	d.scratch = append(d.scratch[:0], text...)
	d.scratch[dateBytes] = 'T'
	sign := text[len(text)-len("+07:00")]
	zoned = text[len(text)-1] == 'Z' || sign == '+' || sign == '-'
	if !zoned {
		d.scratch = append(d.scratch, 'Z')
	}
	err := t.UnmarshalText(d.scratch)
	return t, zoned, err == nil
}

// dateLayouts lists the ways to read the date in text. Where day and month are
// both numbers, it settles their order for the whole file or asks.
func (d *dates) dateLayouts(text string) ([]string, error) {
	parts := dayAndMonth.FindStringSubmatch(text)
	if parts == nil {
		return plainDates, nil
	}
	mark := parts[2]
	year := "2006"[4-len(parts[4]):]
	if d.order == "" {
		first, _ := strconv.Atoi(parts[1])
		second, _ := strconv.Atoi(parts[3])
		switch {
		case len(year) == 2:
			return nil, d.records.Faultf(timeField, "has a two-digit year: set %stimeFormat to %s, %s or a pattern",
				option, dayFirst, monthFirst)
		case first > 12:
			d.order = dayFirst
		case second > 12:
			d.order = monthFirst
		default:
			return nil, d.records.Faultf(timeField, "may have the day or the month first: set %stimeFormat to %s or %s",
				option, dayFirst, monthFirst)
		}
	}
	if d.order == dayFirst {
		return []string{"2" + mark + "1" + mark + year}, nil
	}
	return []string{"1" + mark + "2" + mark + year}, nil
}
