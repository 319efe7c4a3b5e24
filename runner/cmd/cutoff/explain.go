package main

import (
	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/files/explain"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
)

func init() { commands = append(commands, (*cli).explainCommand) }

func (c *cli) explainCommand() *cobra.Command {
	var options explain.Options
	command := &cobra.Command{
		Use:   "explain DIR TASK",
		Short: "Tell one task's attempts, gate arithmetic and release decision",
		Long: "Tell one task's attempts, gate arithmetic and release decision.\n\n" +
			"DIR is a folder of saved runs or of workers' ledgers, or one log file. " +
			"A charter is needed only for a wire log that does not hold its terms.",
		Example: "  cutoff explain out t8 --run population\n  cutoff explain /var/log/summaries order-1042",
		Args:    cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			if c.spec.Charter != "" || len(c.spec.Set) > 0 {
				charter, err := c.spec.Load()
				if err != nil {
					return err
				}
				options.Terms = new(feed.Terms(charter, 0))
			}
			explanation, err := explain.Task(args[0], args[1], options)
			if err != nil {
				return err
			} else if c.json {
				return c.printJSON(explanation)
			}
			if stories := explanation.Stories; stories[0].Run != stories[len(stories)-1].Run {
				defer c.note("\nThe ID is in several runs. Pick one with --run NAME.")
			}
			return explanation.Write(c.stdout)
		},
	}
	c.charterFlags(command)
	c.jsonFlag(command)
	command.Flags().StringVar(&options.Run, "run", "", "look only in the run called `NAME`")
	command.Flags().BoolVar(&options.Wire, "wire", false,
		"tell what the inert Bedrock saw, even where there is a ledger")
	return command
}
