package check_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyDraftsOfKilledChecksAreCleared(t *testing.T) {
	p := newProject(t, "service.refill=sliding")
	p.write(".cutoff-draft-killed/lock", "")
	p.write(".cutoff-draft-killed/new/tests/healthy.wire.jsonl", "")
	p.write(".cutoff-draft-swapping/new/record.json", "")
	p.write(".cutoff-draft-swapping/old/record.json", "")

	// A second check comes and goes while the first has a draft.
	first := p.prepare()
	first.Tell = func(stage string) {
		if strings.HasPrefix(stage, "offering") {
			p.check()
		}
	}
	if d := p.run(first).Decision; d.Verdict != "pass" {
		t.Errorf("got %+v", d)
	}
	left, err := filepath.Glob(p.path(".cutoff-draft-*"))
	p.must(err)
	if diff := cmp.Diff([]string{p.path(".cutoff-draft-swapping")}, left); diff != "" {
		t.Error(diff)
	}
}
