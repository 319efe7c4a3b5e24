package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

func init() { commands = append(commands, (*cli).loadCommand) }

func (c *cli) loadCommand() *cobra.Command {
	var trace string
	var rate float64
	var duration time.Duration
	var verbose bool
	command := &cobra.Command{
		Use:   "load",
		Short: "Offer one workload, and judge it against the objective",
		Long: "Offer one workload, and judge it against the objective.\n\n" +
			"It exits with 1 if the objective is missed, the rate cannot be kept up or a rule is broken; " +
			"and with 3 if a quota, the latency or the objective is not known, " +
			"or the run is too short to show the objective.",
		Example: "  cutoff load --rate 120 --duration 30m\n  cutoff load --trace calls.csv --set " +
			"workload.trace.scale=2",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("rate") {
				c.spec.Set = append(c.spec.Set, "workload.rate="+strconv.FormatFloat(rate, 'f', -1, 64))
			}
			if command.Flags().Changed("duration") {
				c.spec.Set = append(c.spec.Set, "workload.duration="+duration.String())
			}
			bench, err := c.openBench(trace)
			if err != nil {
				return err
			}
			result, err := rig.WithFallBack(&bench.Subject, func() (*tally.Result, error) {
				return c.load(command.Context(), bench)
			})
			if err != nil {
				return err
			}
			c.verdict = result.Verdict
			if c.json {
				return c.printJSON(result)
			}
			return result.Write(c.stdout, verbose)
		},
	}
	c.benchFlags(command, &trace)
	flags := command.Flags()
	flags.Float64Var(&rate, "rate", 0, "offer `N` tasks a minute, in place of workload.rate")
	flags.DurationVar(&duration, "duration", 0, "offer tasks for this `TIME`, in place of workload.duration")
	flags.BoolVarP(&verbose, "verbose", "v", false, "show every slice and every minute")
	return command
}

func (c *cli) benchFlags(command *cobra.Command, trace *string) {
	c.charterFlags(command)
	c.subjectFlags(command)
	c.seedFlag(command)
	c.jsonFlag(command)
	command.Flags().StringVar(trace, "trace", "",
		"replay the trace in `FILE`, in place of the charter's rate, mix, duration and phases")
}

// useTrace puts a trace before the user's own overrides, which may then add to it.
func (c *cli) useTrace(path string) error {
	if path == "" {
		return nil
	}
	set, err := workload.Replaying(path)
	c.spec.Set = append(set, c.spec.Set...)
	return err
}

func (c *cli) openBench(trace string) (*load.Bench, error) {
	if err := c.useTrace(trace); err != nil {
		return nil, err
	}
	options, err := c.spec.Open()
	if err != nil {
		return nil, err
	}
	return load.Open(options)
}

// load runs the bench's workload, with progress.
func (c *cli) load(ctx context.Context, bench *load.Bench) (*tally.Result, error) {
	plan, err := bench.Plan()
	if err != nil {
		return nil, err
	}
	if wait := bench.RealTime(plan.Duration); wait > 0 {
		c.noteRealTime(bench.Subject, wait, "Ctrl-C gives a partial result.")
	}
	bench.Offered.Store(0)
	all := plan.Tasks * float64(len(bench.Charter.Refills()))
	defer c.showProgress(ctx, func() string {
		return fmt.Sprintf("%.0f%% of the tasks have been offered", min(100*float64(bench.Offered.Load())/all, 100))
	})()
	return bench.Run(ctx, c.t)
}

// showProgress keeps a line on a terminal up to date, and elsewhere adds one now and then.
func (c *cli) showProgress(ctx context.Context, status func() string) (stop func()) {
	every := 10 * time.Second
	format := "%s\n"
	end := ""
	if c.stderr.isTerminal() {
		every = 500 * time.Millisecond
		format = "\r%-79.79s"
		end = fmt.Sprintf("\r%79s\r", "")
	}
	done := make(chan struct{})
	interrupted := ctx.Done()
	var shown sync.WaitGroup
	shown.Go(func() {
		for ticks := time.Tick(every); ; {
			select {
			case <-ticks:
				_, _ = fmt.Fprintf(c.stderr.raw, format, c.stderr.clean(status()))
			case <-interrupted:
				interrupted = nil
				_, _ = fmt.Fprint(c.stderr.raw, end)
				c.note("Interrupted: seeing the tasks in flight through. A second Ctrl-C quits at once.")
			case <-done:
				_, _ = fmt.Fprint(c.stderr.raw, end)
				return
			}
		}
	})
	return func() {
		close(done)
		shown.Wait()
	}
}
