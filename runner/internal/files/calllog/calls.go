// Package calllog reads records of model calls, as Bedrock, gateways and tracers write
// them. It alone decides which model a record is of, whether the call failed, and
// how its tokens divide, so that every kind of file is understood in one way.
package calllog

import (
	"fmt"
	"io"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

// A Setting is the user's choice, which may be empty, and the option that makes it.
type Setting struct{ Value, Option string }

// none, in place of a column's name, says that the file has no such column.
const none = "none"

// Format settles what a file leaves open.
type Format struct {
	// These name columns.
	Model, Input, Output, CacheRead, CacheWrite Setting
	// Cached is where cached tokens are counted: inside the input's count, beside it, or reads-inside.
	Cached  Setting
	Decimal Setting
	// NeedInput refuses a record that has no input tokens.
	NeedInput bool
	// MaxTokens limits each count.
	MaxTokens int
}

// A Reader yields one call at a time. The caller's own fields start at index [Own].
type Reader struct {
	*tabular.Reader
	format Format
	// layouts are the ways of counting cached tokens that no record has ruled out.
	layouts layouts
	// reasonsApart is set once a record has shown that the output leaves out reasoning.
	reasonsApart bool
	naming       naming
	// spelt and model remember the last model, since most records repeat it.
	spelt, model  string
	lastID        string
	lastIsBedrock bool
}

// NewReader reads src up to its first record. Messages call the file name.
func NewReader(name string, src io.Reader, format Format, own ...tabular.Field) (*Reader, error) {
	possible, ok := layoutsByName[format.Cached.Value]
	if !ok {
		return nil, fmt.Errorf(`%s is %q: want "inside", "beside" or "reads-inside"`,
			format.Cached.Option, format.Cached.Value)
	}
	spec := tabular.Spec{
		Fields:        slices.Concat(format.fields(), own),
		Decimal:       format.Decimal.Value,
		DecimalOption: format.Decimal.Option,
		Watch:         mayCountCached,
	}
	records, err := tabular.NewReader(name, src, spec)
	if err != nil {
		return nil, err
	}
	return &Reader{Reader: records, format: format, layouts: possible}, nil
}
