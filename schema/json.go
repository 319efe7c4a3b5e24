package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/token"
)

// MarshalJSON writes "UNKNOWN", "none" or the figure.
func (q Quota) MarshalJSON() ([]byte, error) {
	type figure Quota
	switch {
	case q.None:
		return []byte(`"none"`), nil
	case q.Unknown():
		return []byte(`"UNKNOWN"`), nil
	}
	return json.Marshal(figure(q))
}

// UnmarshalJSON reads "UNKNOWN", "none" or a figure.
func (q *Quota) UnmarshalJSON(data []byte) error {
	type figure Quota
	*q = Quota{None: string(data) == `"none"`}
	if q.None || string(data) == `"UNKNOWN"` {
		return nil
	}
	return json.Unmarshal(data, (*figure)(q))
}

// UnmarshalJSON reads a list of strings, or one string.
func (s *Strings) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*s = Strings{""}
		return json.Unmarshal(data, &(*s)[0])
	}
	return json.Unmarshal(data, (*[]string)(s))
}

// MarshalJSON writes a text answer as a plain string.
func (a Answer) MarshalJSON() ([]byte, error) {
	type fields Answer
	if a.Tool == "" {
		return json.Marshal(a.Text)
	}
	return json.Marshal(fields(a))
}

// UnmarshalJSON reads a plain string, {text} or {tool, input}. Numbers in the
// input become [json.Number] values.
func (a *Answer) UnmarshalJSON(data []byte) error {
	type fields Answer
	*a = Answer{}
	if data[0] == '"' {
		return json.Unmarshal(data, &a.Text)
	}
	return decodeJSON(data, (*fields)(a))
}

// MarshalJSON writes a fixed size as a plain number.
func (s Size) MarshalJSON() ([]byte, error) {
	type distribution Size
	if s.Kind == "" {
		return json.Marshal(s.Fixed)
	}
	return json.Marshal(distribution(s))
}

// UnmarshalJSON reads a number or a distribution.
func (s *Size) UnmarshalJSON(data []byte) error {
	type distribution Size
	*s = Size{}
	if data[0] == '{' {
		return json.Unmarshal(data, (*distribution)(s))
	}
	return json.Unmarshal(data, &s.Fixed)
}

// decodeJSON keeps numbers as written: CUE tells 1 from 1.0, and a float64 loses digits.
func decodeJSON(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// recode copies from into another Go form of the same JSON.
func recode(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return decodeJSON(data, into)
}

// jsonText spells a decoded value as a person would write it.
func jsonText(data any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(data); err != nil {
		return fmt.Sprint(data)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// cueExpr turns decoded JSON into CUE. With closed set, unification can add no
// field to it, so a constraint on a field that is absent fails.
func cueExpr(data any, closed bool) ast.Expr {
	switch data := data.(type) {
	case map[string]any:
		fields := &ast.StructLit{}
		for _, name := range slices.Sorted(maps.Keys(data)) {
			fields.Elts = append(fields.Elts, &ast.Field{
				Label: ast.NewString(name),
				Value: cueExpr(data[name], closed),
			})
		}
		if closed {
			return ast.NewCall(ast.NewIdent("close"), fields)
		}
		return fields
	case []any:
		list := &ast.ListLit{}
		for _, item := range data {
			list.Elts = append(list.Elts, cueExpr(item, closed))
		}
		return list
	case string:
		return ast.NewString(data)
	case bool:
		return ast.NewBool(data)
	case json.Number:
		if digits, negative := strings.CutPrefix(string(data), "-"); negative {
			return &ast.UnaryExpr{Op: token.SUB, X: cueExpr(json.Number(digits), false)}
		}
		if strings.ContainsAny(string(data), ".eE") {
			return ast.NewLit(token.FLOAT, string(data))
		}
		return ast.NewLit(token.INT, string(data))
	}
	return ast.NewNull()
}
