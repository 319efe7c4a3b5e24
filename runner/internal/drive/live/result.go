package live

import (
	"encoding/json"
	"io"

	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// Result is what a run of an exercise came to, with anything that was read beside it.
type Result struct {
	*exercise.Result
	Reading *Reading `json:"reading,omitempty"`
}

// MarshalJSON gives null for a use that is UNKNOWN.
func (r *Result) MarshalJSON() ([]byte, error) {
	type plain Result
	if !r.Unread {
		return json.Marshal((*plain)(r))
	}
	return json.Marshal(struct {
		*plain
		Used    *exercise.Cost `json:"used"`
		Unknown *exercise.Cost `json:"unknown"`
	}{plain: (*plain)(r)})
}

// Write prints the result.
func (r *Result) Write(w io.Writer) error {
	if err := r.Result.Write(w); err != nil || r.Reading == nil {
		return err
	}
	var page text.Page
	page.Line("")
	r.Reading.describe(&page)
	return page.Print(w)
}
