// Command cutoff tests one Bedrock route against token quotas, nested
// retries and a task's original deadline.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func main() {
	// Garbage is nearly all short-lived, so collecting less often is worth the memory.
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(800)
		limitMemory()
	}
	// A virtual clock needs a *testing.T. Exiting from inside the one test keeps package testing out of sight.
	testing.Init()
	_ = flag.CommandLine.Parse(nil)
	testing.Main(func(string, string) (bool, error) { return true, nil },
		[]testing.InternalTest{{Name: "cutoff", F: func(t *testing.T) {
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
			// A second Ctrl-C is not waited on.
			context.AfterFunc(ctx, stop)
			os.Exit(run(ctx, t, os.Args[1:], os.Stdout, os.Stderr))
		}}}, nil, nil)
}

// cli is what every command shares.
type cli struct {
	// t lends virtual clocks.
	t              *testing.T
	stdout, stderr *screen
	spec           rig.Spec
	json           bool
	// verdict sets the exit status of a command that returns no error.
	verdict verdict.Verdict
}

// commands has a constructor for each command. Each command's file adds its own.
var commands []func(*cli) *cobra.Command

func run(ctx context.Context, t *testing.T, args []string, stdout, stderr io.Writer) (status int) {
	c := &cli{t: t, stdout: &screen{raw: stdout}, stderr: &screen{raw: stderr}, verdict: verdict.Pass}
	root := c.root()
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		c.note("%v", err)
		if c.json {
			_ = c.printJSON(map[string]any{"verdict": verdict.Invalid, "error": err.Error()})
		}
		return verdict.Invalid.ExitCode()
	}
	return c.verdict.ExitCode()
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "cutoff",
		Short: "Test a Bedrock route against quotas, nested retries and a task's deadline",
		Long: "cutoff tests one Bedrock route against token quotas, " +
			"nested retries and a task's original deadline.\n\n" +
			"Exit status: 0 pass, 1 fail, 2 bad usage or input, 3 unverified.",
		Version: version(), SilenceErrors: true, SilenceUsage: true, PersistentPreRun: c.mask,
		// With no command nothing was tested, which must not look like a pass.
		RunE: func(command *cobra.Command, _ []string) error {
			return errors.Join(command.Help(), errors.New("name a command"))
		},
	}
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\nsee %s --help", err, command.CommandPath())
	})
	for _, command := range commands {
		root.AddCommand(command(c))
	}
	return root
}

func version() string {
	own := "(unknown)"
	runtime := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		own = info.Main.Version
		for _, module := range info.Deps {
			if module.Path == "github.com/aws/aws-sdk-go-v2/service/bedrockruntime" {
				runtime = module.Version
			}
		}
	}
	return fmt.Sprintf("%s, with %s v%s and bedrockruntime %s", own, aws.SDKName, aws.SDKVersion, runtime)
}

func (c *cli) charterFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVarP(&c.spec.Charter, "charter", "c", "",
		"the charter `FILE` (default: charter.cue, .yaml or .json here)")
	flags.StringArrayVar(&c.spec.Set, "set", nil, "override the charter with `PATH=VALUE`; may be repeated")
	_ = command.MarkFlagFilename("charter", "cue", "yaml", "yml", "json")
}

func (c *cli) seedFlag(command *cobra.Command) {
	command.Flags().Uint64Var(&c.spec.Seed, "seed", 0, "the seed `N` of every random choice")
}

func (c *cli) subjectFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.Func("app",
		"test the program that `COMMAND` starts, in place of the charter's subject", func(line string) error {
			// An unset variable in CI must not quietly leave another subject to be tested.
			c.spec.App = line
			if strings.TrimSpace(line) == "" {
				return errors.New("the command is empty")
			}
			return nil
		})
	flags.Float64Var(&c.spec.Speed, "speed", 0,
		"with `N` as 1, run the program in real time; with more, or none, on a virtual clock where it can be")
}

func (c *cli) jsonFlag(command *cobra.Command) {
	command.Flags().BoolVar(&c.json, "json", false, "print the result as JSON")
}
