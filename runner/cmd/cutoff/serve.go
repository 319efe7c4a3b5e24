package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/command/serve"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

func init() { commands = append(commands, (*cli).serveCommand) }

func (c *cli) serveCommand() *cobra.Command {
	var options serve.Options
	var log, replies string
	var output uint32
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the inert Bedrock on loopback, for any client",
		Long: "Run the inert Bedrock on loopback, for any client, until it is interrupted.\n\n" +
			"The first line of output is its URL. Each line after that is one send or reply as JSON, without prompts.",
		Example: "  cutoff serve --addr 127.0.0.1:4010 &\n  " +
			"AWS_ENDPOINT_URL_BEDROCK_RUNTIME=http://127.0.0.1:4010 python3 app.py",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return c.serve(command.Context(), options, log, replies, int64(output))
		},
	}
	c.charterFlags(command)
	c.seedFlag(command)
	flags := command.Flags()
	flags.StringVar(&options.Address, "addr", "127.0.0.1:0", "the loopback `HOST:PORT`; port 0 picks a free one")
	flags.StringVar(&log, "log", "", "append the log to `FILE`, and print only the URL")
	flags.StringVar(&replies, "replies", "", "answer first from `FILE`, a script of reply lines whose task is *")
	flags.Uint32Var(&output, "output", 0,
		"answer with `N` output tokens, as a scripted reply that no quota throttles (default: 100, within the quotas)")
	flags.BoolVar(&options.STS, "sts", false,
		"also answer STS GetCallerIdentity, with route.account and route.caller, for a rehearsal of cutoff live")
	return command
}

func (c *cli) serve(ctx context.Context, options serve.Options, logPath, repliesPath string, output int64) (err error) {
	charter, err := c.spec.Load()
	if err != nil {
		return err
	}
	// Collecting now puts the lean limit in force.
	lean.Store(true)
	runtime.GC()
	options.Charter = charter
	options.Seed = c.spec.Seed
	options.Log = c.stdout
	if repliesPath != "" {
		options.Replies, err = script.Replies(repliesPath, charter)
		if err != nil {
			return err
		}
	}
	if output > 0 {
		options.Replies = append(options.Replies, &bedrock.Reply{
			Task:   bedrock.AnyTask,
			Kind:   bedrock.KindOK,
			Times:  bedrock.Forever,
			Output: &output,
		})
	}
	if logPath != "" {
		file, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // the server has flushed it, and reported any failure
		options.Log = file
	}
	if unknown := rig.UnknownQuotas(charter); len(unknown) > 0 {
		c.note("quotas %s: UNKNOWN, and so not enforced", strings.Join(unknown, ", "))
	}
	return serve.Run(ctx, options, func(url string) error {
		_, err := fmt.Fprintln(c.stdout, url)
		return err
	})
}
