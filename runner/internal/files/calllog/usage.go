package calllog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

// Usage is one call's tokens. Input excludes cached tokens, as in Bedrock's usage,
// and is negative if the record does not give it.
type Usage struct{ Input, Output, CacheRead, CacheWrite int }

// layouts is a set of ways to count cached tokens, with respect to the input's count.
type layouts uint8

const (
	beside layouts = 1 << iota
	inside
	readsInside // and writes beside

	anyLayout = beside | inside | readsInside
)

var (
	eachLayout    = []layouts{beside, inside, readsInside}
	layoutsByName = map[string]layouts{"": anyLayout, "beside": beside, "inside": inside, "reads-inside": readsInside}
)

// uncached is what is left of a record's input under one layout.
func (l layouts) uncached(u Usage) int {
	switch l {
	case inside:
		return u.Input - u.CacheRead - u.CacheWrite
	case readsInside:
		return u.Input - u.CacheRead
	}
	return u.Input
}

// where keeps the layouts under which the uncached input passes a test.
func (l layouts) where(u Usage, test func(uncached int) bool) (kept layouts) {
	for _, one := range eachLayout {
		if l&one != 0 && test(one.uncached(u)) {
			kept |= one
		}
	}
	return kept
}

// agreed returns the uncached input, if every layout in the set gives the same.
func (l layouts) agreed(u Usage) (input int, ok bool) {
	input = (l & -l).uncached(u)
	return input, l != 0 && l == l.where(u, func(uncached int) bool { return uncached == input })
}

// Usage reads the current record's tokens.
func (r *Reader) Usage() (u Usage, err error) {
	u.Input = -1
	if r.format.NeedInput || r.Text(Input) != "" {
		u.Input, err = r.Count(Input, r.format.MaxTokens)
	}
	if err == nil {
		u.Output, err = r.Count(Output, r.format.MaxTokens)
	}
	if err == nil {
		u.CacheRead, err = r.optional(cacheRead)
	}
	if err == nil {
		u.CacheWrite, err = r.optional(cacheWrite)
	}
	if err == nil {
		u.Output, err = r.withReasoning(u)
	}
	if err == nil {
		err = r.checkStrays(u)
	}
	if err == nil && u.Input >= 0 && u.CacheRead+u.CacheWrite > 0 {
		u.Input, err = r.uncached(u)
	}
	if err == nil {
		err = r.checkTotal(u)
	}
	return u, err
}

// withReasoning gives the output with its reasoning, which Bedrock counts as output. A file counts that
// apart if a row has more of it than of output, or a total that only their sum explains.
func (r *Reader) withReasoning(u Usage) (int, error) {
	tokens, err := r.optional(reasoning)
	if err != nil || tokens == 0 {
		return u.Output, err
	}
	// A total that is no count shows nothing.
	sum, _ := r.optional(total)
	rest := sum - u.Input - u.Output - tokens
	explains := sum > 0 && slices.Contains([]int{0, u.CacheWrite, u.CacheRead + u.CacheWrite}, rest)
	r.reasonsApart = r.reasonsApart || explains || tokens > u.Output
	if r.reasonsApart {
		return min(u.Output+tokens, r.format.MaxTokens), nil
	}
	return u.Output, nil
}

// optional takes no value for none: logs omit the counts of an uncached call.
func (r *Reader) optional(field int) (int, error) {
	if isZero(r.Text(field)) {
		return 0, nil
	}
	return r.Count(field, r.format.MaxTokens)
}

// uncached finds the input that was not cached. One layout must fit the whole file: a
// tracer that leaves cached tokens out of its total looks like one that counts them inside.
func (r *Reader) uncached(u Usage) (int, error) {
	option := r.format.Cached
	r.layouts = r.layouts.where(u, func(uncached int) bool { return uncached >= 0 })
	if option.Value == "" {
		r.weigh(u)
	}
	input, ok := r.layouts.agreed(u)
	switch {
	case ok:
		return input, nil
	case option.Value != "":
		return 0, r.Faultf(Input, "is fewer than the row's cached tokens, though %s is %q", option.Option, option.Value)
	}
	return 0, r.Errorf(`the file does not show whether the %d tokens in %q include the %d that were cached: set %s to "inside" or "beside"`,
		u.Input, r.Column(Input), u.CacheRead+u.CacheWrite, option.Option)
}

// weigh narrows the file's layouts by the record's total, or else by its columns' names.
func (r *Reader) weigh(u Usage) {
	names := r.names(u)
	sum, err := r.optional(total)
	rest := sum - u.Output - u.CacheRead - u.CacheWrite
	shown := anyLayout.where(u, func(uncached int) bool { return err == nil && uncached >= 0 && uncached == rest })
	if shown == 0 {
		shown = names.usual
	}
	r.layouts &= shown & names.allowed
}

// naming is what the names of a record's input and cache columns say of its layout.
type naming struct {
	input, cache string
	// usual holds where no total says otherwise, and allowed whatever a total says.
	usual, allowed layouts
}

func (r *Reader) names(u Usage) naming {
	field := cacheRead
	if u.CacheRead == 0 {
		field = cacheWrite
	}
	if r.naming.input != r.Column(Input) || r.naming.cache != r.Column(field) {
		r.naming = newNaming(r.Column(Input), r.Column(field))
	}
	return r.naming
}

func newNaming(inputColumn, cacheColumn string) naming {
	n := naming{input: inputColumn, cache: cacheColumn, usual: beside, allowed: anyLayout}
	input := tabular.Fold(inputColumn)
	cache := tabular.Fold(cacheColumn)
	switch {
	case hasAny(cache, "tokensdetails", "tokendetails") && !hasAny(input, "tokencount"):
		// OpenAI's and LangChain's details are parts of their own count, though not of an invocation log's.
		n.usual = inside
	case hasAny(input, "prompt", "genai") || hasAny(cache, "cached", "details", "usageobject"):
		// Gateways and tracers use these names both ways.
		n.usual = anyLayout
	case hasAny(input, "inputtoken") && hasAny(cache, "inputtoken"):
		// These are Bedrock's and Anthropic's own.
		n.allowed = beside
	}
	return n
}

func hasAny(name string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}

// CacheNotes say how cached tokens were counted, and name the columns that may hold more.
func (r *Reader) CacheNotes() (notes []string) {
	if r.layouts&beside == 0 && r.Column(cacheRead)+r.Column(cacheWrite) != "" {
		notes = append(notes, fmt.Sprintf("cached tokens are taken to be counted inside %q", r.Column(Input)))
	}
	for _, name := range r.Names() {
		if strings.Contains(tabular.Fold(name), "cache") && !r.Reads(name) {
			notes = append(notes, fmt.Sprintf("column %.100q is not used: if it counts cached tokens, set %s or %s",
				name, r.format.CacheRead.Option, r.format.CacheWrite.Option))
		}
	}
	return notes
}
