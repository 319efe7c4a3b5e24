package tabular

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// eitherMark is a number whose one mark may be decimal or may group thousands.
	eitherMark = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	exponent   = regexp.MustCompile(`^\d+([.,]\d+)?[eE][-+]?\d{1,2}$`)
	grouped    = regexp.MustCompile(`^[1-9]\d{0,2}(_\d{3})+$`)
	groupMarks = strings.NewReplacer(",", "_", ".", "_", " ", "_", "\u00a0", "_", "\u202f", "_", "'", "_", "’", "_")
)

// Count reads a field as a whole number from 0 to limit.
func (r *Reader) Count(field, limit int) (int, error) {
	whole, fraction, err := r.digits(field, true)
	if err != nil {
		return 0, err
	}
	if fraction != "" {
		return 0, r.Faultf(field, "is not a whole number: %s of one request are wanted, not an average",
			r.spec.Fields[field].What)
	}
	n, err := strconv.Atoi(whole)
	if err != nil || n > limit {
		return 0, r.Faultf(field, "is past the limit of %d: if that is the wrong column, set %s",
			limit, r.spec.Fields[field].Option)
	}
	return n, nil
}

// Digits reads a field as a number that is not negative, and returns its digits
// before and after the decimal mark, the latter without trailing zeros. Unlike
// a float64, they hold a Unix time to the nanosecond.
func (r *Reader) Digits(field int) (whole, fraction string, err error) {
	return r.digits(field, false)
}

func (r *Reader) digits(field int, count bool) (whole, fraction string, err error) {
	text := r.Text(field)
	if allDigits(text) {
		return text, "", nil
	}
	mark := byte('.')
	switch {
	case strings.HasPrefix(text, "-"):
		return "", "", r.notNumber(field, "is negative, or not a number")
	case strings.ContainsAny(text, "eE") && exponent.MatchString(text):
		n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		if err != nil {
			return "", "", r.notNumber(field, "is too large")
		}
		text = strconv.FormatFloat(n, 'f', -1, 64)
	case r.cells[field].number:
	case r.decimals[field] != 0:
		mark = r.decimals[field]
	default:
		mark, err = r.findDecimalMark(field, count)
		if err != nil {
			return "", "", err
		}
	}
	whole, fraction, _ = strings.Cut(text, string(mark))
	if !allDigits(whole) {
		if marked := groupMarks.Replace(whole); grouped.MatchString(marked) {
			whole = strings.ReplaceAll(marked, "_", "")
		} else if whole == "" && fraction != "" {
			whole = "0"
		}
	}
	if !allDigits(whole) || fraction != "" && !allDigits(fraction) {
		if strings.Trim(text, "0123456789.,") == "" && strings.ContainsAny(text, "0123456789") {
			return "", "", r.Faultf(field, "is not a number with %q as its decimal mark: fix it, or set %s",
				string(mark), r.spec.DecimalOption)
		}
		return "", "", r.notNumber(field, "is not a number")
	}
	return whole, strings.TrimRight(fraction, "0"), nil
}

func (r *Reader) notNumber(field int, cause string) error {
	return r.Faultf(field, "%s: fix or remove the row, or set %s if that is the wrong column",
		cause, r.spec.Fields[field].Option)
}

// findDecimalMark tells the mark from one value, and holds the rest of the
// column to it.
func (r *Reader) findDecimalMark(field int, count bool) (byte, error) {
	text := r.Text(field)
	last := strings.LastIndexAny(text, ".,")
	if last < 0 {
		return '.', nil
	}
	mark := text[last]
	if eitherMark.MatchString(text) {
		// Semicolons are how spreadsheets save where the comma is decimal.
		if r.delimiter != ';' && (count && mark == ',' || !count && mark == '.') {
			r.decimals[field] = '.'
			return '.', nil
		}
		return 0, r.Faultf(field, `may have a decimal mark or a thousands mark: set %s to the decimal mark, "." or ","`,
			r.spec.DecimalOption)
	}
	if strings.IndexByte(text, mark) < last {
		mark = '.' + ',' - mark // a mark that repeats groups thousands
	}
	r.decimals[field] = mark
	return mark, nil
}

func allDigits(text string) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return text != ""
}
