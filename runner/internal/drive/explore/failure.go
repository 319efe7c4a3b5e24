package explore

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Failure is the first schedule that failed, shrunk.
type Failure struct {
	// Check is the name of a rule, or "ends", "healthy" or "crash".
	Check  string `json:"check"`
	Task   string `json:"task,omitempty"`
	Detail string `json:"detail"`
	// Schedule is its number. 0 is the one healthy task that comes before the search.
	Schedule int `json:"schedule"`
	// Script is a .txtar file with that many Commands.
	Script   string `json:"script"`
	Commands int    `json:"commands"`
	// Repeats is set if the script was run, and failed in the same way.
	Repeats bool `json:"repeats"`
	// File is set by Save.
	File string `json:"file,omitempty"`
	// Result is that of running the script.
	Result *script.Result `json:"-"`
}

func (e *Explorer) failure(boundaries *boundaries, f *finding) *Failure {
	s := f.Schedule
	var lines []string
	if overrides := e.overrides(); overrides != "" {
		lines = append(lines, "set"+overrides)
	}
	lines = append(lines, s.commands(boundaries)...)

	tasks := map[string]bool{}
	for _, a := range s.Actions {
		for _, arrival := range a.arrivals() {
			tasks[arrival.ID] = true
		}
	}
	delete(tasks, "")
	why := "The rules judge the whole run, once it has drained."
	last := []string{fmt.Sprintf("expect total tasks=%d", len(tasks)+s.Healthy)}
	if f.Check == checkHealthy {
		why = "Nothing stands in this task's way."
		last = []string{"drain", "expect task " + f.Task + " disposition=accepted"}
	}

	failure := &Failure{
		Check:    f.Check,
		Task:     f.Task,
		Detail:   f.Detail,
		Schedule: s.Number,
		Commands: len(lines) + len(last),
	}
	headline, _, _ := strings.Cut(e.secrets().Mask(failure.headline()), "\n")
	failure.Script = fmt.Sprintf("# Found by cutoff explore, as schedule %d of seed %d. "+
		"With the fault,\n# %s.\n%s\n\n# %s\n%s\n",
		s.Number, e.Seed, strings.TrimRight(text.Printable(headline), ".:"), strings.Join(lines, "\n"), why,
		strings.Join(last, "\n"))
	return failure
}

// secrets stay out of a script, which is made to be committed.
func (e *Explorer) secrets() private.Secrets {
	if app := e.Subject.App; app != nil {
		return private.Of(e.Charter, app.Command...)
	}
	return private.Of(e.Charter)
}

// overrides spells those that a script can make itself, so that it fails without them on the command line.
func (e *Explorer) overrides() (words string) {
	for _, assignment := range e.Set {
		if strings.HasPrefix(strings.TrimPrefix(assignment, "charter."), "subject") ||
			strings.ContainsAny(assignment, "\r\n") {
			continue
		}
		if e.secrets().Mask(assignment) != assignment {
			continue
		}
		if strings.ContainsAny(assignment, " \t'#$") {
			assignment = quote(assignment)
		}
		words += " " + assignment
	}
	return words
}

func (f *Failure) headline() string {
	what := "rule " + f.Check + " is broken"
	switch f.Check {
	case checkEnds:
		what = "something never ends"
	case checkHealthy:
		what = "healthy work is not accepted"
	case checkCrash:
		what = "the subject crashes"
	}
	if f.Task != "" {
		what += " (task " + f.Task + ")"
	}
	return what + ": " + f.Detail
}

// name is the same for the same commands, so that one failure is saved once, and never over another.
func (f *Failure) name() string {
	hash := sha256.New()
	for line := range strings.Lines(f.Script) {
		if !strings.HasPrefix(line, "#") {
			hash.Write([]byte(line))
		}
	}
	return fmt.Sprintf("%s-%x", f.Check, hash.Sum(nil)[:4])
}

// Save writes the script into a folder. A file of the same name, which the user may have edited, is kept.
func (f *Failure) Save(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	path := filepath.Join(dir, f.name()+".txtar")
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		if err := os.WriteFile(path, []byte(f.Script), 0o666); err != nil {
			return err
		}
	}
	f.File = path
	return nil
}

func failsLike(result *script.Result, f *finding) bool {
	if result == nil || result.Verdict != verdict.Fail {
		return false
	}
	rule := rules.Rule(f.Check)
	switch {
	case f.Check == checkEnds && f.Task != "":
		rule = rules.Deadline
	case f.Check == checkEnds, f.Check == checkHealthy, f.Check == checkCrash:
		return slices.ContainsFunc(result.Problems, func(p verdict.Finding) bool {
			return p.Verdict == verdict.Fail && p.Task == f.Task
		})
	}
	return slices.ContainsFunc(result.Violations, func(v rules.Violation) bool { return v.Rule == rule })
}
