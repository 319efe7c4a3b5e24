package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func init() { commands = append(commands, (*cli).testCommand) }

type testFlags struct {
	pattern, junit, out       string
	verbose, update, fixtures bool
}

func (c *cli) testCommand() *cobra.Command {
	var f testFlags
	command := &cobra.Command{
		Use:   "test [SCRIPT or DIR...]",
		Short: "Run the named scripts, or else the fixtures and the scripts folder beside the charter",
		RunE:  func(command *cobra.Command, paths []string) error { return c.test(command, paths, f) },
	}
	c.charterFlags(command)
	c.subjectFlags(command)
	c.seedFlag(command)
	c.jsonFlag(command)
	flags := command.Flags()
	flags.StringVar(&f.pattern, "run", "", "run only the scripts whose name matches `REGEXP`")
	flags.BoolVar(&f.fixtures, "fixtures", false, "run the fixtures, and only the scripts that are named")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show every script's sends and timeline")
	flags.BoolVar(&f.update, "update", false, "rewrite the goldens of scripts that otherwise pass")
	flags.StringVar(&f.junit, "junit", "", "also write a JUnit report to `FILE`")
	flags.StringVar(&f.out, "out", "", "save each script's wire log and ledger in `DIR`")
	return command
}

func (c *cli) test(command *cobra.Command, paths []string, f testFlags) error {
	s, err := script.OpenSuite(c.spec, paths, f.fixtures)
	if err != nil {
		return err
	}
	selected, err := regexp.Compile(f.pattern)
	if err != nil {
		return fmt.Errorf("--run: %w", err)
	}
	s.Sources = slices.DeleteFunc(s.Sources, func(source scenario.Source) bool {
		return !selected.MatchString(source.Name)
	})
	if len(s.Sources) == 0 {
		return fmt.Errorf("--run %q matches no script", f.pattern)
	}
	s.Update = f.update
	s.KeepLogs = f.verbose || f.out != ""

	report := s.Run(command.Context(), c.t, c.progress(s))
	c.verdict = report.Verdict
	style := script.Style{Verbose: f.verbose, Secrets: c.stdout.secrets, Repeat: func(r *script.Result) string {
		if r.Fixture {
			return c.spec.Command("test", "--run", "^"+r.Name+"$")
		}
		return c.spec.Command("test", r.File)
	}}
	if f.out != "" {
		if err := saveLogs(f.out, report.Scripts); err != nil {
			return err
		}
	}
	if f.junit != "" {
		if err := writeJUnit(f.junit, report.JUnit(style)); err != nil {
			return err
		}
	}

	if c.json {
		return c.printJSON(report.WithoutLogs())
	}
	return report.Write(c.stdout, style)
}

// progress tells of each script as it ends, when they are of a process.
func (c *cli) progress(s *script.Suite) func(*script.Result) {
	if !s.Subject.IsProcess() {
		return nil
	}
	c.note("Running %d scripts side by side against %s", len(s.Sources), s.Subject.Name())
	var mu sync.Mutex
	done := 0
	return func(r *script.Result) {
		mu.Lock()
		defer mu.Unlock()
		done++
		c.note("[%d/%d] %s: %s", done, len(s.Sources), r.Name, script.Outcome(r))
	}
}

func saveLogs(dir string, results []*script.Result) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, r := range results {
		if r.Logs == nil {
			continue
		}
		if err := r.Logs.Save(dir, logs.Name("", r.Name)); err != nil {
			return err
		}
	}
	return nil
}

func writeJUnit(path string, report *verdict.JUnit) error {
	var data bytes.Buffer
	if err := report.Write(&data); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, data.Bytes(), 0o666)
}
