// Package runner runs cutoff's fixtures and scenario scripts under go test.
//
//	func TestDeadline(t *testing.T) {
//		runner.Run(t, runner.Params{Charter: "charter.cue", Subject: newSubject})
//	}
//
// Each script drives the subject through the real AWS SDK against an inert
// Bedrock, on a virtual clock of its own. No connection leaves the machine.
package runner

import (
	"cmp"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Params say what to test. The zero value runs the fixtures and the scripts folder
// with the charter in the working folder, against the subject that it declares.
type Params struct {
	// Charter is the path of a CUE, YAML or JSON charter.
	Charter string
	// Set overrides the charter, with each entry as PATH=VALUE.
	Set []string
	// Scripts lists files, and folders to search for .txtar files. With none, the
	// fixtures run, and the scripts in the folder "scripts" beside the charter.
	Scripts []string
	// Fixtures runs the fixtures as well as Scripts, or alone if there are none.
	Fixtures bool

	// Subject builds the application afresh for each script. It runs in a second
	// copy of the test binary, which repeats the calling test up to this call.
	Subject func(Env) (Subject, error)
	// App is a command line that starts the application as a process, in place of the charter's.
	App string
	// Speed, if it is 1, runs a process in real time. With more, or none, it gets a virtual clock where it can.
	Speed float64

	// Seed fixes every random choice.
	Seed uint64
	// Update rewrites the goldens of scripts that otherwise pass. So does CUTOFF_UPDATE=1.
	Update bool
	// AllowExec lets scripts use testscript's exec and its file commands.
	AllowExec bool
}

type (
	// Env is what a subject is built from: AWS, an aws.Config that reaches only the
	// inert Bedrock; the Charter; and the Config and Options for envelope.New.
	Env = subject.Env
	// Subject is an application under test: a function Do from a Task to a text or
	// an error, or else a Handler, and optionally Stop, Resume, Close and Account.
	Subject = subject.Subject
	// Task is one delivery of a piece of work: its ID, Prompt, InputTokens, Intake and Cutoff.
	Task = subject.Task
	// Attempt is a subject's own record of one send: its Error and Usage.
	Attempt = subject.Attempt
	// Result is what came of one script: its Name, Verdict, Violations and Problems.
	Result = script.Result
	// Violation is one breach of a Rule by a Task, with its Detail.
	Violation = rules.Violation
)

// Details puts a result into the words that [Run] would log.
func Details(r *Result) string { return script.Style{}.Details(r) }

// ErrDegraded is what a subject returns for a fallback answer, which is counted apart and is not accepted.
var ErrDegraded = subject.ErrDegraded

// Run runs each script as a subtest, which fails unless its verdict is pass. An
// unverified script fails too, since a skip is green.
func Run(t *testing.T, p Params) {
	t.Helper()
	s := p.open(t)
	if s == nil {
		return
	}
	subject := p.clean(s.Subject.Name())
	secrets := p.spec().Secrets()
	t.Logf("subject: %s", subject)
	s.Each(func(_ int, source scenario.Source) {
		t.Run(source.Name, func(t *testing.T) {
			style := script.Style{Secrets: secrets, Repeat: func(*Result) string {
				return text.Shell("go", "test", "-run", isolate.Pattern(t.Name()), workingDir())
			}}
			result := s.RunOne(t.Context(), t, source)
			if result.RealTime != "" {
				t.Logf("it ran in real time, since %s", result.RealTime)
			}
			if details := style.Details(result); result.Verdict != verdict.Pass {
				t.Errorf("%s, with subject %s\n%s", result.Verdict, subject, details)
			} else if details != "" {
				t.Log(details)
			}
		})
	})
}

// Evaluate runs the scripts as [Run] does, but returns their results and fails t
// only if nothing can be run. It serves to show that a faulty subject is caught.
//
// In the copy of the test binary that does a later call's work, Evaluate returns
// nothing, so give each call a test or subtest of its own.
func Evaluate(t *testing.T, p Params) []*Result {
	t.Helper()
	s := p.open(t)
	if s == nil {
		return nil
	}
	s.KeepLogs = true
	secrets := p.spec().Secrets()
	return s.Run(t.Context(), t, func(r *Result) { maskResult(r, secrets) }).Scripts
}

func (p Params) spec() rig.Spec {
	return rig.Spec{Charter: p.Charter, Set: p.Set, Seed: p.Seed, Build: p.Subject, App: p.App, Speed: p.Speed}
}

// scriptJob is one script, as a copy of the test binary is given it.
type scriptJob struct {
	Source                       scenario.Source
	Update, SingleAttempt, Apart bool
}

// open returns nil in a copy of the test binary whose job lies with another call.
func (p Params) open(t *testing.T) *script.Suite {
	t.Helper()
	site := isolate.Here(t)
	if isolate.InCopy() && p.Subject == nil {
		return nil
	}
	s, err := script.OpenSuite(p.spec(), p.Scripts, p.Fixtures)
	p.must(t, err)
	s.Update = p.Update || os.Getenv("CUTOFF_UPDATE") == "1"
	s.AllowExec = p.AllowExec

	switch {
	case isolate.InCopy():
		isolate.Serve(site, func(job scriptJob) *Result {
			s.Update = job.Update
			s.Subject.SingleAttempt = job.SingleAttempt
			s.Apart = job.Apart
			return script.Run(t.Context(), t, job.Source, s.Options)
		})
		return nil
	case p.Subject != nil:
		s.Isolate = func(source scenario.Source, options script.Options) *Result {
			return runIsolated(site, source, options)
		}
	case s.Subject.IsProcess():
		forgoCache()
	}
	return s
}

func runIsolated(site isolate.Site, source scenario.Source, options script.Options) *Result {
	job := scriptJob{source, options.Update, options.Subject.SingleAttempt, options.Apart}
	region := "us-east-1"
	if options.Charter != nil {
		region = options.Charter.Route.Region
	}
	if source.Data == nil {
		// go test notices a changed script only if this process has opened it.
		if file, err := os.Open(source.File); err == nil {
			_ = file.Close()
		}
		if !filepath.IsAbs(source.File) {
			job.Source.File = filepath.Join(workingDir(), source.File)
		}
	}

	result, err := isolate.Run[scriptJob, *Result](site, options.Seed, region, job)
	if err != nil {
		problem := verdict.Finding{Verdict: verdict.Unverified, Message: err.Error()}
		if crash, ok := errors.AsType[*isolate.Crash](err); ok && !crash.Stuck {
			problem.Verdict = verdict.Fail
		}
		result = script.NewResult(source)
		result.Add(problem)
	}
	result.File = source.File
	return result
}

// forgoCache keeps go test from reusing this run's result. It tracks only the files
// that the test process opens inside the module, and an app's behaviour also depends
// on its interpreter, its packages and sources elsewhere. It caches nothing without this log.
func forgoCache() {
	if log := flag.Lookup("test.testlogfile"); log != nil && log.Value.String() != "" {
		// Where an open file cannot be removed, a stray line in it has the same effect.
		if os.Remove(log.Value.String()) != nil {
			if file, err := os.OpenFile(log.Value.String(), os.O_WRONLY, 0); err == nil {
				_, _ = file.WriteAt([]byte("unusable"), 64<<20)
				_ = file.Close()
			}
		}
	}
}

func workingDir() string {
	dir, _ := os.Getwd()
	return cmp.Or(dir, ".")
}
