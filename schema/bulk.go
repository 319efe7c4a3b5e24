package schema

import (
	"fmt"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
)

// Limits on a charter with its aliases and references expanded. CUE's time to vet
// a list or a struct grows with the square of its length. docs/charter.md prints them.
const (
	maxItems       = 10_000
	maxStructItems = 2_000
	maxFields      = 10_000
	maxTextBytes   = 4 << 20
)

// bulk measures a charter before the schema is applied to it. Defaults add fields
// but no list entries, so a charter that loads can still be changed by [Charter.Set].
type bulk struct {
	values, items, structItems, textBytes int
	// fields counts those of the widest struct.
	fields int
}

// excess names the limit that has been passed, or is empty.
func (b *bulk) excess() string {
	switch {
	case b.structItems > maxStructItems:
		return fmt.Sprintf("more than %d structs in its lists, such as mix entries and phases; "+
			"merge some, or use a trace", maxStructItems)
	case b.items > maxItems:
		return fmt.Sprintf("more than %d entries in its lists; give a sample of the sizes, or use a trace", maxItems)
	case b.fields > maxFields:
		return fmt.Sprintf("more than %d fields in one struct", maxFields)
	case b.values > maxValues:
		return fmt.Sprintf("more than %d values", maxValues)
	case b.textBytes > maxTextBytes:
		return fmt.Sprintf("more than %d MiB of text", maxTextBytes>>20)
	}
	return ""
}

func (b *bulk) problems(line int) Problems {
	if b.excess() == "" {
		return nil
	}
	return Problems{{Line: line, Message: "the charter has " + b.excess()}}
}

// checkWritten refuses what is too large as it is written, at the line where it becomes so. It lets spare entries by.
func checkWritten(root ast.Node, spare int) (problems Problems) {
	b := bulk{items: -spare, structItems: -spare}
	ast.Walk(root, func(node ast.Node) bool {
		if problems != nil {
			return false
		}
		switch x := node.(type) {
		case *ast.Field:
			b.values++
		case *ast.BasicLit:
			b.textBytes += len(x.Value)
		case *ast.StructLit:
			b.fields = max(b.fields, len(x.Elts))
		case *ast.CallExpr:
			b.items += rangeLength(x)
		case *ast.ListLit:
			b.items += len(x.Elts)
			for _, item := range x.Elts {
				if _, isStruct := item.(*ast.StructLit); isStruct {
					b.structItems++
				}
			}
		}
		if b.excess() != "" {
			problems = b.problems(node.Pos().Line())
		}
		return problems == nil
	}, nil)
	return problems
}

// rangeLength is that of a list.Range of plain numbers, which takes CUE too long to make and then
// count. It is 0 for any other call.
func rangeLength(call *ast.CallExpr) int {
	function, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || fmt.Sprint(function.Sel) != "Range" || len(call.Args) != 3 {
		return 0
	}
	var numbers [3]float64
	for i, arg := range call.Args {
		number, ok := arg.(*ast.BasicLit)
		if !ok {
			return 0
		}
		numbers[i], _ = cuecontext.New().BuildExpr(number).Float64() // CUE itself refuses anything else
	}
	start := numbers[0]
	limit := numbers[1]
	step := numbers[2]
	if step <= 0 || limit <= start {
		return 0
	}
	return int(min((limit-start)/step, maxItems+1))
}

// checkComputed refuses what CUE's references and comprehensions make too large.
func checkComputed(v cue.Value) Problems {
	var b bulk
	passedAt := b.add(v, 0)
	problems := b.problems(0)
	if problems != nil {
		for _, selector := range passedAt.Path().Selectors() {
			problems[0].Field = join(problems[0].Field, abridge(selector.String()))
		}
	}
	return problems
}

// add counts v until a limit is passed, and returns the value in which that happened.
func (b *bulk) add(v cue.Value, depth int) cue.Value {
	b.values++
	if text, err := v.String(); err == nil {
		b.textBytes += len(text)
	}
	// A struct with a fault in it has no kind, and must be counted all the same.
	items, notList := v.List()
	parts := &items
	if notList != nil {
		parts, _ = v.Fields()
	}
	for n := 1; depth <= maxNesting && parts != nil && parts.Next(); n++ {
		if notList != nil {
			b.fields = max(b.fields, n)
			b.textBytes += len(parts.Selector().String())
		} else {
			b.items++
		}
		if notList == nil && parts.Value().IncompleteKind() == cue.StructKind {
			b.structItems++
		}
		if b.excess() != "" {
			return v
		}
		passedAt := b.add(parts.Value(), depth+1)
		if b.excess() != "" {
			return passedAt
		}
	}
	return v
}
