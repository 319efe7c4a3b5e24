package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/check"
	"github.com/cutoff/cutoff/runner/internal/drive/explore"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func init() { commands = append(commands, (*cli).checkCommand) }

func (c *cli) checkCommand() *cobra.Command {
	var options check.Options
	var sweep, verbose bool
	command := &cobra.Command{
		Use:   "check [SCRIPT or DIR...]",
		Short: "Vet, test, explore, load and sweep, and write the record and its report",
		Long: "Vet, test, explore, load and sweep, and write the record and its report.\n\n" +
			"The fixtures always run, and the scripts that are named, " +
			"or else those in the scripts folder beside the charter. " +
			"It exits as cutoff gate would on the new folder. After bad input, a full disk or an interrupt, " +
			"the earlier folder is as it was.",
		Example: "  cutoff check\n  cutoff check --schedules 1000 --out evidence",
		RunE: func(command *cobra.Command, paths []string) error {
			if command.Flags().Changed("sweep") {
				options.Sweep = &sweep
			}
			if options.Schedules < 0 || options.ValidFor <= 0 || options.TimeLimit <= 0 || options.Out == "" {
				return errors.New("--valid-for and --time-limit must be above zero, " +
					"--schedules not below it, and --out a folder")
			} else if command.Flags().Changed("schedules") && options.Schedules == 0 {
				options.Schedules = -1
			}
			return c.check(command, paths, options, verbose)
		},
	}
	c.charterFlags(command)
	c.subjectFlags(command)
	c.seedFlag(command)
	c.jsonFlag(command)
	flags := command.Flags()
	flags.StringVar(&options.Out, "out", check.DefaultOut,
		"write to `DIR`, which must be new, empty, or an earlier check's")
	flags.DurationVar(&options.ValidFor, "valid-for", check.DefaultValidity, "let the record expire after this `TIME`")
	flags.BoolVar(&sweep, "sweep", false,
		"sweep for the highest rate, which is the default unless the subject runs in real time; --sweep=false never does")
	flags.IntVar(&options.Seeds, "seeds", 0, "bound the sweep's rate over `N` seeds, as in cutoff sweep")
	flags.IntVar(&options.Tasks, "tasks", 0, "aim at `N` tasks for each of those seeds")
	flags.IntVar(&options.Schedules, "schedules", 0, fmt.Sprintf("explore `N` schedules, or none with 0 (default: "+
		"%d, %d for a process, or %d in real time)",
		check.DefaultSchedules, check.DefaultProcessSchedules, check.DefaultRealTimeSchedules))
	flags.StringSliceVar(&options.Without, "without",
		nil, "leave `KIND` out of the exploration: "+strings.Join(explore.Omissions, ", "))
	flags.DurationVar(&options.TimeLimit, "time-limit", check.DefaultTimeLimit,
		"refuse a check in real time if that would take longer than `TIME`")
	flags.BoolVarP(&verbose, "verbose", "v", false, "show the timeline of each script that does not pass")
	return command
}

func (c *cli) check(command *cobra.Command, paths []string, options check.Options, verbose bool) error {
	bench, err := c.openBench("")
	if err != nil {
		return err
	}
	scripts, err := script.OpenSuite(c.spec, paths, len(paths) > 0)
	if err != nil {
		return err
	}
	run := check.Check{
		Options: options, Spec: c.spec, Scripts: paths, Suite: scripts, Bench: bench, Tell: func(stage string) {
			c.note("%s…", stage)
		},
		Announce: func(wait time.Duration) {
			c.noteRealTime(bench.Subject, wait.Round(5*time.Second), "")
		},
	}
	outcome, err := run.Run(command.Context(), c.t)
	if errors.Is(err, check.ErrInterrupted) {
		c.note("%v", err)
		c.verdict = verdict.Unverified
		if c.json {
			return c.printJSON(map[string]any{"verdict": c.verdict, "error": err.Error()})
		}
		return nil
	} else if err != nil {
		return err
	}

	r := outcome.Record
	notes := outcome.Warnings
	c.verdict = r.Decision.Verdict
	if c.json {
		return c.printJSON(struct {
			Verdict  verdict.Verdict `json:"verdict"`
			Subject  string          `json:"subject"`
			Decision record.Decision `json:"decision"`
			Checks   []verdict.Check `json:"checks"`
			Notes    []string        `json:"notes,omitempty"`
			Record   string          `json:"record"`
			Report   string          `json:"report"`
		}{c.verdict, r.Subject, r.Decision, r.Checks, notes, filepath.Join(options.Out,
			record.File), filepath.Join(options.Out, report.PageFile)})
	}
	text := report.Summary(r, options.Out, notes)
	if verbose {
		text = outcome.Timelines() + text
	}
	_, err = io.WriteString(c.stdout, text)
	return err
}
