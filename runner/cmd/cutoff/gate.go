package main

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/check"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/report"
)

func init() { commands = append(commands, (*cli).gateCommand) }

func (c *cli) gateCommand() *cobra.Command {
	var options gate.Options
	command := &cobra.Command{
		Use:   "gate [DIR]",
		Short: "Judge saved evidence again, against today's charter and sources",
		Long: "Judge saved evidence again, against today's charter and sources.\n\n" +
			"DIR is " + check.DefaultOut + " unless it is named. It exits with 1 if the evidence shows a breach, " +
			"and with 3 if it is missing, altered, expired, " +
			"or about other inputs. Any --set or --app of the check must be given again.",
		Example: "  cutoff gate\n  cutoff gate downloads/evidence -c charter.cue --require-live",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options.Spec = c.spec
			options.Now = time.Now()
			judgement, err := gate.Judge(command.Context(), append(args, check.DefaultOut)[0], options)
			if err != nil {
				return err
			}
			c.verdict = judgement.Verdict
			if c.json {
				return c.printJSON(judgement)
			}
			_, err = io.WriteString(c.stdout, report.Judgement(judgement))
			return err
		},
	}
	c.charterFlags(command)
	c.jsonFlag(command)
	flags := command.Flags()
	flags.Lookup("charter").Usage = "today's charter `FILE` (default: the one that the record names)"
	flags.StringVar(&c.spec.App, "app", "", "today's subject is the program that `COMMAND` starts")
	flags.BoolVar(&options.Live, "require-live", false, "demand observations from a live exercise")
	flags.BoolVar(&options.NoStart, "no-start", false, "do not start a process to see which SDK it has today")
	return command
}
