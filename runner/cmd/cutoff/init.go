package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/command/starter"
	"github.com/cutoff/cutoff/schema"
)

func init() { commands = append(commands, (*cli).initCommand) }

func (c *cli) initCommand() *cobra.Command {
	var n starter.Numbers
	command := &cobra.Command{
		Use: "init [DIR]", Short: "Write a starter charter and one script", Args: cobra.MaximumNArgs(1),
		Long: "Write a starter charter and one script.\n\nThe charter declares no subject and accepts no assumption. " +
			"A quota that is not given stays UNKNOWN, and one that is given is marked as assumed.",
		Example: "  cutoff init --deadline 20s --tpm 400000 --input 3000 --output 400 --rate 40\n  cutoff sweep",
	}
	flags := command.Flags()
	flags.StringVar(&n.Model, "model", "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
		"the model or inference profile `ID`")
	flags.StringVar(&n.Region, "region", "us-east-1", "the `REGION` that is called")
	flags.Int64Var(&n.Burndown, "burndown", 0,
		"the `N` quota units that one output token costs; needed unless cutoff knows the model's")
	flags.Int64Var(&n.MaxTokens, "max-tokens", 1000, "the ceiling of `N` output tokens")
	flags.DurationVar(&n.Deadline, "deadline", 15*time.Second, "the `TIME` from intake to the cutoff")
	flags.Int64Var(&n.Input, "input", 2000, "`N` input tokens a task")
	flags.Int64Var(&n.Output, "output", 300, "`N` output tokens a task")
	flags.Float64Var(&n.Rate, "rate", 30, "`N` tasks a minute")
	flags.Var(&n.TPM, "tpm", "the quota of tokens a minute, or none")
	flags.Var(&n.RPM, "rpm", "the quota of requests a minute, or none")
	flags.Var(&n.Daily, "daily", "the quota of tokens a day, or none")
	flags.Var(&n.Others, "other-consumers", "the tokens a minute that others draw from the same quota, or none")

	command.RunE = func(_ *cobra.Command, args []string) error {
		model := schema.Target{Model: n.Model}.Known()
		if !flags.Changed("burndown") {
			n.Burndown = model.Burndown
		}
		switch {
		case n.Burndown < model.Burndown:
			return fmt.Errorf("--burndown %d is below the %d that AWS lists for %s: leave it out",
				n.Burndown, model.Burndown, model.Name)
		case n.Burndown == 0:
			return errors.New("this --model needs --burndown, which has no safe default: " +
				"AWS lists each model's rate under \"token burndown\"")
		case model.MaxTokens > 0 && n.MaxTokens > model.MaxTokens:
			return fmt.Errorf("--max-tokens %d is above the %d that Bedrock accepts for %s",
				n.MaxTokens, model.MaxTokens, model.Name)
		case n.Output > n.MaxTokens:
			return fmt.Errorf("--output %d is above the ceiling of %d, so every answer would be cut: give --max-tokens",
				n.Output, n.MaxTokens)
		}
		charter, script, err := n.Write(append(args, ".")[0])
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(c.stdout, "Wrote %s and %s. Put your own numbers in the charter. Then, beside it:\n"+
			"  cutoff test    runs the fixtures and the script\n"+
			"  cutoff sweep   finds the rate that can be promised\n", charter, script)
		return err
	}
	return command
}
