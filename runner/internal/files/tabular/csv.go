package tabular

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
)

// maxTitleLines is how many lines may stand above the header.
const maxTitleLines = 50

func newCSV(text io.Reader, delimiter rune) *csv.Reader {
	c := csv.NewReader(text)
	c.Comma = delimiter
	c.FieldsPerRecord = -1
	c.ReuseRecord = true
	// Trimming would swallow the empty cells of a tab-separated row.
	c.TrimLeadingSpace = delimiter != '\t'
	return c
}

// splitLine returns no cells for a line that is not CSV, such as a title.
func splitLine(line string, delimiter rune) []string {
	cells, err := newCSV(strings.NewReader(line), delimiter).Read()
	if err != nil {
		return nil
	}
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}

// A header is one reading of one line as column names.
type header struct {
	contest
	line      int
	delimiter rune
	names     []string
	positions []int // of each field's column, or -1
	message   int   // position of a column of nested JSON records, or -1
	unread    []unread
	score     int // how many required fields it names
}

func (r *Reader) readHeader(text string, line int, delimiter rune) header {
	n := len(r.cells)
	h := header{
		contest:   newContest(r.spec.Fields),
		line:      line,
		delimiter: delimiter,
		names:     splitLine(text, delimiter),
		positions: slices.Repeat([]int{-1}, n),
	}
	for position, name := range h.names {
		for _, m := range r.json.matches(name) {
			if h.enter(m.field, cell{column: name, rank: m.rank}) {
				h.positions[m.field] = position
			}
		}
	}
	for i, f := range r.spec.Fields {
		if f.Required && h.positions[i] >= 0 {
			h.score++
		}
	}
	h.message = slices.IndexFunc(h.names, func(name string) bool { return strings.EqualFold(name, insightsMessage) })
	if h.message < 0 && r.lacksRequired(h.best) {
		h.message = slices.Index(h.names, eventMessage)
	}
	return h
}

// findHeader takes the first line that names every required field, or failing
// that the one most like a header, so that the message can list its columns.
func (r *Reader) findHeader(lines []string) header {
	var best header
	for i, line := range lines {
		for _, delimiter := range ",;\t|" {
			h := r.readHeader(line, i+1, delimiter)
			if !r.lacksRequired(h.best) || h.message >= 0 {
				return h
			}
			if best.line == 0 || h.score > best.score || h.score == best.score && len(h.names) > len(best.names) {
				best = h
			}
		}
	}
	return best
}

// checkTitle refuses lines above the header that are records rather than a title.
func (r *Reader) checkTitle(lines []string, h header) error {
	for i, line := range lines[:h.line-1] {
		cells := splitLine(line, h.delimiter)
		numbers := 0
		for field, position := range h.positions {
			if position < 0 || position >= len(cells) || !r.spec.Fields[field].Required {
				continue
			}
			if _, err := strconv.ParseFloat(cells[position], 64); err == nil {
				numbers++
			}
		}
		if numbers > h.score/2 {
			r.line = i + 1
			return r.Errorf("this row of numbers stands above the header on line %d: "+
				"move the header up, or remove the row", h.line)
		}
	}
	return nil
}

func (r *Reader) startCSV(text *bufio.Reader, head string) error {
	lines := strings.SplitN(head, "\n", maxTitleLines+2)
	lines = lines[:min(len(lines), maxTitleLines+1)]
	h := r.findHeader(lines)
	if h.message < 0 && r.lacksRequired(h.best) && slices.ContainsFunc(lines, jsonInLine.MatchString) {
		r.line = 1
		return r.Errorf("text stands before the JSON records: remove it, " +
			"so that the file and each record start with { or [")
	}
	r.line = h.line
	r.names = h.names
	r.delimiter = h.delimiter
	if err := r.refuseTies(&h.contest); err != nil {
		return err
	}
	for i, f := range r.spec.Fields {
		if h.message < 0 && h.positions[i] < 0 && (f.Required || f.Column != "") {
			return r.Errorf("%s", r.noColumn(i))
		}
	}
	if err := r.checkTitle(lines, h); err != nil {
		return err
	}
	if _, err := text.Discard(min(len(head), len(strings.Join(lines[:h.line], "\n"))+1)); err != nil {
		return r.Errorf("%w", err)
	}
	columns := r.useColumns(&h)
	rows := newCSV(text, h.delimiter)
	width := len(withoutEmptyTail(h.names))
	r.read = func() error { return r.readRow(rows, &h, columns, width) }
	return nil
}

// A column is one of the best for its field.
type column struct {
	cell
	field, position int
}

// An unread column is of no field, but may be watched or hold JSON.
type unread struct {
	key      *key
	position int
}

func (r *Reader) readUnread(columns []unread, row []string) error {
	for _, c := range columns {
		text := strings.TrimSpace(row[c.position])
		switch {
		case strings.HasPrefix(text, "{"), c.key.leadsToField && strings.HasPrefix(text, "[{"):
			err := r.json.readCell(c.key, text)
			if err != nil {
				return err
			}
		case c.key.watched:
			r.strays = append(r.strays, Stray{c.key.path, text})
		}
	}
	return nil
}

func (r *Reader) useColumns(h *header) (columns []column) {
	for position, name := range h.names {
		if name != "" && position != h.message && !r.Reads(name) {
			h.unread = append(h.unread, unread{r.json.child(&r.json.root, []byte(name)), position})
		}
		for _, m := range r.json.matches(name) {
			if m.rank == h.best[m.field].rank {
				r.use(m.field)
				columns = append(columns, column{cell{column: name, rank: m.rank}, m.field, position})
			}
		}
	}
	return columns
}

func withoutEmptyTail(cells []string) []string {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func (r *Reader) readRow(rows *csv.Reader, h *header, columns []column, width int) error {
	var row []string
	filled := 0
	for filled == 0 {
		var err error
		row, err = rows.Read()
		if err != nil {
			return r.explainCSV(err, h)
		}
		line, _ := rows.FieldPos(0)
		r.line = h.line + line
		filled = len(withoutEmptyTail(row))
	}
	switch {
	case filled > width:
		return r.Errorf("the row has %d cells but the header has %d: "+
			"quote any value that contains %q, and name every column", filled, width, h.delimiter)
	case len(row) < width:
		return r.Errorf("the row that starts with %s has %d of the header's %d cells: "+
			"remove it if it is a note, or was cut short", quote(row[0]), len(row), width)
	case slices.Equal(row, h.names):
		return r.Errorf("the header appears again, as if files were joined: " +
			"remove this line if their rows share one clock")
	}
	for _, c := range columns {
		c.text = strings.TrimSpace(row[c.position])
		best := &r.cells[c.field]
		if best.rank == unmatched {
			*best = c.cell
		} else if !r.spec.Fields[c.field].Ties.settle(best, c.cell) {
			return r.refuseTie(c.field, best.column, c.column)
		}
	}
	err := r.readUnread(h.unread, row)
	if err != nil || h.message < 0 {
		return err
	}
	return r.json.readMessage(row[h.message])
}

func (r *Reader) explainCSV(err error, h *header) error {
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
		r.line = h.line + syntax.StartLine
		return r.Errorf("%w", syntax.Err)
	}
	r.line++
	return r.Errorf("%w", err)
}
