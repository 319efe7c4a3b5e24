package text

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Page is a report for a terminal. No text that it is given can steer one.
type Page struct{ text strings.Builder }

func (p *Page) String() string { return p.text.String() }

// Line adds a line.
func (p *Page) Line(format string, args ...any) {
	p.text.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
}

// Table adds rows in columns, after an empty line.
func (p *Page) Table(rows [][]string) {
	p.Line("")
	for line := range strings.Lines(Columns(rows, 2)) {
		p.Line("%s", strings.TrimRight(line, " \n"))
	}
}

// Columns aligns the cells of neighbouring rows, gap spaces apart.
func Columns(rows [][]string, gap int) string {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, gap, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell, "")
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // a Builder takes anything
	}
	_ = columns.Flush()
	return table.String()
}

// Print writes the page.
func (p *Page) Print(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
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
