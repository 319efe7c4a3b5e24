// Package target resolves the options that every command shares into a charter and a subject.
package target

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/rig"
	"github.com/cutoff/cutoff/runner/internal/subject"
	"github.com/cutoff/cutoff/schema"
)

// Spec is what the user asked to have tested.
type Spec struct {
	// Charter is a path. If it is empty, the charter is looked for in the working folder.
	Charter string
	Set     []string
	Seed    uint64
	Build   func(subject.Env) (subject.Subject, error)
	App     string
	Speed   float64
}

// Load reads the charter and applies the overrides.
func (s Spec) Load() (*schema.Charter, error) {
	path := s.Charter
	if path == "" {
		var err error
		if path, err = schema.Find("."); err != nil {
			return nil, err
		}
	}
	charter, err := schema.Load(path)
	if err != nil || len(s.Set) == 0 {
		return charter, err
	}
	if charter, err = charter.Set(s.Set...); err != nil {
		return nil, err
	}
	// A duration in the file may be left over from before the trace. One that is given for this run is meant.
	meant := slices.ContainsFunc(s.Set, func(assignment string) bool {
		return strings.HasPrefix(assignment, "workload.duration=") && assignment != "workload.duration=null"
	})
	if meant && charter.Workload.Traced() {
		return charter.Set("workload.trace.cut=true")
	}
	return charter, nil
}

// Open gives the charter and the subject, as the options of a run.
func (s Spec) Open() (rig.Options, error) {
	charter, err := s.Load()
	if err != nil {
		return rig.Options{}, err
	}
	subject, err := rig.Choose(charter, s.Build, s.App, s.Speed)
	return rig.Options{Charter: charter, Subject: subject, Seed: s.Seed}, err
}

// Command spells a cutoff command that has the same options, for a POSIX shell.
func (s Spec) Command(name string, args ...string) string {
	words := []string{"cutoff", name}
	if s.Charter != "" {
		words = append(words, "-c", s.Charter)
	}
	for _, assignment := range s.Set {
		if path, _, _ := strings.Cut(assignment, "="); strings.HasPrefix(path, "subject.env") || strings.HasPrefix(path, "subject.http.headers") {
			// The value may be a secret, and this command goes into reports.
			assignment = path + "=..."
		}
		words = append(words, "--set", assignment)
	}
	if s.Seed != 0 {
		words = append(words, "--seed", strconv.FormatUint(s.Seed, 10))
	}
	if s.App != "" {
		words = append(words, "--app", s.App)
	}
	if s.Speed > 1 {
		words = append(words, "--speed", strconv.FormatFloat(s.Speed, 'g', -1, 64))
	}
	return Shell(append(words, args...)...)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Shell joins words into a command in which each stays one literal word.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
