package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/envelope/valkey"
	"github.com/cutoff/cutoff/runner/internal/text"
)

func init() { commands = append(commands, (*cli).fleetCommand) }

// storeVariable keeps a password off the command line, where other users could read it.
const storeVariable = "CUTOFF_STORE_URL"

func (c *cli) fleetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "fleet",
		Short: "Operate an allocation that workers share through Valkey or Redis",
		Long: "Operate an allocation that workers share through Valkey or Redis.\n\n" +
			"The server's URL comes from --url, or from " + storeVariable +
			", which is the place for one with a password. " +
			"Each command prints the balance afterwards.",
		// NoArgs would quote the argument, which may be a URL with its password.
		Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name what to do: create, status, stop or resume")
		},
	}
	add := func(verb, short string, act func(*valkey.Store, context.Context) error) *cobra.Command {
		var url string
		sub := &cobra.Command{Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1),
			RunE: func(sub *cobra.Command, args []string) error {
				return c.operate(sub.Context(), cmp.Or(url, os.Getenv(storeVariable)), args[0], act)
			}}
		sub.Flags().StringVar(&url, "url", "", "the server's `URL`, such as valkeys://store.internal:6379")
		c.jsonFlag(sub)
		command.AddCommand(sub)
		return sub
	}
	var stopped bool
	create := add("create", "Create the allocation from the charter, unless it exists",
		func(store *valkey.Store, ctx context.Context) error {
			charter, err := c.spec.Load()
			if err != nil {
				return err
			} else if stopped {
				return store.CreateStopped(ctx, charter.Envelope())
			}
			return store.Create(ctx, charter.Envelope())
		})
	c.charterFlags(create)
	create.Flags().BoolVar(&stopped, "stopped", false, "grant nothing until cutoff fleet resume")
	add("status", "Print the allocation's balance", func(*valkey.Store, context.Context) error { return nil })
	add("stop", "Stop every worker", (*valkey.Store).Stop)
	add("resume", "Let the workers go on, refreshing no deadline, attempt count or allocation", (*valkey.Store).Resume)
	return command
}

func (c *cli) operate(ctx context.Context, url, name string, act func(*valkey.Store, context.Context) error) error {
	if url == "" {
		return errors.New("name the server with --url or " + storeVariable)
	}
	store, err := valkey.Dial(url, name, valkey.Options{})
	if err != nil {
		return err
	}
	defer store.Close()
	if err := act(store, ctx); err != nil {
		return err
	}
	balance, err := store.Balance(ctx)
	if err != nil {
		return err
	} else if c.json {
		return c.printJSON(balance)
	}
	state := "open"
	free := "no limit"
	if balance.Stopped {
		state = "stopped"
	}
	if balance.Free != nil {
		free = text.Number(*balance.Free)
	}
	var page text.Page
	page.Line("%s is %s, with %d attempts awaited", name, state, balance.Awaited)
	page.Line("units: %s reserved, %s unknown, %s spent; free: %s",
		text.Number(balance.Reserved), text.Number(balance.Unknown), text.Number(balance.Spent), free)
	_, err = c.stdout.Write([]byte(page.String()))
	return err
}
