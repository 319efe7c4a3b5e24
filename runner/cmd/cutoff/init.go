package main

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/schema"
)

func init() { commands = append(commands, (*cli).initCommand) }

//go:embed starter
var starter embed.FS

func (c *cli) initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init [DIR]", Short: "Write a starter charter and one script", Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return c.init(append(args, ".")[0]) },
	}
}

func (c *cli) init(dir string) error {
	charter, script := filepath.Join(dir, "charter.cue"), filepath.Join(dir, "scripts", "retry-queued.txtar")
	other, _ := schema.Find(dir)
	for _, path := range []string{other, charter, script} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists already, so nothing was written", path)
		}
	}
	files, err := fs.Sub(starter, "starter")
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.stdout, "Wrote %s and %s.\nPut your own numbers in the charter, then run: cutoff test --fixtures scripts\n", charter, script)
	return err
}
