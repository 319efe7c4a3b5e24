package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/token"
)

// sortable spells a duration so that CUE, which compares strings letter by
// letter, compares by value. As written, "10s" would be less than "5s".
func sortable(d time.Duration) string { return fmt.Sprintf("%019dns", d) }

var sortableText = regexp.MustCompile(`\d{19}ns`)

// readable undoes sortable within a message.
func readable(text string) string {
	return sortableText.ReplaceAllStringFunc(text, func(match string) string {
		d, _ := time.ParseDuration(match)
		return d.String()
	})
}

// rewrite closes the gaps between what a file seems to say and what CUE would
// make of it, and collects its literals as samples.
func (e *expectation) rewrite(file *ast.File) {
	var visit func(node ast.Node, isText bool)
	visit = func(node ast.Node, isText bool) {
		ast.Walk(node, func(node ast.Node) bool {
			switch x := node.(type) {
			case *ast.ImportDecl:
				return false
			case *ast.Field:
				e.rewriteField(x)
				visit(x.Value, labelName(x) == "text" || labelName(x) == "errors")
				return false
			case *ast.Ident:
				// `#Outcome & {...}` adds nothing to the checks here.
				if x.Node == nil && (x.Name == "#Outcome" || x.Name == "#TaskOutcome") {
					x.Name = "_"
				}
			case *ast.BasicLit:
				e.rewriteLiteral(x, isText)
			}
			return true
		}, nil)
	}
	visit(file, false)
}

func (e *expectation) rewriteField(field *ast.Field) {
	// An optional field would pass when it was not observed.
	field.Constraint = token.ILLEGAL
	e.hasHidden = e.hasHidden || isHidden(field)

	if pattern(field) != nil && !e.placed[field] {
		e.refuse(field, "", "cannot tell which fields this pattern stands for; write it where it applies")
	}
	if labelName(field) != "elapsed" {
		return
	}
	for _, operand := range e.operands(field.Value) {
		switch x := operand.(type) {
		case *ast.BasicLit:
			continue
		case *ast.SelectorExpr:
			if name, _, _ := ast.LabelName(x.Sel); name == "elapsed" {
				continue
			}
		case *ast.Ident:
			if x.Name == "_" || x.Name == "string" {
				continue
			}
		}
		e.refuse(field, "elapsed", `takes only plain durations, such as "1.5s" or <"5s"; compute with elapsedMs`)
	}
}

func (e *expectation) rewriteLiteral(lit *ast.BasicLit, isText bool) {
	if text, ok := stringLiteral(lit); ok {
		if d, err := time.ParseDuration(text); err == nil && d >= 0 && !isText {
			lit.Value = strconv.Quote(sortable(d))
			e.probes.durations = append(e.probes.durations, d, d+1, max(0, d-1))
		} else {
			e.probes.words = append(e.probes.words, text)
		}
		return
	}
	if lit.Kind != token.INT && lit.Kind != token.FLOAT {
		return
	}
	if number, err := standalone(lit).Float64(); err == nil && number < 1<<53 {
		// CUE holds 1500.0 to differ from 1500.
		if number == math.Trunc(number) {
			lit.Kind = token.INT
			lit.Value = strconv.FormatInt(int64(number), 10)
		}
		e.probes.numbers = append(e.probes.numbers, int64(number), int64(number)+1)
	}
}

// samples are a file's own literals: the values at which its verdict may turn.
type samples struct {
	numbers   []int64
	durations []time.Duration
	words     []string

	byField map[*spec][]any
}

// of returns valid values for a leaf of #Outcome: extremes, then the file's own.
func (s *samples) of(n *spec) []any {
	if values, ok := s.byField[n]; ok {
		return values
	}
	var values []any
	switch n.name {
	case "disposition", "reason":
		for _, word := range strings.Fields(strings.ReplaceAll(n.want, ",", "")) {
			if word != "want" && word != "or" {
				values = append(values, word)
			}
		}
	case "elapsed":
		for _, d := range append([]time.Duration{math.MaxInt64, 0}, s.durations...) {
			values = append(values, sortable(d))
		}
	case "text":
		for _, word := range append([]string{"", "\n?"}, s.words...) {
			values = append(values, word)
		}
	case "errors":
		values = []any{[]any{}, slices.Repeat([]any{"?"}, 20)}
		for _, word := range s.words {
			values = append(values, []any{word})
		}
	default:
		numbers := append([]int64{1 << 53, 0, 1}, s.numbers...)
		if n.name == "free" {
			numbers = append(numbers, -1<<53)
		}
		for _, number := range numbers {
			values = append(values, json.Number(strconv.FormatInt(number, 10)))
		}
	}
	if s.byField == nil {
		s.byField = map[*spec][]any{}
	}
	s.byField[n] = values
	return values
}

// rounds returns how many picks it takes to try every sample of every leaf.
func (s *samples) rounds() (most int) {
	outcome := theSchema().outcome
	for _, leaf := range append(slices.Clone(outcome.field("tasks").entry.fields),
		outcome.field("allocation").fields...) {
		most = max(most, len(s.of(leaf)))
	}
	return most
}
