package text

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Count writes "1 row" or "1,200 rows".
func Count[N int | int64](n N, noun string) string { return Number(n) + " " + plural(n, noun) }

// BareCount is [Count] with no thousands marks.
func BareCount[N int | int64](n N, noun string) string { return fmt.Sprint(n, " ", plural(n, noun)) }

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return noun
	}
	if stem, ok := strings.CutSuffix(noun, "ry"); ok {
		return stem + "ries"
	}
	return noun + "s"
}

// Ranked lists the keys of counts, largest first.
func Ranked[K cmp.Ordered](counts map[K]int) []K {
	return slices.SortedFunc(maps.Keys(counts), func(a, b K) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
}

// Counts writes counts, largest first, as "3 late, 1 rejected".
func Counts[K ~string](counts map[K]int) string {
	var parts []string
	for _, key := range Ranked(counts) {
		if counts[key] > 0 {
			parts = append(parts, Number(counts[key])+" "+string(key))
		}
	}
	return strings.Join(parts, ", ")
}

// When gives the words if the condition holds, and otherwise none.
func When(condition bool, words string) string {
	if condition {
		return words
	}
	return ""
}

// FirstFew cuts a long list short, and says how much it left out.
func FirstFew(items []string) []string {
	const kept = 5
	if len(items) <= kept {
		return items
	}
	return append(items[:kept:kept], fmt.Sprintf("and %d more", len(items)-kept))
}

// Indent moves each line that is not empty in by four spaces, and ends the last.
func Indent(lines string) string {
	var indented strings.Builder
	for line := range strings.Lines(lines) {
		line = strings.TrimSuffix(line, "\n")
		indented.WriteString(When(line != "", "    ") + line + "\n")
	}
	return indented.String()
}
