package tabular

import "regexp"

// A Stray is a value in a watched column that no field reads.
type Stray struct{ Column, Text string }

// countInText allows for Python's quotes. It wants a count's name, since the text may be a prompt.
var countInText = regexp.MustCompile(`(?i)["']([\w.]{0,40}(?:token|input)[\w.]{0,40})["']\s*:\s*(\d+)`)

// Strays lists those of the current record. The next record overwrites them.
func (r *Reader) Strays() []Stray { return r.strays }

func (r *Reader) watches(column string) bool {
	return r.spec.Watch != nil && r.spec.Watch(Fold(column))
}

// findStrays searches an object whose fields cannot be read.
func (r *Reader) findStrays(column, text string) {
	for _, found := range countInText.FindAllStringSubmatch(text, -1) {
		if r.watches(found[1]) {
			r.strays = append(r.strays, Stray{column + "." + found[1], found[2]})
		}
	}
}
