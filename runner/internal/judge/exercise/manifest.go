// Package exercise reads and judges the folder that a live exercise leaves: its manifest and its ledger.
package exercise

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// The files that [Judge] reads.
const (
	ManifestFile = "exercise.json"
	LedgerFile   = "ledger.jsonl"
)

const (
	// Version is that of the manifest, the result and the register.
	Version        = 1
	manifestFormat = "cutoff-exercise"
)

// The bases of a result.
const (
	// Observed results came from AWS's own endpoints.
	Observed = "observed"
	// Rehearsal results came from an endpoint that the charter names, and say nothing of AWS.
	Rehearsal = "rehearsal"
)

// BasisOf says whether an exercise would reach AWS.
func BasisOf(x *schema.Exercise) string {
	if x.Endpoint+x.STSEndpoint+x.QuotasEndpoint+x.MetricsEndpoint != "" {
		return Rehearsal
	}
	return Observed
}

// Phase is one step of an exercise, as it was planned.
type Phase struct {
	Name     string        `json:"name"`
	Duration time.Duration `json:"durationNs"`
	// Rate is 0 for a trace, and Concurrency for no limit.
	Rate        float64 `json:"rate"`
	MaxTokens   int32   `json:"maxTokens"`
	Concurrency int     `json:"concurrency"`
	// Changes names the dimension that differs from the phase before.
	Changes string `json:"changes,omitempty"`
	Tasks   int    `json:"tasks"`
	// Input and Output are the mean tokens of a call.
	Input  float64 `json:"input"`
	Output float64 `json:"output"`
	// Full is set if it has the charter's own sizes and limits, at its highest
	// rate or more, for a minute or the whole of a shorter workload.
	Full bool `json:"full"`
}

// Manifest is what an exercise began with.
type Manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// ID tells the exercise from others of the same charter, in the register.
	ID string `json:"id"`
	// Charter is masked as a record's is, and has the authority of the latest resumption.
	Charter   *schema.Charter `json:"charter"`
	Seed      uint64          `json:"seed"`
	Corpus    string          `json:"corpus"`
	Phases    []Phase         `json:"phases"`
	Predicted []Figures       `json:"predicted"`
}

// Digest is a short hash of plain data.
func Digest(parts ...any) string {
	data, _ := json.Marshal(parts) // they are all plain data
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// Configuration identifies what a live result is about, given a masked charter.
// Evidence such as quotas and latency may change without outdating the result.
func Configuration(c *schema.Charter) string {
	return Digest(c.Task, c.Route, c.Retry, c.Allocation, c.Workload, c.Objective)
}

// Revision covers all that a resumption may not change. The ledger carries it,
// which ties the two files together and marks a rehearsal's ledger wherever it goes.
func (m *Manifest) Revision() string {
	x := *m.Charter.Exercise
	x.Owner = ""
	x.StopOwner = ""
	x.Expires = time.Time{}
	x.Read = nil
	x.Invoke = nil
	return BasisOf(&x) + "-" + Digest(Configuration(m.Charter), x, m.Seed, m.Corpus, m.Phases)
}

// ReadManifest refuses one that is damaged or of an unknown version.
func ReadManifest(folder string) (*Manifest, error) {
	path := filepath.Join(folder, ManifestFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var m Manifest
	err = json.Unmarshal(data, &m)
	switch c := m.Charter; {
	case m.Format == manifestFormat && m.Version != Version:
		return nil, fmt.Errorf("%s: version %d is unknown; this build reads version %d", path, m.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("%s: damaged: %w", path, err)
	case m.Format != manifestFormat || len(m.Phases) == 0 || len(m.Predicted) != len(m.Phases) || c == nil ||
		c.Objective == nil ||
		c.Exercise == nil || c.Exercise.Caps == nil || c.Exercise.Prices == nil:
		return nil, fmt.Errorf("%s: not the whole manifest of an exercise", path)
	}
	return &m, nil
}

// NewManifest is for an exercise that has not begun. Its charter must be masked.
func NewManifest(c *schema.Charter, seed uint64, corpus string, phases []Phase) *Manifest {
	return &Manifest{
		Format:  manifestFormat,
		Version: Version,
		ID:      rand.Text(),
		Charter: c,
		Seed:    seed,
		Corpus:  corpus,
		Phases:  phases,
	}
}

const (
	// idFormat names a task by its phase, the run of that phase and its turn, each from 1.
	idFormat = "p%dr%dt%d"
	// offlineSuffix ends the ID of an offline task, so that the ledger alone tells the classes apart.
	offlineSuffix = "-offline"
)

// TaskID names a task. phase and turn count from 0.
func TaskID(phase, run, turn int, offline bool) string {
	return fmt.Sprintf(idFormat, phase+1, run, turn+1) + text.When(offline, offlineSuffix)
}
