package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/drive/sweep"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
)

func init() { commands = append(commands, (*cli).sweepCommand) }

func (c *cli) sweepCommand() *cobra.Command {
	var trace string
	var options sweep.Options
	style := sweep.Style{Repeat: c.repeatLoad}
	command := &cobra.Command{
		Use:   "sweep",
		Short: "Find the highest rate that meets the objective, and what limits it",
		Long: "Find the highest rate that meets the objective with 95% confidence, and what limits it.\n\n" +
			"It exits with 0 if the planned rate can be promised, or some rate if none is planned; " +
			"with 1 if it cannot or a rule is broken; " +
			"and with 3 if a quota or the latency is not known.",
		Example: "  cutoff sweep\n  cutoff sweep --vary route.maxTokens=1000,2000,4000",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			bench, err := c.openBench(trace)
			if err != nil {
				return err
			}
			result, err := rig.WithFallBack(&bench.Subject, func() (*sweep.Result, error) {
				return c.sweep(command.Context(), bench, options)
			})
			if err != nil {
				return err
			}
			c.verdict = result.Verdict
			if c.json {
				return c.printJSON(result)
			}
			return result.Write(c.stdout, style)
		},
	}
	c.benchFlags(command, &trace)
	flags := command.Flags()
	flags.StringArrayVar(&options.Vary, "vary", nil,
		"also sweep each value in `PATH=A,B`, on the same tasks; repeat it for every combination")
	flags.IntVar(&options.Seeds, "seeds", 0, fmt.Sprintf(
		"bound a rate over `N` seeds; more give a rate closer to the true one (default: %d, or %d for a process)",
		sweep.DefaultSeeds, sweep.DefaultProcessSeeds))
	flags.IntVar(&options.Tasks, "tasks", 0,
		"aim at `N` tasks for each seed (default: 2,000 for 99%, and 20,000 for 99.9%)")
	flags.Float64Var(&options.MaxRate, "max-rate", 0, "try at most `N` tasks a minute")
	flags.BoolVarP(&style.Verbose, "verbose", "v", false, "show every probe")
	return command
}

// sweep runs one, with progress.
func (c *cli) sweep(ctx context.Context, bench *load.Bench, options sweep.Options) (*sweep.Result, error) {
	if bench.Subject.Clock().Waits() {
		wait, err := sweep.RealTime(bench, options)
		if err != nil {
			return nil, err
		}
		c.noteRealTime(bench.Subject, wait, "--seeds and --tasks shorten it, and Ctrl-C gives a partial result.")
	}
	var latest atomic.Pointer[sweep.Probe]
	options.Progress = latest.Store
	defer c.showProgress(ctx, func() string {
		status := text.Number(bench.Offered.Load()) + " tasks"
		if probe := latest.Load(); probe != nil {
			return fmt.Sprintf("%s; %v", status, probe)
		}
		return status
	})()
	return sweep.Run(ctx, c.t, bench, options)
}

func (c *cli) repeatLoad(job load.Job) string {
	spec := c.spec
	spec.Set = slices.Concat(spec.Set, job.Set, []string{"service.refill=" + job.Refill})
	spec.Seed = job.Seed
	return spec.Command("load")
}
