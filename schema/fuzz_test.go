package schema_test

import (
	"encoding/json"
	"testing"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/schema"
)

// FuzzCharter holds that no data file or override crashes the loader, and that
// whatever it takes can be run. CUE files are left out, since they are programs.
func FuzzCharter(f *testing.F) {
	example, err := schema.Load("../scripts/charter.cue")
	if err != nil {
		f.Fatal(err)
	}
	full, _ := json.Marshal(map[string]any{"charter": example})
	f.Add(full, false, "workload.mix.0.input=5")
	f.Add([]byte("charter:\n  task: &t {deadline: 15s, allowance: 6s}\n  route:\n    region: us-east-1\n    model: a.b\n    maxTokens: 10 # c\n    burndown: 1\n"), true, "retry.sdk={attempts: 2}")
	f.Fuzz(func(t *testing.T, data []byte, isYAML bool, assignment string) {
		charter, err := schema.Parse(map[bool]string{false: "c.json", true: "c.yaml"}[isYAML], data)
		if err != nil {
			return
		}
		if changed, err := charter.Set(assignment); err == nil {
			charter = changed
		}
		charter.Findings()
		exported, _ := json.Marshal(charter.Envelope())
		if _, err := envelope.ParseConfig(exported); err != nil {
			t.Error(err)
		}
	})
}
