package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	cueerrors "cuelang.org/go/cue/errors"
)

// AnswerText returns the text of service.answer, which for a tool call is the
// JSON of its input, or "" if the charter has none.
func (c *Charter) AnswerText() string {
	switch answer := c.Service.Answer; {
	case answer == nil:
		return ""
	case answer.Tool == "":
		return answer.Text
	case answer.Input == nil:
		return "{}"
	default:
		return jsonText(answer.Input)
	}
}

// CheckText applies the contains, pattern and shape of task.accept to an
// answer. It is safe for concurrent use, and its error never quotes the answer.
func (c *Charter) CheckText(text string) error {
	accept := &c.Task.Accept
	for _, want := range accept.Contains {
		if !strings.Contains(text, want) {
			return fmt.Errorf("the answer does not contain %q", want)
		}
	}
	if accept.Pattern != "" {
		if err := checkerFor(&patterns, accept.Pattern, compilePattern).check(text); err != nil {
			return err
		}
	}
	if accept.Shape != "" {
		return checkerFor(&shapes, accept.Shape, compileShape).check(text)
	}
	return nil
}

// A checker is one compiled content rule. It remembers its verdicts, since a
// simulated model gives the same answer many times.
type checker struct {
	judge    func(text string) error
	invalid  error
	verdicts memo[error]
}

var patterns, shapes memo[*checker]

func checkerFor(known *memo[*checker], source string, compile func(string) (func(string) error, error)) *checker {
	return known.get(source, func() *checker {
		judge, err := compile(source)
		return &checker{judge: judge, invalid: err}
	})
}

func (c *checker) check(text string) error {
	if c.invalid != nil {
		return c.invalid
	}
	return c.verdicts.get(text, func() error { return c.judge(text) })
}

func compilePattern(source string) (func(string) error, error) {
	pattern, err := regexp.Compile(source)
	return func(text string) error {
		if !pattern.MatchString(text) {
			return fmt.Errorf("the answer does not match the pattern %q", source)
		}
		return nil
	}, err
}

// checkShape refuses a shape that is not CUE, or that no answer can satisfy.
func checkShape(field, source string) (problems Problems) {
	if source == "" {
		return nil
	}
	if err := checkerFor(&shapes, source, compileShape).invalid; err != nil {
		problems.add(field, "%v", err)
	}
	return problems
}

func compileShape(source string) (func(string) error, error) {
	const name = "shape"
	file, problems := parseCUE(name, []byte(source))
	if problems == nil {
		shape := cuecontext.New().BuildFile(file, cue.InferBuiltins(true))
		err := shape.Validate()
		if err == nil {
			return func(text string) error { return matchShape(shape, source, text) }, nil
		}
		problems = cueProblems(name, err)
	}
	return nil, fmt.Errorf("is not valid CUE: %s", problems.in(name)[0])
}

func matchShape(shape cue.Value, source, text string) error {
	var data any
	if !json.Valid([]byte(text)) || decodeJSON([]byte(text), &data) != nil {
		return errors.New("the answer is not JSON")
	}
	if depth(data) > maxNesting {
		return errors.New("the answer " + tooDeep)
	}
	err := satisfies(shape, data)
	if err == nil {
		return nil
	}

	// CUE's message and path may hold the answer's values and keys.
	var path string
	for _, name := range cueerrors.Path(err) {
		if _, notIndex := strconv.Atoi(name); notIndex != nil && !strings.Contains(source, name) {
			name = "*"
		}
		path = join(path, name)
	}
	if path == "" {
		return errors.New("the answer does not fit the shape")
	}
	return fmt.Errorf("the answer does not fit the shape at %s", path)
}

// satisfies reports why data is not, just as it stands, an instance of want.
// Plain unification would supply a field that data lacks.
func satisfies(want cue.Value, data any) error {
	both := want.Unify(cueValue(data, true))
	if both.Validate() == nil && addsNothing(both, data) {
		return nil
	}
	return cmp.Or(both.Validate(cue.Concrete(true)), errors.New("a field that is named is absent"))
}

// addsNothing reports whether v, which has data unified into it, is fully
// evaluated and has no field that data lacks. Of several branches, one is enough.
func addsNothing(v cue.Value, data any) bool {
	v, _ = v.Default()
	if v.Err() != nil {
		return false
	}
	if !v.IsConcrete() {
		op, branches := v.Eval().Expr()
		return op == cue.OrOp && slices.ContainsFunc(branches, func(branch cue.Value) bool {
			return addsNothing(branch, data)
		})
	}
	switch data := data.(type) {
	case map[string]any:
		fields, err := v.Fields(cue.Optional(true))
		for err == nil && fields.Next() {
			if fields.Selector().ConstraintType() == cue.OptionalConstraint {
				continue
			}
			if value, ok := data[fields.Selector().Unquoted()]; !ok || !addsNothing(fields.Value(), value) {
				return false
			}
		}
		return err == nil
	case []any:
		for i, item := range data {
			if !addsNothing(v.LookupPath(cue.MakePath(cue.Index(i))), item) {
				return false
			}
		}
	}
	return true
}

func depth(data any) (deepest int) {
	switch data := data.(type) {
	case map[string]any:
		for _, value := range data {
			deepest = max(deepest, depth(value))
		}
	case []any:
		for _, value := range data {
			deepest = max(deepest, depth(value))
		}
	default:
		return 0
	}
	return deepest + 1
}
