package text

import (
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Page is a report for a terminal. No text that it is given can steer one.
type Page struct{ text strings.Builder }

func (p *Page) String() string { return p.text.String() }

// Printable keeps text from steering a terminal. Of the control characters, only newlines and tabs stay.
func Printable(text string) string { return printable(text, "\n\t") }

// bareControl matches the control characters that JSON need not escape.
var bareControl = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

// PrintableJSON escapes all of a document's control characters, which leaves its values as they were.
func PrintableJSON(document string) string {
	return bareControl.ReplaceAllStringFunc(document, func(control string) string { return fmt.Sprintf(`\u%04x`, []rune(control)[0]) })
}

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
	p.text.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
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
