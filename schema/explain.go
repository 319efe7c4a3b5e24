package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue"
)

// unsettled stands, in decoded data, for a CUE expression that has no one value.
type unsettled struct{ why string }

// explain adds every reason why n refuses data. CUE's own errors will not do:
// one hides another, and many point only into the schema.
func (n *spec) explain(data any, path string, problems *Problems) {
	before := len(*problems)
	switch data := data.(type) {
	case unsettled:
		problems.add(path, "%s", data.why)
	case map[string]any:
		if n.fields != nil || n.entry != nil {
			n.explainStruct(data, path, problems)
		}
	case []any:
		for i := 0; n.item != nil && i < len(data) && len(*problems) < maxProblems; i++ {
			n.item.explain(data[i], join(path, strconv.Itoa(i)), problems)
		}
	}
	if len(*problems) == before && n.value != nil && !n.accepts(data) {
		problems.add(path, "%s, got %s%s", n.want, abridge(jsonText(data)), n.hint(data))
	}
}

func (n *spec) explainStruct(data map[string]any, path string, problems *Problems) {
	sound := map[string]any{}
	var meant []string
	for _, name := range slices.Sorted(maps.Keys(data)) {
		before := len(*problems)
		switch field := n.field(name); {
		case before >= maxProblems:
			return
		case field == nil:
			problems.add(join(path, name), "%s", n.unknown(name))
			meant = append(meant, nearest(name, n.names()))
		case n.key != nil && !n.key.accepts(name):
			problems.add(join(path, name), "this name is not allowed: %s", n.key.want)
		default:
			field.explain(data[name], join(path, name), problems)
		}
		if len(*problems) == before {
			sound[name] = data[name]
		}
	}

	// A field that is misspelt or malformed has been reported. What follows from it is noise.
	reported := func(name string) bool {
		_, written := data[name]
		_, ok := sound[name]
		return written && !ok || !written && slices.Contains(meant, name)
	}
	for _, field := range n.fields {
		if _, written := data[field.name]; field.required && !written && !reported(field.name) {
			problems.add(join(path, field.name), "is required%s", field.needs())
		}
	}
	for _, r := range n.rules {
		if !slices.ContainsFunc(r.reads, reported) {
			n.explainRule(r, sound, path, problems)
		}
	}
}

func (n *spec) explainRule(r rule, data map[string]any, path string, problems *Problems) {
	definition := theSchema().value.LookupPath(cue.MakePath(cue.Def(n.definition)))
	hidden := cue.MakePath(cue.Hid("_"+r.field, ":"+schemaPackage))
	if err := definition.Unify(cueValue(data, false)).LookupPath(hidden).Err(); err != nil {
		for _, p := range cueProblems(schemaFile, err) {
			if slices.Contains(r.messages, p.Message) {
				problems.add(join(path, r.field), "%s", p.Message)
			}
		}
	}
}

// needs says what to write for a missing field.
func (n *spec) needs() string {
	var required []string
	for _, field := range n.fields {
		if field.required {
			required = append(required, field.name)
		}
	}
	if required != nil {
		return ", with " + strings.Join(required, ", ")
	}
	return ": " + n.want
}

// hint spots a value that is wrong only in its quotes or its unit.
func (n *spec) hint(data any) string {
	switch data := data.(type) {
	case json.Number:
		if n.accepts(string(data)+"s") && strings.Contains(n.want, "duration") {
			return "; add a unit"
		}
		if n.accepts(string(data)) {
			return "; put it in quotes"
		}
	case string:
		if bare, ok := scalar(data); ok && n.accepts(bare) {
			return "; remove the quotes"
		}
	}
	return ""
}

// scalar reads text as a JSON number or Boolean.
func scalar(text string) (any, bool) {
	var value any
	if !json.Valid([]byte(text)) || decodeJSON([]byte(text), &value) != nil {
		return nil, false
	}
	switch value.(type) {
	case json.Number, bool:
		return value, true
	}
	return nil, false
}

// salvage decodes as much of v as has a value. An expression that only the
// schema's defaults complete takes its value from the same place in vetted.
func salvage(v, vetted cue.Value) any {
	var data any
	if recode(v, &data) == nil {
		return data
	}
	if fields, err := v.Fields(); err == nil {
		all := map[string]any{}
		for fields.Next() {
			all[fields.Selector().Unquoted()] = salvage(fields.Value(),
				vetted.LookupPath(cue.MakePath(fields.Selector())))
		}
		if len(all) > 0 {
			return all
		}
	}
	if items, err := v.List(); err == nil {
		all := []any{}
		for items.Next() {
			all = append(all, salvage(items.Value(), vetted.LookupPath(cue.MakePath(items.Selector()))))
		}
		return all
	}
	if recode(vetted, &data) == nil {
		return data
	}
	return unsettled{cueProblems("", v.Validate(cue.Concrete(true)))[0].Message}
}
