package script

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	diff "github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// key is something about a T that an expectation can compare.
type key[T any] struct {
	name, meaning string
	// parse reads a wanted value as an int64, a time.Duration or a string. It
	// refuses one that could never be seen, since != would then always pass.
	parse func(s *session, text string) (any, error)
	see   func(T) any
}

func describe[T any](keys []key[T]) (described []Option) {
	for _, k := range keys {
		described = append(described, Option{k.name, k.meaning})
	}
	return described
}

// absent stands for a value that is missing. It says why.
type absent string

// unknownValue satisfies only =UNKNOWN. Any other absent value satisfies nothing.
const unknownValue absent = "UNKNOWN"

const none = "none"

func count(_ *session, text string) (any, error) { return parseCount(0, math.MaxInt64)(text) }

func signed(_ *session, text string) (any, error) {
	return parseCount(math.MinInt64, math.MaxInt64)(text)
}

func duration(_ *session, text string) (any, error) { return parseDuration(text) }

func anyText(_ *session, text string) (any, error) { return text, nil }

func oneOf(what string, values ...string) func(*session, string) (any, error) {
	return func(_ *session, text string) (any, error) {
		text = cmp.Or(text, none)
		if !slices.Contains(values, text) {
			return nil, unknown(what, text, values)
		}
		return text, nil
	}
}

var comparisonForm = regexp.MustCompile(`(?s)^([A-Za-z]+)(!=|<=|>=|=|<|>)(.*)$`)

// comparison is one KEY OP VALUE word.
type comparison struct {
	word, op string
	want     any
	// slack is how far a time may be off, on the real clock.
	slack time.Duration
}

// expect makes each comparison against subject. A mismatch does not halt the
// script, so that one run shows them all.
func expect[T any](
	s *session, task string, keys []key[T], words []string, subject func(*rules.Judge) (T, absent),
) error {
	if err := s.start(); err != nil {
		return err
	}
	s.expectations++
	for _, word := range words {
		c, k, err := parseComparison(s, keys, word)
		if err != nil {
			return err
		}
		look := func() (seen any) {
			s.rig.Inspect(func(j *rules.Judge) {
				if of, missing := subject(j); missing != "" {
					seen = missing
				} else {
					seen = k.see(of)
				}
			})
			switch task := seen.(type) {
			case releasedText:
				return s.rig.Said(string(task))
			case sameText:
				return s.repeated(string(task))
			}
			return seen
		}
		c.slack = s.rig.Tolerance()
		if k.name == "at" {
			// Each command before the send took some real time too.
			c.slack *= 2
		}
		if seen := look(); !c.holds(seen) {
			s.add(verdict.Finding{
				Verdict: verdict.Fail,
				Task:    task,
				Message: c.mismatch(seen) + s.lastWords(task, k.name),
			})
		} else if c.isBound() && !slices.Contains(passingKeys, k.name) {
			s.lastWord = append(s.lastWord, bound{s.line, c, look})
		}
		s.sawDecline = s.sawDecline || c.showsDecline(k.name)
	}
	return nil
}

// passingKeys describe a moment, and are not expected to last.
var passingKeys = []string{"reserved", "unknown", "spent", "free", "pending"}

// bound is a comparison that would hold if nothing had happened yet.
type bound struct {
	line int
	comparison
	look func() any
}

func (c comparison) isBound() bool {
	return c.op == "<" || c.op == "<=" || c.op == "!=" || c.op == "=" && (c.want == int64(0) || c.want == none)
}

func (c comparison) showsDecline(key string) bool {
	switch key {
	case "disposition", "reason":
		return c.op == "="
	case "declined":
		return !c.isBound()
	case "attempts", "attempted", "after":
		return c.op == "=" && c.want == int64(0)
	}
	return false
}

// checkBounds catches a forgotten drain: a closing bound that held only because tasks were still under way.
func (s *session) checkBounds() {
	for _, b := range s.lastWord {
		if seen := b.look(); !b.holds(seen) {
			s.add(verdict.Finding{Verdict: verdict.Invalid, Line: b.line, Message: fmt.Sprintf(
				"%s held only while tasks were under way, and ended as %v. "+
					"Put drain before it or, if that moment is meant, after it", b.word, seen)})
		}
	}
}

// releasedText stands for the text that a task released, which the judge does not keep.
type releasedText string

// lastWords quotes a subject's own error beside an unexpected disposition.
func (s *session) lastWords(task, key string) string {
	if key == "repeats" {
		return "\nThe two tasks got different replies. If the application derives what it releases, " +
			"as it might a label, set task.accept.derived to true"
	}
	released := true
	if key == "disposition" {
		s.rig.Inspect(func(j *rules.Judge) { released = j.Task(task).Releases > 0 })
	}
	if said := s.rig.Said(task); !released && said != "" {
		return fmt.Sprintf("\nthe subject said: %.500s", said)
	}
	return ""
}

func parseComparison[T any](s *session, keys []key[T], word string) (comparison, key[T], error) {
	parts := comparisonForm.FindStringSubmatch(word)
	if parts == nil {
		return comparison{}, key[T]{}, fmt.Errorf("want a comparison such as attempts<=2, with no spaces, not %q", word)
	}
	c := comparison{word: word, op: parts[2]}
	name := parts[1]
	text := parts[3]
	i := slices.IndexFunc(keys, func(k key[T]) bool { return k.name == name })
	if i < 0 {
		var names []string
		for _, k := range keys {
			names = append(names, k.name)
		}
		return c, key[T]{}, unknown("key", name, names)
	}

	var err error
	if text == string(unknownValue) && (name == "usage" || name == "reason") {
		c.want = unknownValue
	} else {
		c.want, err = keys[i].parse(s, text)
	}
	if err != nil {
		return c, keys[i], fmt.Errorf("%s: %w", name, err)
	}
	switch c.want.(type) {
	case string, absent:
		if c.op != "=" && c.op != "!=" {
			err = fmt.Errorf("%s can only be compared with = or !=", word)
		}
	default:
		if c.op == ">=" && (c.want == int64(0) || c.want == time.Duration(0)) && name != "free" && name != "usage" {
			err = fmt.Errorf("%s cannot fail", word)
		}
	}
	return c, keys[i], err
}

func (c comparison) holds(seen any) bool {
	var order int
	switch seen := seen.(type) {
	case absent:
		return seen == unknownValue && c.want == unknownValue && c.op == "="
	case int64:
		want, isNumber := c.want.(int64)
		order = cmp.Compare(seen, want)
		if !isNumber {
			order = 1
		}
	case time.Duration:
		want := c.want.(time.Duration)
		order = cmp.Compare(seen, want)
		if c.op != "<" && c.op != ">" && (seen-want).Abs() <= c.slack {
			order = 0
		}
	default:
		if seen != c.want {
			order = 1
		}
	}
	switch c.op {
	case "=":
		return order == 0
	case "!=":
		return order != 0
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	}
	return order >= 0
}

func (c comparison) mismatch(seen any) string {
	words := fmt.Sprint(seen)
	switch seen := seen.(type) {
	case time.Duration:
		words = text.Round(seen).String()
	case string:
		const tooLongToScan = 80
		if len(seen) > tooLongToScan && c.op == "=" {
			name, _, _ := strings.Cut(c.word, "=")
			return fmt.Sprintf("%s differs (-wanted +seen):\n%s",
				name, strings.TrimRight(diff.Diff(c.want, any(seen)), "\n"))
		}
		if strings.ContainsAny(seen, " \n") {
			words = strconv.Quote(seen)
		}
	}
	return fmt.Sprintf("wanted %s, seen %s", c.word, words)
}
