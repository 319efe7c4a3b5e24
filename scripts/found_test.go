package scripts_test

import (
	"testing"

	"github.com/cutoff/cutoff/runner"
)

// TestFound runs the orderings that exploration has shown to matter.
func TestFound(t *testing.T) {
	runner.Run(t, runner.Params{Charter: "scenarios/charter.cue", Scripts: []string{"found"}})
}
