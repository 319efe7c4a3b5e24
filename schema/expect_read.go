package schema

import (
	"fmt"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/token"
)

// An expectation is a file of constraints on #Outcome, read for one set of tasks.
type expectation struct {
	tasks     []string
	want      cue.Value
	clauses   []clause
	probes    samples
	hasHidden bool

	problems Problems
	// placed holds the fields whose place in #Outcome is known.
	placed map[*ast.Field]bool
	// active holds the expressions being read, since references may form a cycle.
	active map[ast.Node]bool
}

// A clause is one place where the file constrains a field.
type clause struct {
	field string
	line  int
	text  string
	expr  ast.Expr
}

// anyTask stands in a clause's field for a computed task ID.
const anyTask = "\x00"

func (c clause) covers(field string) bool {
	before, after, computed := strings.Cut(c.field, anyTask)
	if !computed {
		return c.field == field
	}
	return strings.HasPrefix(field, before) && strings.HasSuffix(field, after) &&
		(after != "" || !strings.Contains(field[len(before):], "."))
}

// standalone evaluates an expression by itself, which fails if it refers to anything.
func standalone(expr ast.Expr) cue.Value {
	src, _ := format.Node(expr) // It was parsed, so it prints.
	return cuecontext.New().CompileBytes(src, cue.InferBuiltins(true))
}

// spell prints an expression on one line.
func spell(expr ast.Expr) string {
	src, _ := format.Node(expr)
	return strings.Join(strings.Fields(string(src)), " ")
}

func readExpectation(filename string, src []byte, tasks []string) (*expectation, Problems) {
	text, problems := cleanText(src)
	if problems != nil {
		return nil, problems
	}
	file, problems := parseCUE(filename, text)
	if problems != nil {
		return nil, problems
	}
	e := &expectation{tasks: tasks, placed: map[*ast.Field]bool{}, active: map[ast.Node]bool{}}

	root := &ast.StructLit{Elts: file.Decls}
	e.read(root, theSchema().outcome, "")
	file.Decls = root.Elts
	e.rewrite(file)
	if e.problems != nil {
		return nil, e.problems
	}

	e.want = cuecontext.New().BuildFile(file)
	if e.want.Err() == nil && e.want.IncompleteKind()&cue.StructKind == 0 {
		return nil, Problems{{Line: 1, Message: theSchema().outcome.want}}
	}
	if err := e.want.Validate(); err != nil {
		problems = cueProblems(filename, err)
		for i, p := range problems {
			problems[i].Line = max(1, p.Line)
			problems[i].Message = readable(p.Message)
		}
		return nil, problems
	}
	return e, nil
}

func (e *expectation) refuse(at ast.Node, field, format string, args ...any) {
	field = strings.ReplaceAll(field, anyTask, "*")
	e.problems = append(e.problems, Problem{Line: at.Pos().Line(), Field: field, Message: fmt.Sprintf(format, args...)})
}

// namesIn returns the fields that a struct of spec n can have.
func (e *expectation) namesIn(n *spec) []string {
	if n.entry != nil {
		return e.tasks
	}
	return n.names()
}

// refusal says why a struct of spec n can have no field of that name, or returns "".
func (e *expectation) refusal(n *spec, name string) string {
	switch {
	case n.field(name) == nil:
		return n.unknown(name)
	case n.entry == nil || slices.Contains(e.tasks, name):
		return ""
	case len(e.tasks) == 0:
		return "unknown task; none was submitted"
	}
	return "unknown task; those submitted are " + abridge(strings.Join(e.tasks, ", "))
}

// read checks the names and values in node, which constrains a struct of spec
// n. It reads the text, because evaluation drops a misspelling in a branch not taken.
func (e *expectation) read(node ast.Node, n *spec, path string) {
	if e.active[node] || len(e.clauses) > maxValues {
		return
	}
	e.active[node] = true
	defer delete(e.active, node)

	body, ok := node.(*ast.StructLit)
	if !ok {
		for _, part := range parts(node) {
			e.read(part, n, path)
		}
		return
	}
	for _, decl := range body.Elts {
		field, ok := decl.(*ast.Field)
		if !ok {
			if _, isLet := decl.(*ast.LetClause); !isLet {
				e.read(decl, n, path)
			}
			continue
		}
		if isHidden(field) || !field.Pos().IsValid() {
			continue
		}
		e.placed[field] = true
		for _, name := range e.namesOf(field, n, path) {
			e.readField(field, n.field(name), join(path, name))
			// A pattern is silent about a field that is absent, so name each one that it matches.
			if pattern(field) != nil && n.entry == nil {
				body.Elts = append(body.Elts, &ast.Field{Label: ast.NewString(name), Value: ast.NewIdent("_")})
			}
		}
	}
}

// namesOf returns the fields of n that a label stands for.
func (e *expectation) namesOf(field *ast.Field, n *spec, path string) []string {
	if name, _, err := ast.LabelName(field.Label); err == nil && pattern(field) == nil {
		if why := e.refusal(n, name); why != "" {
			e.refuse(field, join(path, name), "%s", why)
			return nil
		}
		return []string{name}
	}
	expr := pattern(field)
	if expr == nil {
		if n.entry != nil {
			return []string{anyTask}
		}
		return nil
	}
	filter := standalone(expr)
	if filter.Err() != nil {
		e.refuse(field, path, "write the pattern [%s] without references", spell(expr))
		return nil
	}
	names := slices.DeleteFunc(slices.Clone(e.namesIn(n)), func(name string) bool {
		return satisfies(filter, name) != nil
	})
	if len(names) == 0 {
		e.refuse(field, path, "the pattern [%s] matches none of %s, so it constrains nothing",
			spell(expr), abridge(fmt.Sprint(e.namesIn(n))))
	}
	return names
}

func (e *expectation) readField(field *ast.Field, n *spec, path string) {
	e.clauses = append(e.clauses, clause{
		field: path,
		line:  field.Pos().Line(),
		text:  spell(field.Value),
		expr:  field.Value,
	})
	if n.isStruct {
		e.read(field.Value, n, path)
		return
	}
	// A misspelt word in `!= "acepted"`, or in one branch of several, would never show.
	for _, lit := range e.operands(field.Value) {
		if word, ok := stringLiteral(lit); ok && n.item == nil && !n.accepts(word) {
			e.refuse(lit, path, "%s, got %q", n.want, word)
		}
	}
}

// operands returns the values that an expression offers, excludes or bounds by,
// through any references. A regular expression match is one operand.
func (e *expectation) operands(node ast.Node) (found []ast.Node) {
	if e.active[node] {
		return nil
	}
	e.active[node] = true
	defer delete(e.active, node)

	inner := parts(node)
	switch x := node.(type) {
	case *ast.UnaryExpr:
		if x.Op == token.MAT || x.Op == token.NMAT {
			inner = nil
		}
	case *ast.BinaryExpr:
		if x.Op != token.AND && x.Op != token.OR {
			inner = nil
		}
	}
	if inner == nil {
		return []ast.Node{node}
	}
	for _, part := range inner {
		found = append(found, e.operands(part)...)
	}
	return found
}

// pattern returns the filter of a field such as `[=~"^t"]: ...`, or nil.
func pattern(field *ast.Field) ast.Expr {
	label := ast.Node(field.Label)
	if alias, ok := label.(*ast.Alias); ok {
		label = alias.Expr
	}
	list, ok := label.(*ast.ListLit)
	if !ok || len(list.Elts) != 1 {
		return nil
	}
	if alias, ok := list.Elts[0].(*ast.Alias); ok {
		return alias.Expr
	}
	return list.Elts[0]
}

func isHidden(field *ast.Field) bool {
	name, isIdent, _ := ast.LabelName(field.Label)
	return isIdent && strings.IndexAny(name, "_#") == 0
}
