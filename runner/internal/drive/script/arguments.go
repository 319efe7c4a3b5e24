package script

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
)

// Limits on what a script may ask for.
const (
	maxTasks    = 100_000
	maxTokens   = 10_000_000
	maxDuration = 30 * 24 * time.Hour
)

// arguments are a command's words and options. Its getters gather errors, to be
// asked for once with err.
type arguments struct {
	words    []string
	options  map[string]string
	problems *[]error
}

// parseArguments takes NAME=VALUE as an option only for a command that has options.
func parseArguments(args []string, allowed []Option) (arguments, error) {
	a := arguments{options: map[string]string{}, problems: new([]error)}
	var names []string
	for _, o := range allowed {
		names = append(names, o.Name)
	}
	for _, arg := range args {
		name, value, isOption := strings.Cut(arg, "=")
		_, repeated := a.options[name]
		switch {
		case !isOption || len(allowed) == 0 || name == "":
			a.words = append(a.words, arg)
		case !slices.Contains(names, name):
			return a, unknown("option", name, names)
		case repeated:
			return a, fmt.Errorf("%s= is given twice", name)
		default:
			a.options[name] = value
		}
	}
	return a, nil
}

func (a arguments) err() error { return errors.Join(*a.problems...) }

// option returns nil if the option is absent or bad.
func option[T any](a arguments, name string, parse func(string) (T, error)) *T {
	text, ok := a.options[name]
	if !ok {
		return nil
	}
	value, err := parse(text)
	if err != nil {
		*a.problems = append(*a.problems, fmt.Errorf("%s: %w", name, err))
		return nil
	}
	return &value
}

func orElse[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

func parseText(text string) (string, error) { return text, nil }

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > maxDuration {
		return 0, fmt.Errorf("want a duration from 0s to %dh, such as 1500ms, not %q", maxDuration/time.Hour, text)
	}
	return d, nil
}

func parseCount(least, most int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("want a whole number from %d to %d, not %q", least, most, text)
		}
		return n, nil
	}
}

// unknown describes a name that is not among those known, with the nearest that is.
func unknown(what, name string, known []string) error {
	best := ""
	distance := max(len(name)/3, 1) + 1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); d < distance {
			best = candidate
			distance = d
		}
	}
	switch {
	case best != "":
		return fmt.Errorf("unknown %s %q: did you mean %s?", what, name, best)
	case len(known) > 0 && len(known) <= 20:
		return fmt.Errorf("unknown %s %q: want one of %s", what, name, strings.Join(known, ", "))
	}
	return fmt.Errorf("unknown %s %q", what, name)
}
