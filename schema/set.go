package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
)

// Set returns a copy of the charter with each PATH=VALUE applied in turn, and
// then vetted like a file. Any error is a [Problems], with no file or line.
//
// A VALUE is a bare string, a number, a Boolean, or a quoted string, list or
// struct in JSON or CUE; the field's type settles a doubt. null removes a field,
// which brings back its default. An index one past a list's end appends.
// References in a CUE charter were resolved when it was loaded.
func (c *Charter) Set(assignments ...string) (*Charter, error) {
	var sections map[string]json.RawMessage
	if err := recode(c, &sections); err != nil {
		return nil, Problems{{Message: err.Error()}}
	}
	changed := &Charter{File: c.File, lines: c.lines, overridden: slices.Clone(c.overridden), written: c.written}

	// No rule spans two top-level fields, so only those that change are vetted again.
	var problems Problems
	edited := map[string]any{}
	for _, assignment := range assignments {
		path, text, ok := strings.Cut(assignment, "=")
		if !ok || slices.Contains(strings.Split(path, "."), "") {
			problems.add("", "want PATH=VALUE, such as task.deadline=10s, got %q", abridge(assignment))
			continue
		}
		path = strings.TrimPrefix(path, "charter.")
		names := strings.Split(path, ".")
		n := theSchema().charter.field(names[0])
		if n == nil {
			problems.add(abridge(path), "%s", theSchema().charter.unknown(names[0]))
			continue
		}
		data, opened := edited[n.name]
		if !opened {
			_ = decodeJSON(sections[n.name], &data) // An absent section stays nil.
		}
		data, err := assign(n, data, names[1:], text)
		if err != nil {
			problems.add(abridge(path), "%v", err)
			continue
		}
		edited[n.name] = data
		changed.written = withAssignment(changed.written, path, data)
		if !slices.Contains(changed.overridden, path) {
			changed.overridden = append(changed.overridden, path)
		}
	}
	for name, data := range edited {
		section := vetSection(theSchema().charter.field(name), data)
		sections[name] = section.filled
		problems = append(problems, section.problems...)
	}
	if problems == nil {
		if err := recode(sections, changed); err != nil {
			problems.add("", "%v", err)
		}
		problems = append(problems, checkShape("task.accept.shape", changed.Task.Accept.Shape)...)
	}
	if problems != nil {
		return nil, problems.in("")
	}
	return changed, nil
}

// section is one top-level field with its defaults filled in, or why it is refused.
type section struct {
	filled   json.RawMessage
	problems Problems
}

var vettedSections memo[section]

func vetSection(n *spec, data any) (s section) {
	switch {
	case data == nil && n.required:
		s.problems.add(n.name, "is required%s", n.needs())
		return s
	case data == nil && n.optional:
		return s
	case data == nil:
		data = map[string]any{}
	}
	return vettedSections.get(n.name+jsonText(data), func() section {
		// A sweep adds phases of its own, even to a charter that is at the limit.
		const spare = 2
		if problems := checkWritten(cueExpr(data, false), spare); problems != nil {
			s.problems.add(n.name, "%s", problems[0].Message)
			return s
		}
		vetted := n.unify(data)
		err := vetted.Validate(cue.Concrete(true))
		if err == nil {
			s.filled, err = vetted.MarshalJSON()
		}
		if err != nil {
			n.explain(data, n.name, &s.problems)
			if s.problems == nil {
				s.problems = cueProblems("", err)
			}
		}
		return s
	})
}

// anyJSON is the spec of whatever lies inside a free-form value.
var anyJSON = &spec{}

// assign returns data with the value at names replaced, or nil if data itself is removed.
func assign(n *spec, data any, names []string, text string) (any, error) {
	if len(names) == 0 {
		return parseValue(n, text)
	}
	if len(names) > maxNesting {
		return nil, errors.New("the path " + tooDeep)
	}
	if _, isList := data.([]any); isList || n.item != nil {
		return assignItem(n, data, names, text)
	}

	child := n.field(names[0])
	switch {
	case child != nil:
	case n.fields != nil:
		return nil, errors.New(n.unknown(names[0]))
	case n.want == "" || n.isStruct:
		child = anyJSON
	default:
		return nil, fmt.Errorf("%s has no fields", n.name)
	}
	fields, isStruct := data.(map[string]any)
	value, err := assign(child, fields[names[0]], names[1:], text)
	switch {
	case err != nil:
		return nil, err
	case value == nil && !isStruct:
		return data, nil
	case value == nil:
		delete(fields, names[0])
	case !isStruct:
		fields = map[string]any{names[0]: value}
	default:
		fields[names[0]] = value
	}
	return fields, nil
}

func assignItem(n *spec, data any, names []string, text string) (any, error) {
	list, _ := data.([]any)
	i, err := strconv.Atoi(names[0])
	if err != nil || i < 0 || i > len(list) {
		return nil, fmt.Errorf("want a list index from 0 to %d, got %q", len(list), abridge(names[0]))
	}
	appends := i == len(list)
	if appends {
		list = append(list, nil)
	}
	item := n.item
	if item == nil {
		item = anyJSON
	}
	value, err := assign(item, list[i], names[1:], text)
	switch {
	case err != nil:
		return nil, err
	case value == nil && appends:
		return data, nil
	case value == nil:
		return slices.Delete(list, i, i+1), nil
	}
	list[i] = value
	return list, nil
}

// parseValue reads the VALUE of an assignment to a field of spec n.
func parseValue(n *spec, text string) (any, error) {
	if text == "null" {
		return nil, nil
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the value is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	value, isScalar := scalar(text)
	if !isScalar && strings.IndexAny(text, `"[{`) != 0 {
		return text, nil
	}
	var err error
	if !isScalar {
		value, err = parseLiteral(text)
	}
	if errors.Is(err, errTooLarge) {
		return nil, err
	}
	if err == nil && (n == anyJSON || text[0] == '"') {
		return value, nil
	}
	// An account is digits, and a shape or a pattern may start with a bracket.
	if n.want != "" && !n.prefers(text, value) && n.accepts(text) {
		return text, nil
	}
	return value, err
}

// prefers reports whether text is meant as more than a string, so that a fault
// in it must be reported. value is nil if text did not parse.
func (n *spec) prefers(text string, value any) bool {
	switch text[0] {
	case '[':
		return n.item != nil
	case '{':
		// An answer may be {text} or {tool, input}, or else JSON text.
		fields, parsed := value.(map[string]any)
		return n.isStruct && (!parsed || slices.ContainsFunc(n.names(), func(name string) bool {
			return fields[name] != nil
		}))
	case '"':
		return true
	}
	return n.value().IncompleteKind()&cue.StringKind == 0 || n.accepts(value)
}

var errTooLarge = errors.New("the value is too large")

func parseLiteral(text string) (value any, err error) {
	file, problems := parseCUE("", []byte(text))
	if problems == nil {
		if large := checkWritten(file, 0); large != nil {
			return nil, fmt.Errorf("%w: %s", errTooLarge, large[0].Message)
		}
		v := cuecontext.New().BuildFile(file)
		if large := checkComputed(v); large != nil {
			return nil, fmt.Errorf("%w: %s", errTooLarge, large[0].Message)
		}
		err = v.Validate(cue.Concrete(true))
		if err == nil {
			err = recode(v, &value)
			return value, err
		}
		problems = cueProblems("", err)
	}
	return nil, fmt.Errorf("%s is not JSON or CUE data: %s", abridge(text), problems[0].Message)
}
