// Package awsdata turns a user's exports into evidence: quotas from a Service
// Quotas listing, a latency model from timings, and CloudWatch metrics set beside
// a ledger. Reading files is kept apart from judging their contents, so that data
// collected through the SDK is judged the same way.
package awsdata

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// maxJSONBytes is some fifty times a full quota listing, and ten times a full page of metrics.
const maxJSONBytes = 64 << 20

// readJSON decodes each of the values that the AWS CLI printed, one after another
// if pages were appended. It passes on whether the value was a bare list.
func readJSON[Page, Item any](name string, r io.Reader, visit func(page *Page, list []Item) error) error {
	data, err := io.ReadAll(io.LimitReader(text.Decoded(r), maxJSONBytes+1))
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case len(data) > maxJSONBytes:
		return fmt.Errorf("%s: the file is past the limit of %d MiB", name, maxJSONBytes>>20)
	case len(bytes.TrimSpace(data)) == 0:
		return fmt.Errorf("%s: the file is empty: did the AWS CLI fail?", name)
	}
	fault := func(offset int64, format string, args ...any) error {
		line := 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte{'\n'})
		return fmt.Errorf("%s:%d: %w", name, line, fmt.Errorf(format, args...))
	}

	for start := int64(0); ; {
		rest := bytes.TrimLeft(data[start:], " \t\r\n")
		if len(rest) == 0 {
			return nil
		}
		start = int64(len(data) - len(rest))
		decoder := json.NewDecoder(bytes.NewReader(rest))
		var page *Page
		var list []Item
		if rest[0] == '[' {
			err = decoder.Decode(&list)
		} else {
			page = new(Page)
			err = decoder.Decode(page)
		}
		if err == nil {
			err = visit(page, list)
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fault(start+syntax.Offset-1, "not JSON (%w): give the AWS CLI's unedited output, "+
				"with --output json, as UTF-8 or with a byte-order mark", err)
		} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fault(start+wrong.Offset-1, "%s cannot be a JSON %s: give the AWS CLI's unedited "+
				"output, with no --query", cmp.Or(wrong.Field, "this value"), wrong.Value)
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			return fault(int64(len(data)), "the JSON is cut short: export it again")
		} else if err != nil {
			return fault(start, "%w", err)
		}
		start += decoder.InputOffset()
	}
}

// Notes are what the user should know of a result.
type Notes []string

func (n *Notes) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

func (n Notes) write(page *strings.Builder) {
	for _, note := range n {
		fmt.Fprintf(page, "note: %s\n", text.Quoted(note))
	}
}
