// Package script runs one scenario script, on testscript, to a verdict.
package script

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// Options are what all scripts of a suite share.
type Options struct {
	// Charter may be nil if every script brings its own.
	Charter *schema.Charter
	// Set has already been applied to Charter. It is applied to a script's own as well.
	Set       []string
	Subject   rig.Subject
	Seed      uint64
	Update    bool
	AllowExec bool
	// Apart turns on the condition of that name.
	Apart bool
}

// Run runs a script. t only lends its virtual clock, and is never failed.
func Run(ctx context.Context, t *testing.T, source scenario.Source, options Options) *Result {
	s := newSession(ctx, source, options)
	if !s.open() {
		return s.result
	}
	defer s.close()

	leak := options.Subject.Clock().Enter(t, func() {
		s.execute()
		s.finish()
	})
	if leak != "" && s.result.Verdict != verdict.Invalid {
		s.result.Add(verdict.Finding{Verdict: verdict.Fail, Message: leak})
	}

	if reason := s.charter.Waive[source.Name]; reason != "" && s.result.CanWaive() {
		s.result.Verdict = verdict.Pass
		s.result.Waived = reason
	}
	if options.Update && source.Data == nil && s.result.Verdict == verdict.Pass {
		archive, err := txtar.ParseFile(s.marked)
		if err == nil {
			s.result.Updated, err = s.program.update(source.File, archive.Files)
		}
		s.report(err)
	}
	return s.result
}

func newSession(ctx context.Context, source scenario.Source, options Options) *session {
	result := NewResult(source)
	result.RealTime = options.Subject.RealTime
	return &session{ctx: ctx, source: source, options: options, result: result, charter: options.Charter}
}

// open checks the script, and writes it where testscript can read it.
func (s *session) open() (ok bool) {
	var work string
	var err error
	s.program, err = prepare(s.source, s.options.AllowExec)
	if err == nil {
		err = s.ownCharter()
	}
	if err == nil {
		work, err = os.MkdirTemp("", "cutoff-")
	}
	if err == nil {
		s.marked = filepath.Join(work, "script.txtar")
		err = os.WriteFile(s.marked, s.program.marked, 0o600)
		if err != nil {
			s.close()
		}
	}
	s.report(err)
	return err == nil
}

func (s *session) close() { _ = os.RemoveAll(filepath.Dir(s.marked)) }

// ownCharter takes the charter from the archive if it has one.
func (s *session) ownCharter() error {
	for _, name := range slices.Sorted(maps.Keys(s.program.firstLine)) {
		if !slices.Contains(charterNames, name) {
			continue
		}
		data, _ := s.program.file(name)
		charter, err := schema.Parse(name, data)
		if err == nil {
			charter, err = charter.Set(s.options.Set...)
		}
		if err != nil {
			return err
		}
		if declared := charter.Subject; declared != nil && declared.Kind != "envelope" &&
			s.options.Subject.Build == nil && s.options.Subject.App == nil {
			return &badInput{
				s.program.firstLine[name],
				"a script cannot choose the subject: declare it in the suite's charter, or give --app",
			}
		}
		s.charter = charter
		return nil
	}
	if s.charter == nil {
		return invalid("there is no charter: give one with -c, put charter.cue in the archive, or run cutoff init")
	}
	return nil
}

// errHalt ends a script early. Its cause has already been reported.
var errHalt = errors.New("halted")

func (s *session) execute() {
	handlers := map[string]func(*testscript.TestScript, bool, []string){}
	for _, c := range Commands {
		name, _, _ := strings.Cut(c.Usage, " ")
		handlers[name] = func(ts *testscript.TestScript, _ bool, args []string) {
			s.ts = ts
			s.report(s.dispatch(name, args))
			if s.halted {
				ts.Fatalf("halted")
			}
			s.followCeiling()
		}
	}
	t := &scriptT{}
	t.Run("", func(testscript.T) {
		testscript.RunT(t, testscript.Params{
			Files: []string{s.marked}, WorkdirRoot: filepath.Dir(s.marked), Cmds: handlers, Condition: s.condition,
			UpdateScripts: s.options.Update, RequireExplicitExec: true, RequireUniqueNames: true,
			Setup: func(env *testscript.Env) error {
				s.setVariables(env.Setenv)
				return nil
			},
		})
	})
	if t.failed && !s.halted {
		s.halted = true
		s.builtinFailed(t.log.String())
	}
}

// builtinFailed reports one of testscript's own commands from the end of its transcript.
func (s *session) builtinFailed(transcript string) {
	if i := strings.LastIndex(transcript, "[line:"); i >= 0 {
		_, transcript, _ = strings.Cut(transcript[i:], "\n")
	}
	detail, message, _ := strings.Cut(transcript, "FAIL: ")
	if _, after, ok := strings.Cut(message, ".txtar:"); ok {
		_, message, _ = strings.Cut(after, ": ")
	}
	outcome := verdict.Fail
	if strings.HasPrefix(message, "usage:") || strings.HasPrefix(message, "error parsing regexp") || s.line == 0 {
		outcome = verdict.Invalid
	}
	s.add(verdict.Finding{Verdict: outcome, Message: strings.TrimSpace(strings.TrimSpace(message) + "\n" + detail)})
}

func (s *session) condition(name string) (bool, error) {
	if digits, ok := strings.CutPrefix(name, "line:"); ok {
		s.line, _ = strconv.Atoi(digits)
		if s.program.compares[s.line] {
			s.expectations++
			s.sawDecline = true
		}
		return true, nil
	}
	c := findCondition(name)
	if c.needsSubject {
		if err := s.start(); err != nil {
			s.report(err)
			return false, err
		}
	}
	return c.holds(s), nil
}

// scriptT lets testscript run a script in place, with the outcome kept as a value.
type scriptT struct {
	log    strings.Builder
	failed bool
}

type failNow struct{}

func (t *scriptT) Run(_ string, f func(testscript.T)) {
	defer func() {
		if p := recover(); p != nil && p != (failNow{}) {
			panic(p)
		}
	}()
	f(t)
}

func (t *scriptT) FailNow() {
	t.failed = true
	panic(failNow{})
}

func (t *scriptT) Fatal(args ...any) {
	t.Log(append([]any{"FAIL: "}, args...)...)
	t.FailNow()
}

func (t *scriptT) Skip(args ...any) { t.Fatal(args...) }
func (t *scriptT) Log(args ...any)  { fmt.Fprint(&t.log, args...) }
func (t *scriptT) Parallel()        {}
func (t *scriptT) Verbose() bool    { return false }
