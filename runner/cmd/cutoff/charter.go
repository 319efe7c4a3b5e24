package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

func init() {
	commands = append(commands, (*cli).vetCommand, (*cli).schemaCommand, (*cli).exportCommand)
}

func (c *cli) vetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "vet [CHARTER]",
		Short: "Check a charter, and do the arithmetic that needs no run",
		Long: "Check a charter, and do the arithmetic that needs no run.\n\n" +
			"It exits with 2 if the charter is not valid, with 1 if no task can succeed or a known model " +
			"refuses its maxTokens, " +
			"and with 3 if a burndown is below a known model's. Other findings only warn.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 1 && c.spec.Charter != "" {
				return errors.New("name the charter once, with or without -c")
			} else if len(args) == 1 {
				c.spec.Charter = args[0]
			}
			return c.vet()
		},
	}
	c.charterFlags(command)
	c.jsonFlag(command)
	return command
}

func (c *cli) vet() error {
	result := struct {
		Verdict  verdict.Verdict  `json:"verdict"`
		Errors   schema.Problems  `json:"errors"`
		Findings []schema.Finding `json:"findings"`
	}{Errors: schema.Problems{}, Findings: []schema.Finding{}}

	var text strings.Builder
	charter, err := c.spec.Load()
	if err == nil {
		err = checkCrowd(charter)
	}
	if problems, ok := errors.AsType[schema.Problems](err); ok && c.json {
		result.Errors = problems
		c.verdict = verdict.Invalid
	} else if err != nil {
		return err
	} else {
		result.Findings = append(result.Findings, charter.Findings()...)
		contradictions := charter.Contradictions()
		for _, f := range result.Findings {
			outcome, label := weigh(f, slices.Contains(contradictions, f))
			c.verdict = c.verdict.Worse(outcome)
			fmt.Fprintf(&text, "%s (%s)\n", f.Problem, label)
		}
		fmt.Fprintf(&text, "%s: %s\n", charter.File, c.verdict)
	}

	result.Verdict = c.verdict
	if c.json {
		return c.printJSON(result)
	}
	_, err = io.WriteString(c.stdout, text.String())
	return err
}

// checkCrowd refuses a workload that no run could hold. One that is incomplete is no fault, since
// flags may supply the rest.
func checkCrowd(charter *schema.Charter) error {
	rows, err := workload.ReadTrace(charter)
	if err == nil {
		_, err = workload.Fit(charter, rows, charter.Subject != nil && charter.Subject.Kind != "envelope")
	}
	if crowded, ok := errors.AsType[*workload.CrowdedError](err); ok {
		return schema.Problems{crowded.Problem}
	}
	return nil
}

// weigh gives the verdict that a finding leads to, and the words that say so.
func weigh(f schema.Finding, isContradiction bool) (verdict.Verdict, string) {
	switch {
	case isContradiction && f.Fatal:
		return verdict.Fail, "fail"
	case isContradiction:
		return verdict.Unverified, "unverified"
	case f.Fatal:
		return verdict.Fail, "no task can succeed"
	}
	return verdict.Pass, "warning"
}

func (c *cli) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print schema.cue, for stock cue vet", Args: cobra.NoArgs,
		Example: "  cutoff schema > schema.cue\n  cue vet -c schema.cue charter.yaml",
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(c.stdout, schema.Source)
			return err
		},
	}
}

func (c *cli) exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "export", Short: "Print the charter's envelope.Config as JSON, for production", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			charter, err := c.spec.Load()
			if err != nil {
				return err
			}
			for _, finding := range charter.Findings() {
				c.note("warning: %s", finding.Problem)
			}
			return c.printJSON(charter.Envelope())
		},
	}
	c.charterFlags(command)
	c.jsonFlag(command)
	return command
}
