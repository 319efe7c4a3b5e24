package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/parser"
	cuejson "cuelang.org/go/encoding/json"
	cueyaml "cuelang.org/go/encoding/yaml"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on input. docs/charter.md prints them.
const (
	maxFileBytes = 1 << 20
	maxNesting   = 64
	maxValues    = 100_000
	maxProblems  = 200
)

var tooDeep = fmt.Sprintf("is nested more than %d deep", maxNesting)

// cleanText returns a file as UTF-8 with Unix line ends.
func cleanText(data []byte) ([]byte, Problems) {
	if len(data) > maxFileBytes {
		return nil, Problems{{Message: fmt.Sprintf("the file is larger than the limit of %d MiB", maxFileBytes>>20)}}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, Problems{{Message: err.Error()}}
	}
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))), nil
}

// parseSyntax reads a charter in the format that its extension names.
func parseSyntax(filename string, text []byte) (*ast.File, Problems) {
	switch strings.ToLower(filepath.Ext(filename)) {
	case ".cue":
		return parseCUE(filename, text)
	case ".yaml", ".yml":
		return parseYAML(filename, text)
	case ".json":
		return parseJSON(filename, text)
	}
	return nil, Problems{{Message: "a charter's name must end in .cue, .yaml, .yml or .json"}}
}

func parseCUE(filename string, text []byte) (*ast.File, Problems) {
	file, err := parser.ParseFile(filename, text)
	if err != nil {
		return nil, cueProblems(filename, err)
	}
	return file, checkNesting(file)
}

func parseJSON(filename string, text []byte) (*ast.File, Problems) {
	var syntax *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); errors.As(err, &syntax) {
		line := 1 + bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n"))
		return nil, Problems{{Line: line, Message: "not valid JSON: " + syntax.Error()}}
	}
	expr, err := cuejson.Extract(filename, text)
	if err != nil {
		return nil, cueProblems(filename, err)
	}
	file := &ast.File{Filename: filename, Decls: []ast.Decl{&ast.EmbedDecl{Expr: expr}}}
	return file, checkNesting(file)
}

func parseYAML(filename string, text []byte) (*ast.File, Problems) {
	// CUE's reader expands aliases without bound, and merges documents into a list.
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var first, second yaml.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return &ast.File{Filename: filename}, nil
	} else if err != nil {
		return nil, yamlProblem(err)
	}
	if err := decoder.Decode(&second); err == nil {
		return nil, Problems{{
			Line:    second.Line,
			Message: "a second YAML document starts here; a charter is one document",
		}}
	} else if !errors.Is(err, io.EOF) {
		return nil, yamlProblem(err)
	}
	if problems := checkAliases(&first); problems != nil {
		return nil, problems
	}
	if problems := leadingZeros(&first); problems != nil {
		return nil, problems
	}
	// YAML ends a line at these too, and CUE's reader panics when its own count differs.
	if i := bytes.IndexAny(text, "\u0085\u2028\u2029"); i >= 0 {
		return nil, Problems{{
			Line:    1 + bytes.Count(text[:i], []byte("\n")),
			Message: "an invisible Unicode line separator is on this line; remove it",
		}}
	}
	file, err := cueyaml.Extract(filename, text)
	if err != nil {
		return nil, yamlProblem(err)
	}
	return file, checkNesting(file)
}

// leadingZeros refuses a number such as 01000, which YAML readers take for 512 or for 1000.
func leadingZeros(node *yaml.Node) (problems Problems) {
	if v := node.Value; node.Style == 0 && len(v) > 1 && v[0] == '0' && strings.Trim(v, "0123456789_") == "" {
		problems = Problems{{
			Line:    node.Line,
			Message: v + " may be read as octal; drop the leading zero, or quote it if it is text",
		}}
	}
	for _, child := range node.Content {
		problems = append(problems, leadingZeros(child)...)
	}
	return problems
}

// checkAliases refuses a document that is too large with its aliases expanded.
func checkAliases(root *yaml.Node) Problems {
	var b bulk
	var line int
	var visit func(node *yaml.Node, aliased bool)
	visit = func(node *yaml.Node, aliased bool) {
		if b.excess() != "" {
			return
		}
		if !aliased {
			line = node.Line
		}
		b.values++
		b.textBytes += len(node.Value)
		for _, child := range node.Content {
			visit(child, aliased)
		}
		if node.Alias != nil {
			visit(node.Alias, true)
		}
	}
	visit(root, false)
	if b.excess() == "" {
		return nil
	}
	return Problems{{Line: line, Message: "the file has " + b.excess() + ", with its aliases expanded"}}
}

// yamlProblem recovers the line, which both YAML readers give only as text.
func yamlProblem(err error) Problems {
	line := 0
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if m := regexp.MustCompile(`(?:line |:)(\d+): (.*)`).FindStringSubmatch(cause); m != nil {
		line, _ = strconv.Atoi(m[1])
		cause = m[2]
	}
	if strings.Contains(cause, "cannot start any token") {
		cause += " (indent with spaces, not tabs, and quote text that starts with a symbol)"
	}
	return Problems{{Line: line, Message: "not valid YAML: " + cause}}
}

func checkNesting(root ast.Node) (problems Problems) {
	depth := 0
	step := func(node ast.Node, by int) {
		switch node.(type) {
		case *ast.StructLit, *ast.ListLit:
			depth += by
		}
	}
	ast.Walk(root, func(node ast.Node) bool {
		step(node, 1)
		if depth > maxNesting && problems == nil {
			problems = Problems{{Line: node.Pos().Line(), Message: "the file " + tooDeep}}
		}
		return problems == nil
	}, func(node ast.Node) { step(node, -1) })
	return problems
}

// lineIndex maps the dotted path of each field in a file to its line.
type lineIndex map[string]int

// line returns the line of path, or else of the nearest struct around it.
func (index lineIndex) line(path string) int {
	for path != "" {
		if line, ok := index[path]; ok {
			return line
		}
		path = path[:max(0, strings.LastIndexByte(path, '.'))]
	}
	return 1
}

// indexLines also returns the keys that one struct repeats, which CUE allows
// but which in YAML or JSON are a mistake.
func indexLines(file *ast.File) (index lineIndex, repeats Problems) {
	index = lineIndex{}
	budget := 4 * maxValues // References may form cycles.
	var visit func(node ast.Node, path string, depth int)
	visit = func(node ast.Node, path string, depth int) {
		budget--
		if budget < 0 || depth > maxNesting {
			return
		}
		note := func(name string, at, value ast.Node) {
			if _, seen := index[join(path, name)]; !seen {
				index[join(path, name)] = at.Pos().Line()
			}
			visit(value, join(path, name), depth+1)
		}
		switch x := node.(type) {
		case *ast.StructLit:
			first := map[string]int{}
			for _, decl := range x.Elts {
				field, ok := decl.(*ast.Field)
				if !ok {
					visit(decl, path, depth)
					continue
				}
				name := labelName(field)
				if line, seen := first[name]; seen {
					repeats = append(repeats, Problem{Line: field.Pos().Line(), Field: join(path, name),
						Message: fmt.Sprintf("duplicate key; it is already on line %d", line)})
				} else {
					first[name] = field.Pos().Line()
				}
				note(name, field, field.Value)
			}
		case *ast.ListLit:
			for i, item := range x.Elts {
				note(strconv.Itoa(i), item, item)
			}
		default:
			for _, part := range parts(node) {
				visit(part, path, depth+1)
			}
		}
	}
	visit(&ast.StructLit{Elts: file.Decls}, "", 0)
	return index, repeats
}

// parts returns the expressions whose fields become those of node.
func parts(node ast.Node) []ast.Node {
	switch x := node.(type) {
	case *ast.EmbedDecl:
		return []ast.Node{x.Expr}
	case *ast.Comprehension:
		return []ast.Node{x.Value}
	case *ast.BinaryExpr:
		return []ast.Node{x.X, x.Y}
	case *ast.UnaryExpr:
		return []ast.Node{x.X}
	case *ast.ParenExpr:
		return []ast.Node{x.X}
	case *ast.Alias:
		return []ast.Node{x.Expr}
	case *ast.LetClause:
		return []ast.Node{x.Expr}
	case *ast.Ident:
		if x.Node != nil {
			return []ast.Node{x.Node}
		}
	}
	return nil
}
