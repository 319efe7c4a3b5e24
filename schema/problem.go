package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	cueerrors "cuelang.org/go/cue/errors"
	"github.com/agnivade/levenshtein"
)

// Problem is one fault in a user's input. File, Line and Field are empty where they do not apply.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// String returns "file:line: field: message".
func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += ":" + strconv.Itoa(p.Line)
	}
	parts := slices.DeleteFunc([]string{place, p.Field, p.Message}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ")
}

// Problems is every fault that was found in one input, in the order of its lines.
type Problems []Problem

// Error returns one line for each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

func (ps *Problems) add(field, format string, args ...any) {
	*ps = append(*ps, Problem{Field: field, Message: fmt.Sprintf(format, args...)})
}

// in names the file that the problems are in, and sorts them.
func (ps Problems) in(file string) Problems {
	for i := range ps {
		ps[i].File = file
	}
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Field, b.Field))
	})
	return slices.Compact(ps)
}

// cueProblems passes on CUE's own errors, each with its first line in file.
func cueProblems(file string, err error) Problems {
	var problems Problems
	for _, e := range cueerrors.Errors(err) {
		format, args := e.Msg()
		message := cmp.Or(fmt.Sprintf(format, args...), e.Error())
		if strings.Contains(message, "errors in empty disjunction") {
			continue // Only a heading for those that follow.
		}
		p := Problem{Field: strings.Join(e.Path(), "."), Message: strings.Join(strings.Fields(message), " ")}
		for _, pos := range cueerrors.Positions(e) {
			if pos.Filename() == file {
				p.Line = pos.Line()
				break
			}
		}
		problems = append(problems, p)
	}
	if problems == nil {
		problems.add("", "%v", err)
	}
	return problems
}

// join extends a dotted path.
func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// within reports whether path is root, or lies below it.
func within(path, root string) bool {
	return path == root || strings.HasPrefix(path, root+".")
}

// abridge keeps a user's value from swamping a message.
func abridge(text string) string {
	const most = 80
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return text
}

// nearest returns the name that word is most likely a misspelling of, or "".
func nearest(word string, names []string) string {
	word = strings.ToLower(abridge(word))
	best := ""
	least := max(1, (len(word)+1)/3) + 1
	for _, name := range names {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(name)); d < least {
			best = name
			least = d
		}
	}
	return best
}
