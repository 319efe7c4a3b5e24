package schema

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
)

// Find returns the path of the one charter in dir.
func Find(dir string) (string, error) {
	var found []string
	for _, name := range []string{"charter.cue", "charter.yaml", "charter.yml", "charter.json"} {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err == nil {
			found = append(found, path)
		} else if !os.IsNotExist(err) {
			return "", err
		}
	}
	switch len(found) {
	case 0:
		return "", fmt.Errorf("no charter.cue, charter.yaml, charter.yml or charter.json in %q: "+
			"write one with `cutoff init`, or name one with -c FILE", dir)
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("more than one charter (%s): keep one, or name one with -c FILE", strings.Join(found, ", "))
}

// Load reads and vets a charter. Faults in its content come as [Problems].
func Load(path string) (*Charter, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse vets a charter in the format that filename's extension names. Any error is a [Problems].
func Parse(filename string, data []byte) (*Charter, error) {
	c, problems := parse(filename, data)
	if problems != nil {
		return nil, problems.in(filename)
	}
	return c, nil
}

var emptyCharter = Problem{
	Line:    1,
	Message: "the file is empty; it needs a charter field, with task and route (`cutoff init` writes one)",
}

func parse(filename string, data []byte) (*Charter, Problems) {
	text, problems := cleanText(data)
	if problems != nil {
		return nil, problems
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, Problems{emptyCharter}
	}
	file, problems := parseSyntax(filename, text)
	if problems != nil {
		return nil, problems
	}
	if len(file.Decls) == 0 {
		return nil, Problems{emptyCharter}
	}
	if name := file.PackageName(); name != "" && name != schemaPackage {
		return nil, Problems{{Line: file.Decls[0].Pos().Line(),
			Message: fmt.Sprintf("cue vet refuses package %s beside schema.cue; remove the package clause", name)}}
	}

	if problems := checkWritten(file, 0); problems != nil {
		return nil, problems
	}

	lines, problems := indexLines(file)
	if strings.EqualFold(filepath.Ext(filename), ".cue") {
		// CUE allows a repeated key, and can compute far more than is written.
		problems = checkComputed(unconstrained(filename, text))
		if problems != nil {
			return nil, lines.place(problems)
		}
	}
	c := &Charter{File: filename, lines: lines}
	schema := theSchema().value
	vetted := schema.Unify(theSchema().ctx.BuildFile(file, cue.Scope(schema)))
	if err := vetted.Validate(cue.Concrete(true)); err != nil {
		explained := explainFile(filename, text, vetted)
		if explained == nil {
			explained = cueProblems(filename, err)
		}
		// A repeated key already accounts for the conflict between its values.
		problems = append(problems, slices.DeleteFunc(explained, func(p Problem) bool {
			return slices.ContainsFunc(problems, func(repeat Problem) bool { return repeat.Field == p.Field })
		})...)
	} else if err := recode(vetted.LookupPath(cue.MakePath(cue.Str("charter"))), c); err != nil {
		problems.add("charter", "%v", err)
	}

	c.written = writtenCounts(vetted)
	// To CUE a shape is only a string.
	if shape, err := vetted.LookupPath(cue.ParsePath("charter.task.accept.shape")).String(); err == nil {
		problems = append(problems, checkShape("charter.task.accept.shape", shape)...)
	}
	return c, lines.place(problems)
}

// place gives each problem the line of its field, unless it has one.
func (index lineIndex) place(problems Problems) Problems {
	for i, p := range problems {
		if p.Line == 0 {
			problems[i].Line = index.line(p.Field)
		}
		problems[i].Field = strings.TrimPrefix(p.Field, "charter.")
	}
	return problems
}

// unconstrained evaluates a file without the schema's constraints, which
// `#Charter & {...}` would bring in, to see the values that the user wrote.
func unconstrained(filename string, text []byte) cue.Value {
	// A fresh tree, since building binds its references.
	file, _ := parseSyntax(filename, text)
	blanks := &ast.StructLit{}
	for name := range theSchema().definitions {
		blanks.Elts = append(blanks.Elts, &ast.Field{Label: ast.NewIdent(name), Value: ast.NewIdent("_")})
	}
	ctx := cuecontext.New()
	return ctx.BuildFile(file, cue.Scope(ctx.BuildExpr(blanks)))
}

// explainFile says why the schema refused a file.
func explainFile(filename string, text []byte, vetted cue.Value) (problems Problems) {
	written := unconstrained(filename, text)
	switch data := salvage(written, vetted).(type) {
	case unsettled:
		return cueProblems(filename, written.Validate(cue.Concrete(true)))
	case map[string]any:
		if _, ok := data["charter"]; !ok && (data["task"] != nil || data["route"] != nil) {
			names := strings.Join(slices.Sorted(maps.Keys(data)), ", ")
			problems.add("charter", "is required; put %s inside it", abridge(names))
			break
		}
		theSchema().document.explain(data, "", &problems)
	default:
		problems.add("", "want a struct with one field, charter, got %s", abridge(jsonText(data)))
	}
	return problems
}
