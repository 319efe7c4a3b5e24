package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/check"
	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

func init() { commands = append(commands, (*cli).liveCommand) }

const onlyPlanned = "Nothing was sent. To go ahead, add --yes."

func (c *cli) liveCommand() *cobra.Command {
	var options live.Options
	var yes, read bool
	var record string
	command := &cobra.Command{
		Use:   "live",
		Short: "Run an authorised exercise against the real service",
		Long: "Run an authorised exercise against the real service, with the AWS credentials of the environment.\n\n" +
			"Without --yes it prints the plan and the worst-case exposure, makes no request, and exits with 3. " +
			"A refusal exits with 2, a failed phase with 1, and an exercise that was stopped early with 3.",
		Example: "  cutoff live\n  cutoff live --yes\n  cutoff live --resume --yes\n  cutoff live --read --yes\n  " +
			"cutoff live --record cutoff-out",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			options.Charter, err = c.spec.Load()
			if err != nil {
				return err
			}
			c.verdict = verdict.Unverified
			options.Folder = cmp.Or(options.Folder, live.DefaultFolder(options.Charter.File))
			if record != "" {
				return c.liveRecord(options, record)
			} else if read {
				return c.liveRead(command.Context(), options, yes)
			}
			return c.live(command.Context(), options, yes)
		},
	}
	c.charterFlags(command)
	c.seedFlag(command)
	c.jsonFlag(command)
	flags := command.Flags()
	flags.BoolVar(&yes, "yes", false, "carry the plan out")
	flags.StringVar(&options.Folder, "out", "", "keep the exercise in `DIR` (default: cutoff-live beside the charter)")
	flags.BoolVar(&options.Resume, "resume", false,
		"continue the exercise in that folder, under what is left of its caps")
	flags.BoolVar(&options.FreshCaps, "fresh-caps", false,
		"count the caps from zero, although an earlier exercise drew on the same grant")
	flags.BoolVar(&read, "read", false, "only collect quotas and metrics, under exercise.read")
	flags.StringVar(&record, "record", "",
		"only add the exercise that has run to the record that cutoff check wrote in `DIR`; this makes no request")
	command.MarkFlagsMutuallyExclusive("resume", "fresh-caps", "read", "record")
	command.MarkFlagsMutuallyExclusive("yes", "record")
	return command
}

func (c *cli) live(ctx context.Context, options live.Options, yes bool) error {
	options.Seed = c.spec.Seed
	options.Progress = c.note
	options.Simulate = func(phase *schema.Charter, seed uint64) (*tally.Result, error) {
		bench, err := load.Open(rig.Options{Charter: phase, Seed: seed})
		if err != nil {
			return nil, err
		}
		return bench.Run(ctx, c.t)
	}
	plan, err := live.Prepare(options)
	switch {
	case err != nil:
		return err
	case !yes && c.json:
		return c.printJSON(map[string]any{"verdict": c.verdict, "plan": plan})
	case !yes:
		defer c.note("\n%s", onlyPlanned)
		return plan.Write(c.stdout)
	}
	if err := plan.Write(c.stderr); err != nil {
		return err
	}
	c.note("")
	// A closed terminal is a Stop, unless nohup has asked for the exercise to outlive it.
	if !signal.Ignored(syscall.SIGHUP) {
		var release context.CancelFunc
		ctx, release = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer release()
	}
	result, err := plan.Run(ctx)
	if result == nil {
		return err
	} else if err != nil {
		c.note("The result was not saved, but the ledger holds it: %v", err)
	}
	return c.printLive(result.Verdict, result)
}

func (c *cli) liveRead(ctx context.Context, options live.Options, yes bool) error {
	plan, err := live.PlanRead(options.Charter, options.Folder)
	switch {
	case err != nil:
		return err
	case !yes && c.json:
		return c.printJSON(map[string]any{"verdict": c.verdict, "plan": plan})
	case !yes:
		defer c.note("%s", onlyPlanned)
		_, err := fmt.Fprintln(c.stdout, plan)
		return err
	}
	reading, err := live.Read(ctx, options.Charter, options.Folder)
	if err != nil {
		return err
	}
	return c.printLive(reading.Verdict, reading)
}

func (c *cli) liveRecord(options live.Options, dir string) error {
	result, err := check.AddLive(dir, options.Folder, options.Charter)
	if err != nil {
		return err
	}
	c.note("Added to the record in %s.", dir)
	return c.printLive(result.Verdict, result)
}

func (c *cli) printLive(verdict verdict.Verdict, result interface{ Write(io.Writer) error }) error {
	c.verdict = verdict
	if c.json {
		return c.printJSON(result)
	}
	return result.Write(c.stdout)
}
