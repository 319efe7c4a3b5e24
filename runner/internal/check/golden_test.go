package check_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// The golden is a record that version 1 wrote. It is never rewritten: a format that cannot read it needs a new version.
func TestVersion1IsStillRead(t *testing.T) {
	r, err := record.Read("testdata/v1")
	if err != nil {
		t.Fatal(err)
	}
	if d := r.Decision; d.Verdict != verdict.Pass || d.Rate != 80.9 || r.Results.Load.Dispositions["accepted"] != 3059 || len(r.Results.Probes) == 0 {
		t.Errorf("it now reads as %+v", d)
	}
	for _, write := range []func(io.Writer, *record.Record) error{report.Page, report.Markdown, report.JUnit} {
		if err := write(io.Discard, r); err != nil {
			t.Error(err)
		}
	}
	// The same digest shows that no field was dropped, renamed or added.
	digest, dir := r.Digest, t.TempDir()
	if err := r.Write(dir); err != nil || r.Digest != digest {
		again, _ := os.ReadFile(filepath.Join(dir, record.File))
		t.Errorf("%v; it is now written as:\n%s", err, again)
	}
}
