package rig

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/runner/internal/text"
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
		path, err = schema.Find(".")
		if err != nil {
			return nil, err
		}
	}
	charter, err := schema.Load(path)
	if err == nil && len(s.Set) > 0 {
		charter, err = charter.Set(s.Set...)
	}
	if err == nil && s.setsDuration() && charter.Workload != nil && charter.Workload.Traced() {
		charter, err = charter.Set("workload.trace.cut=true")
	}
	// A secret that is refused, perhaps for want of quotes, is still a secret.
	problems, _ := errors.AsType[schema.Problems](err)
	for i, p := range problems {
		want, got, _ := strings.Cut(p.Message, ", got ")
		if !strings.HasPrefix(p.Field, "exercise") && private.Holds(p.Field, got) {
			problems[i].Message = want
		}
	}
	return charter, err
}

// setsDuration tells a duration that is given for this run from one in the file, which may be left
// over from before its trace.
func (s Spec) setsDuration() bool {
	return slices.ContainsFunc(s.Set, func(assignment string) bool {
		return strings.HasPrefix(assignment, "workload.duration=") && assignment != "workload.duration=null"
	})
}

// Secrets lists what must be kept out of any output. A charter that cannot be loaded adds none,
// since nothing is then run.
func (s Spec) Secrets() private.Secrets {
	charter, err := s.Load()
	if err != nil {
		charter = &schema.Charter{}
	}
	return private.Of(charter, s.App)
}

// Open gives the charter and the subject, as the options of a run.
func (s Spec) Open() (Options, error) {
	charter, err := s.Load()
	if err != nil {
		return Options{}, err
	}
	subject, err := Choose(charter, s.Build, s.App, s.Speed)
	return Options{Charter: charter, Subject: subject, Seed: s.Seed}, err
}

// Command spells a cutoff command that has the same options, for a POSIX shell.
// It goes into reports, so it has "..." for whatever may be a secret.
func (s Spec) Command(name string, args ...string) string {
	words := []string{"cutoff", name}
	if s.Charter != "" {
		words = append(words, "-c", s.Charter)
	}
	for _, assignment := range s.Set {
		switch path, value, _ := strings.Cut(assignment, "="); {
		case path == "subject.command" && !strings.HasPrefix(value, "["):
			assignment = path + "=" + elide(value)
		case value != "null" && private.Holds(path, value):
			assignment = path + "=..."
		}
		words = append(words, "--set", assignment)
	}
	if s.Seed != 0 {
		words = append(words, "--seed", strconv.FormatUint(s.Seed, 10))
	}
	if s.App != "" {
		words = append(words, "--app", elide(s.App))
	}
	if s.Speed == 1 {
		words = append(words, "--speed", "1")
	}
	return text.Shell(append(words, args...)...)
}

func elide(command string) string {
	shown, hidden := private.Split([]string{command})
	if len(hidden) == 0 {
		return command
	}
	return strings.Join(append(shown, "..."), " ")
}
