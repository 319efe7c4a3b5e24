package schema

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"cuelang.org/go/cue"
)

// Mismatch is one way in which an outcome differs from what a file wants.
type Mismatch struct {
	Line  int    `json:"line"`
	Field string `json:"field"`
	Want  string `json:"want"`
	Seen  string `json:"seen"`
}

const notObserved = "not observed"

// CheckOutcome holds seen to a CUE file of constraints on #Outcome. It passes
// only if there is neither a mismatch nor an error.
//
// Every field that the file names must have been observed; in a disjunction,
// every field of the branch that holds. Durations compare by value. The error,
// a [Problems], means that the file is at fault: it is malformed, names what
// cannot exist, or would pass whatever happened.
func CheckOutcome(filename string, src []byte, seen Outcome) (mismatches []Mismatch, err error) {
	observed := seen.data()
	e, problems := readExpectation(filename, src, slices.Sorted(maps.Keys(seen.Tasks)))
	if problems != nil {
		return nil, problems.in(filename)
	}
	failure := e.judge(observed)
	if failure != nil {
		mismatches = e.compare(observed, &problems)
	}
	if problems == nil && !e.canFail() {
		problems = Problems{{
			Line: 1,
			Message: "the file constrains nothing: it would pass whatever happened; " +
				"name a value, such as total: accepted: 1",
		}}
	}
	if problems != nil {
		return nil, problems.in(filename)
	}
	if failure != nil && mismatches == nil {
		p := cueProblems(filename, failure)[0]
		mismatches = []Mismatch{{
			Line:  max(p.Line, 1),
			Field: p.Field,
			Want:  "a constraint that holds",
			Seen:  readable(p.Message),
		}}
	}
	slices.SortStableFunc(mismatches, func(a, b Mismatch) int { return a.Line - b.Line })
	return mismatches, nil
}

// data returns the outcome as decoded JSON, without what was not observed.
func (o Outcome) data() map[string]any {
	var data map[string]any
	_ = recode(o, &data) // An Outcome always encodes.
	maps.DeleteFunc(data, func(_ string, section any) bool { return section == nil })
	if o.Tasks == nil {
		data["tasks"] = map[string]any{}
	}
	for id, task := range o.Tasks {
		fields := data["tasks"].(map[string]any)[id].(map[string]any)
		if task.Errors == nil {
			fields["errors"] = []any{}
		}
		if task.Elapsed != nil {
			fields["elapsed"] = sortable(task.Elapsed.Duration)
		}
	}
	return data
}

// judge is the verdict. Everything else only words it.
func (e *expectation) judge(outcome map[string]any) error {
	if err := satisfies(e.want, outcome); err != nil || !e.hasHidden {
		return err
	}
	return hiddenFailure(e.want.Unify(cueValue(outcome, true)))
}

// hiddenFailure finds a hidden assertion that reads an unobserved field, which validation lets pass.
func hiddenFailure(v cue.Value) error {
	fields, err := v.Fields(cue.Hidden(true))
	for err == nil && fields.Next() {
		failure := fields.Value().Err()
		if failure == nil && fields.Selector().IsString() {
			failure = hiddenFailure(fields.Value())
		}
		if failure != nil {
			return failure
		}
	}
	return nil
}

// canFail looks for a fully observed outcome of the same tasks that the file
// refuses. Reading the file could not tell: `_`, a type, a default and a
// disjunction with any of them all name a field and yet allow everything.
func (e *expectation) canFail() bool {
	refuses := func(pick func() int) bool {
		return e.judge(e.probe(theSchema().outcome, pick).(map[string]any)) != nil
	}
	for round := range e.probes.rounds() {
		if refuses(func() int { return round }) {
			return true
		}
	}
	// A relation between fields breaks only when they differ.
	random := rand.New(rand.NewPCG(1, 1))
	for range 64 {
		if refuses(random.Int) {
			return true
		}
	}
	return false
}

// probe makes up a value for n, taking the pick-th sample for each of its leaves.
func (e *expectation) probe(n *spec, pick func() int) any {
	if !n.isStruct {
		samples := e.probes.of(n)
		return samples[pick()%len(samples)]
	}
	fields := map[string]any{}
	for _, name := range e.namesIn(n) {
		fields[name] = e.probe(n.field(name), pick)
	}
	return fields
}

// compare says where observed differs from the file, and adds the faults that
// only evaluation shows.
func (e *expectation) compare(observed map[string]any, problems *Problems) (mismatches []Mismatch) {
	blankTasks := map[string]any{}
	for _, id := range e.tasks {
		blankTasks[id] = map[string]any{}
	}
	wanted := e.want.Unify(cueValue(map[string]any{"tasks": blankTasks}, false))
	open := e.want.Unify(cueValue(observed, false))

	var visit func(n *spec, want cue.Value, seen any, path []cue.Selector, field string)
	visit = func(n *spec, want cue.Value, seen any, path []cue.Selector, field string) {
		if fields, err := want.Fields(); err == nil && n.isStruct {
			values, _ := seen.(map[string]any)
			before := len(mismatches)
			for fields.Next() {
				name := fields.Selector().Unquoted()
				if why := e.refusal(n, name); why != "" {
					*problems = append(*problems, Problem{
						Line:    e.line(join(field, name), fields.Value()),
						Field:   join(field, name),
						Message: why,
					})
					continue
				}
				visit(n.field(name), fields.Value(), values[name], append(slices.Clip(path), fields.Selector()),
					join(field, name))
			}
			if seen != nil || len(mismatches) > before {
				return
			}
		}

		text, line := e.describe(field, want, seen)
		resolved := open.LookupPath(cue.MakePath(path...))
		switch err := want.Validate(); {
		case err != nil:
			*problems = append(*problems, Problem{
				Line:    line,
				Field:   field,
				Message: "can never hold: " + readable(cueProblems("", err)[0].Message),
			})
		case n.isStruct && want.Err() == nil && want.IncompleteKind()&cue.StructKind == 0,
			!n.isStruct && n.value().Unify(want).Validate() != nil:
			*problems = append(*problems, Problem{
				Line:    line,
				Field:   field,
				Message: fmt.Sprintf("%s, got %s", n.want, text),
			})
		case seen == nil:
			mismatches = append(mismatches, Mismatch{line, field, text, notObserved})
		case n.isStruct && satisfies(want, seen) != nil:
			mismatches = append(mismatches, e.brokenBranches(n, seen, field)...)
		case !n.isStruct && resolved.Exists() && resolved.Validate() != nil:
			mismatches = append(mismatches, Mismatch{line, field, text, readable(jsonText(seen))})
		}
	}
	visit(theSchema().outcome, wanted, observed, nil, "")
	return mismatches
}

// brokenBranches words the failure of a disjunction of structs, field by field.
func (e *expectation) brokenBranches(n *spec, seen any, field string) (mismatches []Mismatch) {
	if n.isStruct {
		values, _ := seen.(map[string]any)
		for _, name := range e.namesIn(n) {
			mismatches = append(mismatches, e.brokenBranches(n.field(name), values[name], join(field, name))...)
		}
		return mismatches
	}
	texts, line := e.broken(field, seen)
	if texts == nil {
		return nil
	}
	m := Mismatch{line, field, strings.Join(texts, " | "), notObserved}
	if seen != nil {
		m.Seen = readable(jsonText(seen))
	}
	return []Mismatch{m}
}

// broken returns the clauses about a field that seen does not plainly satisfy, and the first one's line.
func (e *expectation) broken(field string, seen any) (texts []string, line int) {
	for _, c := range e.clauses {
		if c.covers(field) && !slices.Contains(texts, c.text) &&
			(seen == nil || satisfies(standalone(c.expr), seen) != nil) {
			texts = append(texts, c.text)
			line = cmp.Or(line, c.line)
		}
	}
	return texts, line
}

// describe returns what the file wants of a field, in its own words if one clause says it, and where.
func (e *expectation) describe(field string, want cue.Value, seen any) (text string, line int) {
	texts, line := e.broken(field, seen)
	if len(texts) != 1 && want.Err() == nil {
		texts = []string{readable(strings.Join(strings.Fields(fmt.Sprint(want)), " "))}
	}
	return strings.Join(texts, " & "), cmp.Or(line, e.line(field, want))
}

func (e *expectation) line(field string, v cue.Value) int {
	for _, c := range e.clauses {
		if c.covers(field) {
			return c.line
		}
	}
	return max(1, v.Pos().Line())
}
