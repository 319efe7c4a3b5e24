package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/live"
	"github.com/cutoff/cutoff/runner/internal/script"
	"github.com/cutoff/cutoff/runner/internal/target"
)

func init() { commands = append(commands, (*cli).stopCommand) }

func (c *cli) stopCommand() *cobra.Command {
	var lift bool
	var wait time.Duration
	command := &cobra.Command{
		Use:   "stop [DIR]",
		Short: "Stop a live exercise, and keep it stopped",
		Long: "Stop the live exercise in DIR (default: cutoff-live beside the charter), and keep it from being resumed.\n\n" +
			"It exits with 0 once no process can send, and with 3 if a running one has not confirmed that in time. " +
			"It needs no credentials, and does not read the charter.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			folder := append(args, live.DefaultFolder(c.spec.Charter))[0]
			if lift {
				return c.lift(folder)
			}
			ctx, cancel := context.WithTimeout(command.Context(), wait)
			defer cancel()
			return c.stop(ctx, folder)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&c.spec.Charter, "charter", "c", "", "look beside the charter `FILE` (default: here)")
	flags.BoolVar(&lift, "lift", false, "remove the Stop, so that cutoff live --resume may run; this starts nothing")
	flags.DurationVar(&wait, "wait", 10*time.Second, "how long a `TIME` to wait for the running exercise to confirm")
	return command
}

func (c *cli) stop(ctx context.Context, folder string) error {
	running, err := live.Stop(ctx, folder)
	text := "Stopped: no process was sending."
	switch {
	case errors.Is(err, live.ErrUnconfirmed):
		c.verdict, text = script.Unverified, fmt.Sprintf("Unconfirmed: %v.", err)
	case err != nil:
		return err
	case running:
		text = "Stopped: the guard is closed. Attempts in flight stay on record, and may still be charged for."
	}
	_, err = fmt.Fprintf(c.stdout, "%s\nIt holds until: %s\n", text, target.Shell("cutoff", "stop", "--lift", folder))
	return err
}

func (c *cli) lift(folder string) error {
	held, err := live.Lift(folder)
	if err != nil {
		return err
	}
	text := "There was no Stop to lift."
	if held {
		text = "Lifted. Nothing runs until cutoff live --resume --yes."
	}
	_, err = fmt.Fprintln(c.stdout, text)
	return err
}
