package runner

import (
	"testing"

	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// clean makes words fit for a test's log: no account, no secret and no control character.
func (p Params) clean(words string) string { return text.Printable(p.spec().Secrets().Mask(words)) }

func (p Params) report(t *testing.T, passed bool, words string) {
	t.Helper()
	if passed {
		t.Log(p.clean(words))
	} else {
		t.Error(p.clean(words))
	}
}

// must ends the test on an error.
func (p Params) must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(p.clean(err.Error()))
	}
}

// maskResult masks all of a result that may quote the subject.
func maskResult(r *Result, secrets private.Secrets) {
	r.Output = secrets.Mask(r.Output)
	for i, problem := range r.Problems {
		r.Problems[i].Message = secrets.Mask(problem.Message)
	}
	for i, violation := range r.Violations {
		r.Violations[i].Detail = secrets.Mask(violation.Detail)
	}
}
