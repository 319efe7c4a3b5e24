// Package tabular reads named fields from CSV and JSON records as people really
// save them: gzipped or not, with a byte-order mark, any common delimiter, or a
// title above the header. Where a file can be read in two ways it stops with the
// file, the line and the option that settles it.
package tabular

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Limits on one file. Both count bytes after decompression.
const (
	MaxRecordBytes = 4 << 20
	MaxFileBytes   = 4 << 30
)

// Spec says what to read.
type Spec struct {
	Fields []Field
	// Decimal is the decimal mark of numbers written as text: ".", "," or, to
	// learn it from the file, empty. DecimalOption is how the user sets it.
	Decimal, DecimalOption string
	// Watch picks, by folded name, the columns of no field that [Reader.Strays] reports. It may be nil.
	Watch func(folded string) bool
}

// A Reader yields one record at a time. Fields are addressed by their index in
// Spec.Fields; nothing else of a record is kept. It is for one goroutine.
type Reader struct {
	name   string
	spec   Spec
	source *source
	read   func() error // fills cells and line, or returns io.EOF
	json   *jsonFields
	// names lists the columns of the header, or of the first JSON record.
	names     []string
	delimiter rune // 0 for JSON
	cells     []cell
	used      []int    // the fields that some column matches, so that the others cost a record nothing
	columns   []string // the column that each field was found in, once seen
	decimals  []byte   // each field's decimal mark, once known
	strays    []Stray
	line      int
	err       error
}

type cell struct {
	column, text string
	rank         rank
	number       bool // a JSON number, whose spelling is beyond doubt
}

// NewReader reads src up to its first record. Messages call the file name.
func NewReader(name string, src io.Reader, spec Spec) (*Reader, error) {
	n := len(spec.Fields)
	r := &Reader{name: name, spec: spec, cells: make([]cell, n), columns: make([]string, n), decimals: make([]byte, n)}
	switch spec.Decimal {
	case "":
	case ".", ",":
		for i := range r.decimals {
			r.decimals[i] = spec.Decimal[0]
		}
	default:
		return nil, fmt.Errorf(`%s is %q: want "." or ","`, spec.DecimalOption, spec.Decimal)
	}
	var err error
	r.source, err = newSource(src)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	text := bufio.NewReaderSize(r.source, headBytes)
	peeked, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r.json = newJSONFields(r)
	switch head := string(peeked); {
	case strings.TrimSpace(head) == "":
		return nil, fmt.Errorf("%s: the file is empty", name)
	case strings.Contains(head, "\x00"):
		return nil, fmt.Errorf("%s: not CSV or JSON text: save a workbook, "+
			"an archive or UTF-16 without a byte-order mark as UTF-8 CSV", name)
	case pageStart.MatchString(head):
		r.startPages(text)
	case stampedStart.MatchString(head):
		r.startStamped(text)
	case jsonStart.MatchString(head):
		r.startJSON(text)
	default:
		if err := r.startCSV(text, head); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Next moves to the next record, skipping empty ones. After false, see Err.
func (r *Reader) Next() bool {
	if r.err != nil {
		return false
	}
	r.err = errNoRecord
	for errors.Is(r.err, errNoRecord) {
		for _, i := range r.used {
			r.cells[i] = cell{}
		}
		r.strays = r.strays[:0]
		r.err = r.read()
		r.source.recordBytes = 0
	}
	if r.err == nil {
		r.err = r.bindColumns()
	}
	return r.err == nil
}

func (r *Reader) use(field int) {
	if !slices.Contains(r.used, field) {
		r.used = append(r.used, field)
	}
}

// bindColumns holds every record to the required columns of those before it,
// since another name may mean another unit.
func (r *Reader) bindColumns() error {
	for _, i := range r.used {
		now := r.cells[i].column
		before := r.columns[i]
		if now == "" || now == before {
			continue
		}
		if f := &r.spec.Fields[i]; f.Required && before != "" && Fold(now) != Fold(before) {
			return r.Errorf("%s is in %q here but in %q above: give it one name throughout, or set %s to one of them",
				f.What, now, before, f.Option)
		}
		r.columns[i] = now
	}
	return nil
}

// Err reports why Next stopped, or nil at the end of a sound file.
func (r *Reader) Err() error {
	if !errors.Is(r.err, io.EOF) {
		return r.err
	}
	// JSON records may omit a field, so a misspelt option shows only now.
	for i, f := range r.spec.Fields {
		if f.Column != "" && r.columns[i] == "" && r.names != nil {
			return fmt.Errorf("%s: %s", r.name, r.noColumn(i))
		}
	}
	return nil
}

// Line is the line on which the current record starts, counted from 1.
func (r *Reader) Line() int { return r.line }

// Names lists the header's columns, or the first JSON record's.
func (r *Reader) Names() []string { return r.names }

// Has reports whether Names has each of the folded names.
func (r *Reader) Has(folded ...string) bool {
	for _, want := range folded {
		if !slices.ContainsFunc(r.names, func(name string) bool { return Fold(name) == want }) {
			return false
		}
	}
	return true
}

// Reads reports whether a column's name is one of those of some field.
func (r *Reader) Reads(column string) bool { return len(r.json.matches(column)) > 0 }

// Column names the column that holds a field; it is empty until one is seen.
func (r *Reader) Column(field int) string { return r.columns[field] }

// Text is a field's value without surrounding space, or empty if it has none.
// It shares memory with the whole record: clone what is to be kept.
func (r *Reader) Text(field int) string { return r.cells[field].text }

// Errorf makes an error that names the file and the current line.
func (r *Reader) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", r.name, r.line, fmt.Errorf(format, args...))
}

// Faultf makes an error about a field's value, which the format goes on to
// describe ("is negative"). For an absent value it says that instead.
func (r *Reader) Faultf(field int, format string, args ...any) error {
	switch {
	case r.columns[field] == "":
		return r.Errorf("%s", r.noColumn(field))
	case r.Text(field) == "":
		return r.Errorf("column %q has no value: fill in %s or remove the row",
			r.columns[field], r.spec.Fields[field].What)
	}
	return r.Errorf("%s in column %q %s", quote(r.Text(field)), r.columns[field], fmt.Sprintf(format, args...))
}

// quote shows a value unless it is long enough to be a prompt.
func quote(value string) string {
	if len(value) > 48 {
		return fmt.Sprintf("a text of %d bytes", len(value))
	}
	return strconv.Quote(value)
}
