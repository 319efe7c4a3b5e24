package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/capacity"
	"github.com/cutoff/cutoff/schema"
)

func init() { commands = append(commands, (*cli).capacityCommand) }

func (c *cli) capacityCommand() *cobra.Command {
	var in capacity.Input
	var trace string
	command := &cobra.Command{
		Use:   "capacity",
		Short: "Work out model units, a quota request and a month's cost",
		Long: "Work out model units, a quota request and a month's cost.\n\n" +
			"It needs no charter. If the flags give no token figures, or a charter or trace is named, " +
			"a simulated run of the workload fills in what they leave out.",
		Example: "  cutoff capacity --input-tpm 600000 --output-tpm 150000 --unit-input-tpm 300000 " +
			"--unit-output-tpm 60000\n" +
			"  cutoff capacity -c charter.cue --pattern 'mon-fri 9-17' --headroom 20% " +
			"--input-price 3 --output-price 15",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var assumptions []string
			_, missing := schema.Find(".")
			if c.spec.Charter != "" || trace != "" || len(c.spec.Set) > 0 || missing == nil && !in.HasTraffic() {
				var err error
				assumptions, err = c.prefill(command.Context(), &in, trace)
				if err != nil {
					return err
				}
			}
			result, err := capacity.Plan(in)
			if err != nil {
				return err
			}
			result.Assumptions = append(result.Assumptions, assumptions...)
			if c.json {
				return c.printJSON(result)
			}
			return result.Write(c.stdout)
		},
	}
	command.Flags().SortFlags = false
	in.Flags(command.Flags())
	c.charterFlags(command)
	c.seedFlag(command)
	c.jsonFlag(command)
	command.Flags().StringVar(&trace, "trace", "", "take the traffic from the trace in `FILE`")
	return command
}

func (c *cli) prefill(ctx context.Context, in *capacity.Input, trace string) (assumptions []string, err error) {
	if err := c.useTrace(trace); err != nil {
		return nil, err
	}
	charter, err := c.spec.Load()
	if err != nil {
		return nil, err
	}
	run, assumptions, err := capacity.Simulate(ctx, c.t, charter, in, c.spec.Seed)
	in.Prefill(run)
	return assumptions, err
}
