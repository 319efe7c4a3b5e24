package schema

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
	"cuelang.org/go/cue/literal"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"
)

// Source is the text of schema.cue.
//
//go:embed schema.cue
var Source string

const (
	schemaFile    = "<schema>"
	schemaPackage = "schema"
)

// compiled is schema.cue, evaluated and outlined.
type compiled struct {
	ctx         *cue.Context
	value       cue.Value
	definitions map[string]ast.Expr
	// document is a whole charter file, and charter its one field.
	document, charter, outcome *spec
}

var theSchema = sync.OnceValue(func() *compiled {
	file, err := parser.ParseFile(schemaFile, Source, parser.ParseComments)
	if err != nil {
		panic(err)
	}
	ctx := cuecontext.New()
	s := &compiled{ctx: ctx, value: ctx.BuildFile(file), definitions: map[string]ast.Expr{}}
	for _, decl := range file.Decls {
		if field, ok := decl.(*ast.Field); ok && strings.HasPrefix(labelName(field), "#") {
			s.definitions[labelName(field)] = field.Value
		}
	}
	s.charter = s.outline(ast.NewIdent("#Charter"))
	s.outcome = s.outline(ast.NewIdent("#Outcome"))
	s.charter.name = "charter"
	s.charter.required = true
	s.document = &spec{isStruct: true, fields: []*spec{s.charter}}
	return s
})

// A spec outlines one field of the schema. CUE says whether a value is valid;
// the outline lets us say where and why it is not, for many faults at once.
type spec struct {
	name, doc          string
	required, optional bool
	// preset is the default, in CUE.
	preset string
	// want describes a valid value, in the words of the schema's error().
	want string
	// definition names the struct that fields come from.
	definition string

	isStruct bool
	fields   []*spec
	rules    []rule
	// key and entry describe a struct with free names, and item a list.
	key, entry, item *spec

	value func() cue.Value
}

// A rule is a hidden field that ties field to the others that it reads.
type rule struct {
	field    string
	reads    []string
	messages []string
}

func (s *compiled) outline(expr ast.Expr) *spec {
	n := &spec{value: sync.OnceValue(func() cue.Value {
		if name, ok := expr.(*ast.Ident); ok && s.definitions[name.Name] != nil {
			return s.value.LookupPath(cue.MakePath(cue.Def(name.Name)))
		}
		return s.ctx.CompileString(sourceOf(expr), cue.Scope(s.value), cue.InferBuiltins(true))
	})}
	s.describe(n, expr)
	return n
}

// describe adds to n what expr says. It knows only the forms that schema.cue uses.
func (s *compiled) describe(n *spec, expr ast.Expr) {
	switch x := expr.(type) {
	case *ast.Ident:
		if body, ok := s.definitions[x.Name]; ok {
			if _, isStruct := body.(*ast.StructLit); isStruct {
				n.definition = x.Name
			}
			s.describe(n, body)
		} else if x.Name == "string" {
			n.want = "want a string"
		}
	case *ast.Alias:
		s.describe(n, x.Expr)
	case *ast.BinaryExpr:
		if x.Op == token.OR {
			s.describe(n, x.X)
			s.describe(n, x.Y)
		}
	case *ast.UnaryExpr:
		if x.Op == token.MUL {
			n.preset = sourceOf(x.X)
		}
	case *ast.CallExpr:
		if message, ok := errorText(x); ok {
			n.want = message
		}
	case *ast.ListLit:
		n.want = "want a list"
		n.item = s.outline(x.Elts[len(x.Elts)-1].(*ast.Ellipsis).Type)
	case *ast.StructLit:
		if slices.ContainsFunc(x.Elts, embedsScalar) {
			return
		}
		n.want = "want a struct of fields"
		n.isStruct = true
		for _, decl := range x.Elts {
			switch decl := decl.(type) {
			case *ast.EmbedDecl:
				outer := n.definition
				s.describe(n, decl.Expr)
				n.definition = outer
			case *ast.Field:
				s.describeField(n, decl)
			}
		}
	}
}

// embedsScalar spots the braces that let a duration carry a bound on its value.
func embedsScalar(decl ast.Decl) bool {
	embed, ok := decl.(*ast.EmbedDecl)
	if ok {
		_, ok = embed.Expr.(*ast.BinaryExpr)
	}
	return ok
}

func (s *compiled) describeField(n *spec, field *ast.Field) {
	if pattern, ok := field.Label.(*ast.ListLit); ok {
		n.key = s.outline(pattern.Elts[0])
		n.entry = s.outline(field.Value)
		return
	}
	if name, hidden := strings.CutPrefix(labelName(field), "_"); hidden {
		r := rule{field: name}
		ast.Walk(field.Value, nil, func(node ast.Node) {
			if ident, ok := node.(*ast.Ident); ok {
				r.reads = append(r.reads, ident.Name)
			} else if message, ok := errorText(node); ok {
				r.messages = append(r.messages, message)
			}
		})
		n.rules = append(n.rules, r)
		return
	}
	child := s.outline(field.Value)
	child.name = labelName(field)
	child.required = field.Constraint == token.NOT
	child.optional = field.Constraint == token.OPTION
	for _, comment := range ast.Comments(field) {
		child.doc += comment.Text()
	}
	n.fields = append(n.fields, child)
}

// field returns the spec of the named field or entry of a struct, or nil.
func (n *spec) field(name string) *spec {
	if i := slices.IndexFunc(n.fields, func(f *spec) bool { return f.name == name }); i >= 0 {
		return n.fields[i]
	}
	return n.entry
}

func (n *spec) names() []string {
	names := make([]string, len(n.fields))
	for i, f := range n.fields {
		names[i] = f.name
	}
	return names
}

// unify applies the spec to decoded JSON.
func (n *spec) unify(data any) cue.Value { return n.value().Unify(cueValue(data, false)) }

func (n *spec) accepts(data any) bool { return n.unify(data).Validate(cue.Concrete(true)) == nil }

// unknown words the refusal of a field that n lacks.
func (n *spec) unknown(name string) string {
	if near := nearest(name, n.names()); near != "" {
		return fmt.Sprintf("unknown field; did you mean %s?", near)
	}
	for _, f := range n.fields {
		if slices.Contains(f.names(), name) {
			return fmt.Sprintf("unknown field; did you mean %s.%s?", f.name, name)
		}
	}
	return "unknown field; here the fields are " + strings.Join(n.names(), ", ")
}

// cueValue builds decoded JSON in a context of its own, since a shared one only grows.
func cueValue(data any, closed bool) cue.Value {
	return cuecontext.New().BuildExpr(cueExpr(data, closed))
}

// errorText returns the message of an error("...") call.
func errorText(node ast.Node) (string, bool) {
	if call, ok := node.(*ast.CallExpr); ok {
		if name, ok := call.Fun.(*ast.Ident); ok && name.Name == "error" {
			return stringLiteral(call.Args[0])
		}
	}
	return "", false
}

func stringLiteral(node ast.Node) (string, bool) {
	lit, ok := node.(*ast.BasicLit)
	if !ok || lit.Kind != token.STRING {
		return "", false
	}
	text, err := literal.Unquote(lit.Value)
	return text, err == nil
}

// labelName returns a field's name, or "" if it is computed or a pattern.
func labelName(field *ast.Field) string {
	name, _, _ := ast.LabelName(field.Label)
	return name
}

func sourceOf(node ast.Node) string { return Source[node.Pos().Offset():node.End().Offset()] }
