package trace

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

const day = 24 * time.Hour

type unit struct {
	length time.Duration
	name   string
}

var (
	seconds      = unit{time.Second, "seconds"}
	milliseconds = unit{time.Millisecond, "milliseconds"}
	microseconds = unit{time.Microsecond, "microseconds"}
	nanoseconds  = unit{time.Nanosecond, "nanoseconds"}
	minutes      = unit{time.Minute, "minutes"}

	timeUnits = map[string]unit{
		"d": {day, "days"}, "h": {time.Hour, "hours"}, "m": minutes,
		"s": seconds, "ms": milliseconds, "us": microseconds, "ns": nanoseconds,
	}
	// unitSuffixes are the last words of a column's name that state its unit.
	unitSuffixes = map[string]unit{
		"s": seconds, "sec": seconds, "secs": seconds, "seconds": seconds, "minutes": minutes,
		"ms": milliseconds, "millis": milliseconds, "milliseconds": milliseconds,
		"us": microseconds, "µs": microseconds, "micros": microseconds, "microseconds": microseconds,
		"ns": nanoseconds, "nanos": nanoseconds, "nanoseconds": nanoseconds,
	}
	lastWord = regexp.MustCompile(`(?:[^\pL](\pL+)|\p{Ll}(\p{Lu}\p{Ll}*))[)\]]?$`)
	numeric  = regexp.MustCompile(`^-?[\d.,'’\pZ]+([eE][-+]?\d+)?$`)
	dotted   = regexp.MustCompile(`^\d+\.\d+\.\d+ `)
	// displayed is a Unix time as a spreadsheet shows it, and then saves it.
	displayed = regexp.MustCompile(`^\d([.,]\d{1,5})?E\+(09|1\d)$`)
)

// Unix times from 2015 to 2045 cannot be mistaken for those of another unit.
const firstUnixSecond, lastUnixSecond = 1_420_070_400, 2_366_841_600

// A clock reads the time column. The first row decides how, and every other row
// must fit, so that one file is never read in two ways.
type clock struct {
	records *tabular.Reader
	unit    unit // zero for dates
	dates   *dates
	basis   string // how the column is read and why
	// wholeOnly: the unit was taken from a format that has no fractions.
	wholeOnly bool

	rows, displayedRows int
	first               time.Time
	earliest, latest    time.Duration
	step                time.Duration // the longest of a minute and a second that divides every time, or 0
}

func newClock(records *tabular.Reader, options Options) (*clock, error) {
	c := &clock{records: records, step: time.Minute}
	if options.TimeUnit != "" {
		var ok bool
		c.unit, ok = timeUnits[options.TimeUnit]
		if !ok {
			return nil, fmt.Errorf("%stimeUnit is %q: want d, h, m, s, ms, us or ns", option, options.TimeUnit)
		}
		if options.TimeFormat != "" {
			return nil, fmt.Errorf("%stimeUnit is for numbers and timeFormat for dates: set only one", option)
		}
	}
	var err error
	c.dates, err = newDates(records, options.TimeFormat)
	return c, err
}

// read returns the current row's time since the file's first row.
func (c *clock) read() (at time.Duration, err error) {
	if c.rows == 0 {
		if err := c.choose(); err != nil {
			return 0, err
		}
	}
	var now time.Time
	if c.unit.length == 0 {
		now, err = c.dates.read()
	} else {
		now, err = c.readNumber()
	}
	if err != nil {
		return 0, err
	}
	c.rows++
	if c.rows == 1 {
		c.first = now
		if c.unit.length == 0 {
			c.basis = c.dates.basis()
		}
	}
	at = now.Sub(c.first)
	c.earliest = min(c.earliest, at)
	c.latest = max(c.latest, at)
	if at.Abs() > MaxDuration || c.latest-c.earliest > MaxDuration {
		return 0, c.tooLong()
	}
	if c.step == time.Minute && at%time.Minute != 0 {
		c.step = time.Second
	}
	if at%time.Second != 0 {
		c.step = 0
	}
	return at, nil
}

func (c *clock) tooLong() error {
	setting := "timeUnit"
	if c.unit.length == 0 {
		setting = "timeFormat"
	}
	return c.records.Faultf(timeField, "takes the trace past the limit of %d days, when read %s: "+
		"fix the row, or set %s%s", MaxDuration/day, c.basis, option, setting)
}

// choose decides from the first row whether times are dates, and if not, their unit.
func (c *clock) choose() error {
	r := c.records
	text := r.Text(timeField)
	isNumber := numeric.MatchString(text) && !dotted.MatchString(text)
	use := func(u unit, why string) error {
		c.unit = u
		c.basis = fmt.Sprintf("in %s (%s)", u.name, why)
		return nil
	}
	switch {
	case c.dates.pattern != "":
		return nil
	case !isNumber:
		c.unit = unit{} // a date needs no unit, and is not changed by one
		return nil
	case c.unit.length != 0:
		return use(c.unit, "as timeUnit says")
	}
	if word := lastWord.FindStringSubmatch(r.Column(timeField)); word != nil {
		if u, ok := unitSuffixes[strings.ToLower(word[1]+word[2])]; ok {
			return use(u, "as its name says")
		}
	}
	whole, fraction, err := r.Digits(timeField)
	if err != nil {
		return err
	}
	if n, err := strconv.ParseInt(whole, 10, 64); err == nil {
		for _, u := range []unit{seconds, milliseconds, microseconds, nanoseconds} {
			if second := n / int64(time.Second/u.length); second >= firstUnixSecond && second < lastUnixSecond {
				return use(u, "a Unix time, by its size")
			}
		}
	}
	switch {
	case isBurstGPT(r):
		return use(seconds, "BurstGPT's columns")
	case r.Has("timestamp", "inputlength", "outputlength", "chatid", "parentchatid"):
		return use(seconds, "Qwen Bailian's columns")
	case r.Has("timestamp", "inputlength", "outputlength", "hashids") && len(r.Names()) == 4 && fraction == "":
		c.wholeOnly = true
		return use(milliseconds, "Mooncake's columns")
	}
	return c.needUnit()
}

func (c *clock) needUnit() error {
	hint := ""
	if c.records.Has("inputlength") {
		hint = " (with these columns, Mooncake counts in ms and Qwen Bailian in s)"
	}
	return c.records.Faultf(timeField,
		"is a time with no unit: set %stimeUnit to s, ms, us, ns, m, h or d%s", option, hint)
}

func (c *clock) readNumber() (time.Time, error) {
	r := c.records
	whole, fraction, err := r.Digits(timeField)
	if err != nil {
		return time.Time{}, err
	}
	text := r.Text(timeField)
	if c.wholeOnly && strings.ContainsAny(text, ".,") && (fraction != "" || !strings.ContainsAny(text, "eE")) {
		return time.Time{}, c.needUnit()
	}
	if strings.Contains(text, "E") && displayed.MatchString(text) {
		c.displayedRows++
	}
	n, err := strconv.ParseInt(whole, 10, 64)
	if err != nil || n >= math.MaxInt64/int64(c.unit.length) {
		return time.Time{}, c.tooLong()
	}
	// Integer steps keep every digit down to the nanosecond.
	nanos := n * int64(c.unit.length)
	place := int64(c.unit.length)
	for i := 0; i < len(fraction) && place > 0; i++ {
		place /= 10
		nanos += int64(fraction[i]-'0') * place
	}
	return time.Unix(0, nanos), nil
}

func (c *clock) checkPrecision() error {
	if c.rows > 1 && c.displayedRows == c.rows {
		return errors.New("every time is written like 1.7E+12, so a spreadsheet has rounded them: " +
			"export them again with all their digits")
	}
	return nil
}

// coarseStep names the step of a clock that cannot tell close arrivals apart.
func (c *clock) coarseStep() string {
	if c.rows < 2 {
		return ""
	}
	return map[time.Duration]string{time.Minute: "minute", time.Second: "second"}[c.step]
}
