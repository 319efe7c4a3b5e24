package script_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
	"github.com/cutoff/cutoff/scripts"
)

// FuzzScript holds that no script crashes the runner, and that a verdict always has its grounds.
func FuzzScript(f *testing.F) {
	charter, err := schema.Load("../../../../scripts/scenarios/charter.cue")
	if err != nil {
		f.Fatal(err)
	}
	fixtures, _ := fs.Glob(scripts.Fixtures, "fixtures/*")
	scenarios, _ := filepath.Glob("../../../../scripts/scenarios/*.txtar")
	for _, name := range fixtures {
		scenarios = append(scenarios, "../../../../scripts/"+name)
	}
	for _, path := range scenarios {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		result := script.Run(t.Context(), t, scenario.Source{Name: "fuzz", File: "fuzz", Data: append([]byte{}, data...)}, script.Options{Charter: charter})
		if result.Verdict == verdict.Pass && (result.Logs == nil || len(result.Logs.Wire) < 2) {
			t.Error("a pass with nothing observed")
		}
		if result.Verdict != verdict.Pass && len(result.Problems)+len(result.Violations) == 0 {
			t.Errorf("%s with no cause", result.Verdict)
		}
		if result.Logs != nil {
			result.Logs.Timeline()
		}
	})
}
