package tabular

import (
	"fmt"
	"strings"
	"unicode"
)

// A Field is one value wanted from every record, and the columns that may hold
// it. Names are compared after Fold; a nested JSON value is named by its dotted path.
type Field struct {
	What   string // for messages: "the input tokens"
	Option string // how the user sets Column
	Column string // the user's choice, which replaces the names below
	// Names are the usual column names; two of them in one file are ambiguous.
	// Inner are paths deeper in a record, and Fallbacks are vaguer names. Each
	// list counts only where none of those before it is present.
	Names, Inner, Fallbacks []string
	Required                bool
	Ties                    Ties
}

// Ties says what becomes of two columns that match a field equally well.
type Ties uint8

const (
	// Refuse takes them for an ambiguity.
	Refuse Ties = iota
	// Agree allows them where they have one value, or only one has any.
	Agree
	// First takes the first that has a value.
	First
)

// rank orders the ways in which a column can match a field; higher is better.
type rank uint8

const (
	unmatched rank = iota
	byFallback
	byInner
	byName
	byExactName
)

// Fold drops what people vary in a column's name: case, spaces and punctuation.
func Fold(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return unicode.ToLower(c)
		}
		return -1
	}, name)
}

type match struct {
	field int
	rank  rank
}

// A matcher maps folded column names to the fields that they may hold.
type matcher struct {
	fields []Field
	byName map[string][]match
}

func newMatcher(fields []Field) matcher {
	m := matcher{fields, map[string][]match{}}
	add := func(field int, how rank, names ...string) {
		for _, name := range names {
			name = Fold(name)
			if known := m.byName[name]; len(known) == 0 || known[len(known)-1].field != field {
				m.byName[name] = append(known, match{field, how})
			}
		}
	}
	for i, f := range fields {
		if f.Column != "" {
			add(i, byName, f.Column)
			continue
		}
		add(i, byName, f.Names...)
		add(i, byInner, f.Inner...)
		add(i, byFallback, f.Fallbacks...)
	}
	return m
}

func (m matcher) matches(column string) []match {
	if column == "" {
		return nil
	}
	var found []match
	for _, match := range m.byName[Fold(column)] {
		if m.fields[match.field].Column == column {
			match.rank = byExactName
		}
		found = append(found, match)
	}
	return found
}

// leadsToField reports whether a JSON object at this path can hold a field.
func (m matcher) leadsToField(path string) bool {
	path = Fold(path)
	for name := range m.byName {
		if len(name) > len(path) && strings.HasPrefix(name, path) {
			return true
		}
	}
	return false
}

// A contest finds the best column for each field, and any that is as good.
type contest struct {
	fields []Field
	best   []cell
	rivals []string
}

func newContest(fields []Field) contest {
	return contest{fields, make([]cell, len(fields)), make([]string, len(fields))}
}

// enter reports whether c is now the best for the field.
func (t *contest) enter(field int, c cell) bool {
	best := &t.best[field]
	if c.rank == best.rank && !t.fields[field].Ties.settle(best, c) {
		t.rivals[field] = c.column
	}
	if c.rank <= best.rank {
		return false
	}
	*best = c
	t.rivals[field] = ""
	return true
}

// settle leaves in best the cell to keep, and reports whether the tie is allowed.
func (t Ties) settle(best *cell, c cell) bool {
	if t == Refuse {
		return false
	}
	if best.text == "" && c.text != "" {
		*best = c
	}
	return t == First || c.text == "" || c.text == best.text
}

func (r *Reader) refuseTies(t *contest) error {
	for i, rival := range t.rivals {
		if rival != "" {
			return r.refuseTie(i, t.best[i].column, rival)
		}
	}
	return nil
}

func (r *Reader) refuseTie(field int, column, rival string) error {
	f := &r.spec.Fields[field]
	switch {
	case rival == column:
		return r.Errorf("two columns are called %q: rename or remove one", rival)
	case f.Option != "":
		return r.Errorf("both %q and %q could hold %s: set %s to one of them", column, rival, f.What, f.Option)
	}
	return r.Errorf("both %q and %q could hold %s: rename or remove one", column, rival, f.What)
}

func (r *Reader) lacksRequired(cells []cell) bool {
	for i := range cells {
		if cells[i].rank == unmatched && r.spec.Fields[i].Required {
			return true
		}
	}
	return false
}

func (r *Reader) noColumn(field int) string {
	const listed = 20
	var names []string
	for _, name := range r.names[:min(len(r.names), listed)] {
		names = append(names, quote(name))
	}
	if len(r.names) > listed {
		names = append(names, "...")
	}
	f := r.spec.Fields[field]
	if f.Column != "" {
		return fmt.Sprintf("no column is called %q, as %s says; the columns are %s",
			f.Column, f.Option, strings.Join(names, ", "))
	}
	return fmt.Sprintf("found no column for %s among %s: set %s to its name in the header",
		f.What, strings.Join(names, ", "), f.Option)
}
