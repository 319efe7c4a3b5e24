package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
)

const generatedBelow = "<!-- The rest is generated. Run: CUTOFF_UPDATE=1 go test ./runner/cmd/cutoff -->\n"

func checkGenerated(t *testing.T, page, want string) {
	path := "../../../docs/" + page
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written, have, _ := strings.Cut(string(data), generatedBelow)
	if os.Getenv("CUTOFF_UPDATE") == "1" {
		if err := os.WriteFile(path, []byte(written+generatedBelow+want), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want, have); diff != "" {
		t.Errorf("docs/%s is stale; rerun with CUTOFF_UPDATE=1 (-want +have):\n%s", page, diff)
	}
}

func row(page *strings.Builder, name, meaning string) {
	fmt.Fprintf(page, "| `%s` | %s |\n", strings.ReplaceAll(name, "|", `\|`), strings.ReplaceAll(meaning, "|", `\|`))
}

func table(page *strings.Builder, left, right string) {
	fmt.Fprintf(page, "\n| %s | %s |\n|---|---|\n", left, right)
}

func TestCLIReference(t *testing.T) {
	var page strings.Builder
	var describe func(*cobra.Command)
	describe = func(command *cobra.Command) {
		about := command.Long
		if about == "" {
			about = command.Short + "."
		}
		fmt.Fprintf(&page, "\n## `%s`\n\n%s\n", strings.TrimSuffix(command.UseLine(), " [flags]"), about)
		if command.Example != "" {
			fmt.Fprintf(&page, "\n```sh\n%s\n```\n", strings.ReplaceAll("\n"+command.Example, "\n  ", "\n")[1:])
		}
		if command.HasAvailableLocalFlags() {
			table(&page, "Flag", "Meaning")
		}
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(flag)
			name := strings.TrimSpace("--" + flag.Name + " " + value)
			if flag.Shorthand != "" {
				name = "-" + flag.Shorthand + ", " + name
			}
			if !slices.Contains([]string{"", "false", "0", "0s", "[]", "UNKNOWN"}, flag.DefValue) {
				usage += " (default " + flag.DefValue + ")"
			}
			row(&page, name, usage)
		})
		for _, sub := range command.Commands() {
			describe(sub)
		}
	}
	for _, command := range new(cli).root().Commands() {
		describe(command)
	}
	checkGenerated(t, "cli.md", page.String())
}

func TestScriptReference(t *testing.T) {
	var page strings.Builder
	page.WriteString("\n## Rules\n\nEvery script ends with a drain, and then these judge the whole run.\n")
	table(&page, "Rule", "Broken when")
	for _, r := range rules.All {
		row(&page, string(r.Rule), r.BrokenWhen)
	}

	page.WriteString("\n## Commands\n")
	for _, c := range script.Commands {
		fmt.Fprintf(&page, "\n### `%s`\n\n%s\n", c.Usage, c.Summary)
		heading, options := "Option", c.Options
		if len(c.Keys) > 0 {
			heading, options = "Key", c.Keys
		}
		if len(options) > 0 {
			table(&page, heading, "Meaning")
		}
		for _, o := range options {
			row(&page, o.Name, o.Meaning)
		}
	}

	page.WriteString("\n## Situations\n\nAfter `guard stop`, the passing ones (`in-flight`, `retry-pending`, `work-waiting`) are read as they were at the Stop.\n")
	table(&page, "Situation", "Met when")
	for _, s := range script.Situations {
		row(&page, s.Name, s.Meaning)
	}
	page.WriteString("\n## Conditions\n\nA line that starts with `[NAME]` or `[!NAME]` runs only if the condition holds, or does not.\n")
	table(&page, "Condition", "Holds when")
	for _, c := range script.Conditions {
		row(&page, c.Name, c.Meaning)
	}
	page.WriteString("\n## Variables\n\nThese come from the charter and follow `set`, so that a script can fit any charter.\n")
	table(&page, "Variable", "Value")
	for _, v := range script.Variables {
		row(&page, "$"+v.Name, v.Meaning)
	}
	checkGenerated(t, "scripts.md", page.String())
}
