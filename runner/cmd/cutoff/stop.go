package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func init() { commands = append(commands, (*cli).stopCommand) }

func (c *cli) stopCommand() *cobra.Command {
	var lift bool
	var wait time.Duration
	command := &cobra.Command{
		Use:   "stop [DIR]",
		Short: "Stop a live exercise, and keep it stopped",
		Long: "Stop the live exercise in DIR, and keep it from being resumed. " +
			"Without DIR, stop every exercise that was started from the charter's folder.\n\n" +
			"It exits with 0 once no process can send, and with 3 if a running one has not confirmed that in time. " +
			"It needs no credentials, and does not read the charter.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if lift {
				return c.eachExercise(args, liftStop)
			}
			ctx, cancel := context.WithTimeout(command.Context(), wait)
			defer cancel()
			return c.eachExercise(args, func(folder string) (string, error) { return stopExercise(ctx, folder) })
		},
	}
	flags := command.Flags()
	flags.StringVarP(&c.spec.Charter, "charter", "c", "", "look beside the charter `FILE` (default: here)")
	flags.BoolVar(&lift, "lift", false, "remove the Stop, so that cutoff live --resume may run; this starts nothing")
	flags.DurationVar(&wait, "wait", 10*time.Second, "how long a `TIME` to wait for the running exercise to confirm")
	return command
}

// eachExercise acts on the named folder, or else on all of the charter's at once, so that none waits for another.
func (c *cli) eachExercise(named []string, act func(folder string) (string, error)) (err error) {
	folders := named
	if len(named) == 0 {
		folders, err = live.Folders(c.spec.Charter)
		if len(folders) == 0 {
			folders = []string{live.DefaultFolder(c.spec.Charter)}
		}
	}
	texts := make([]string, len(folders))
	errs := make([]error, len(folders))
	var all sync.WaitGroup
	for i, folder := range folders {
		all.Go(func() { texts[i], errs[i] = act(folder) })
	}
	all.Wait()
	reached := slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, live.ErrNoExercise) })
	for i, folder := range folders {
		switch {
		case errors.Is(errs[i], live.ErrUnconfirmed):
			c.verdict = verdict.Unverified
		case errors.Is(errs[i], live.ErrNoExercise) && reached:
			texts[i] = "Gone. No process sends without its folder."
		case errs[i] != nil:
			err = errors.Join(err, errs[i])
			continue
		}
		_, printErr := fmt.Fprintf(c.stdout, "%s: %s\n", folder, texts[i])
		err = errors.Join(err, printErr)
	}
	return err
}

func stopExercise(ctx context.Context, folder string) (string, error) {
	running, err := live.Stop(ctx, folder)
	words := "Stopped: no process was sending."
	if err != nil {
		words = fmt.Sprintf("Unconfirmed: %v.", err)
	} else if running {
		words = "Stopped: the guard is closed. Attempts in flight stay on record, and may still be charged for."
	}
	return words + "\n  It holds until: " + text.Shell("cutoff", "stop", "--lift", folder), err
}

func liftStop(folder string) (string, error) {
	held, err := live.Lift(folder)
	if held {
		return "Lifted. Nothing runs until cutoff live --resume --yes.", err
	}
	return "There was no Stop to lift.", err
}
