package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/drive/explore"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

func init() { commands = append(commands, (*cli).exploreCommand) }

func (c *cli) exploreCommand() *cobra.Command {
	var bounds explore.Bounds
	var out string
	command := &cobra.Command{
		Use:   "explore",
		Short: "Search faults and orderings, and shrink a failure to a script",
		Long: "Search faults and orderings, and shrink a failure to a script.\n\n" +
			"Schedules of arrivals, replies, errors, silences, redeliveries, " +
			"Stop and resume are aimed at the charter's boundaries. " +
			"The first that fails is saved as a script for cutoff test.",
		Example: "  cutoff explore\n  cutoff explore --time 5m --seed \"$BUILD_NUMBER\" --shard 2/4",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if flags := command.Flags(); flags.Changed("schedules") && bounds.Schedules < 1 ||
				flags.Changed("time") && bounds.Time <= 0 {
				return errors.New("--schedules and --time must be above zero, or nothing would be explored")
			}
			return c.explore(command, bounds, out)
		},
	}
	c.charterFlags(command)
	c.subjectFlags(command)
	c.seedFlag(command)
	c.jsonFlag(command)
	flags := command.Flags()
	flags.IntVar(&bounds.Schedules, "schedules", 0, fmt.Sprintf(
		"run `N` schedules, over all shards (default: %d, %d for a process, %d in real time, or no limit with --time)",
		explore.DefaultSchedules, explore.DefaultProcessSchedules, explore.DefaultRealTimeSchedules))
	flags.DurationVar(&bounds.Time, "time", 0, "start no schedule after `DURATION`")
	flags.StringVar(&bounds.Shard, "shard", "", "run only part `I/N` of the schedules")
	flags.StringSliceVar(&bounds.Without, "without", nil,
		"leave `KIND` out of the schedules: "+strings.Join(explore.Omissions, ", "))
	flags.StringVar(&out, "out", "found", "save a failure's script in `DIR`")
	return command
}

func (c *cli) explore(command *cobra.Command, bounds explore.Bounds, out string) error {
	run, err := c.spec.Open()
	if err != nil {
		return err
	}
	told := time.Now()
	e := explore.Explorer{
		Options: script.Options{Charter: run.Charter, Set: c.spec.Set, Subject: run.Subject, Seed: run.Seed},
		Bounds:  bounds,
		Progress: func(schedules int) {
			if time.Since(told) >= 5*time.Second && schedules > 0 {
				told = time.Now()
				c.note("Schedules run with no failure: %d", schedules)
			}
		},
		Found: func(check string, schedule int) { c.note("Schedule %d fails (%s). Shrinking it", schedule, check) },
	}
	search := func() (*explore.Summary, error) {
		if e.Subject.Clock().Waits() {
			c.noteRealTime(e.Subject, e.RealTime(), "--schedules and --time shorten it.")
		}
		return e.Run(command.Context(), c.t)
	}
	summary, err := rig.WithFallBack(&e.Subject, search)
	if err != nil {
		return err
	}

	c.verdict = summary.Verdict
	repeat := ""
	if f := summary.Failure; f != nil {
		// The failure stands, and is printed whole, even if its script cannot be saved.
		if err := f.Save(out); err != nil {
			c.note("The script could not be saved: %v", err)
		} else {
			spec := c.spec
			spec.Seed = 0
			repeat = spec.Command("test", f.File)
		}
	}
	if c.json {
		return c.printJSON(summary)
	}
	_, err = io.WriteString(c.stdout, summary.Text(repeat))
	return err
}
