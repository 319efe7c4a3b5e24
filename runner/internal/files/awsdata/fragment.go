package awsdata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/format"
	cuejson "cuelang.org/go/encoding/json"
	"go.yaml.in/yaml/v3"
)

// Setting is one field of a charter.
type Setting struct {
	Field string
	Value any
}

// Fragment is a part of a charter: some fields of the struct at Path.
type Fragment struct {
	Path     string
	Settings []Setting
}

// Assignments spells the fragment as PATH=VALUE, for --set and [schema.Charter.Set].
func (f Fragment) Assignments() []string {
	assignments := make([]string, len(f.Settings))
	for i, s := range f.Settings {
		assignments[i] = f.Path + "." + s.Field + "=" + jsonText(s.Value)
	}
	return assignments
}

func jsonText(value any) string {
	data, _ := json.Marshal(value) // a charter's values always encode
	return string(data)
}

// Render spells the fragment in the format of the charter at path, below the
// report as comments. JSON has none, so it gives the report back instead.
func (f Fragment) Render(path, report string) (text, unprinted string, err error) {
	fields := make([]string, len(f.Settings))
	for i, s := range f.Settings {
		fields[i] = jsonText(s.Field) + ":" + jsonText(s.Value)
	}
	document := "{" + strings.Join(fields, ",") + "}"
	for _, name := range slices.Backward(strings.Split("charter."+f.Path, ".")) {
		document = "{" + jsonText(name) + ":" + document + "}"
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(document+"\n"), "", "  "); err != nil {
		return "", "", err
	}

	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		return indented.String(), report, nil
	case ".yaml", ".yml":
		text, err = toYAML(indented.Bytes())
		return comment("#", report) + text, "", err
	}
	expression, err := cuejson.Extract("fragment", indented.Bytes())
	if err != nil {
		return "", "", err
	}
	data, err := format.Node(&ast.File{Decls: expression.(*ast.StructLit).Elts}, format.Simplify())
	return comment("//", report) + string(data), "", err
}

func toYAML(document []byte) (string, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(document, &root); err != nil {
		return "", err
	}
	// Values keep their quotes, so that a date stays a string.
	var unfold func(*yaml.Node)
	unfold = func(node *yaml.Node) {
		for i, child := range node.Content {
			if child.Kind == yaml.MappingNode || i%2 == 0 {
				child.Style = 0
			}
			unfold(child)
		}
	}
	unfold(&root)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&root), encoder.Close())
	return text.String(), err
}

func comment(mark, report string) string {
	var text strings.Builder
	for line := range strings.Lines(report) {
		text.WriteString(strings.TrimSpace(mark+" "+line) + "\n")
	}
	return text.String()
}

// WriteBeside writes NAME.suffix next to the charter NAME.EXT. It replaces no
// file, since the user may have edited it.
func WriteBeside(charter, suffix, text string) (path string, err error) {
	path = strings.TrimSuffix(charter, filepath.Ext(charter)) + "." + suffix
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		if old, _ := os.ReadFile(path); string(old) == text {
			return path, nil
		}
		return "", fmt.Errorf("%s exists and differs: move or remove it first", path)
	} else if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	err = errors.Join(err, file.Close())
	if err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, nil
}
