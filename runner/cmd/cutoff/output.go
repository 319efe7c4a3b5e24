package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// maskedCommands run a subject, and what they print ends up in CI logs. The others must print true values.
var maskedCommands = []string{"test", "load", "sweep", "explore", "check", "gate"}

// screen lets no control character through. Each write must hold whole words.
type screen struct {
	raw     io.Writer
	masked  bool
	secrets private.Secrets
}

func (s *screen) Write(p []byte) (int, error) {
	_, err := io.WriteString(s.raw, s.clean(string(p)))
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *screen) clean(words string) string {
	if s.masked {
		words = s.secrets.Mask(words)
	}
	return text.Printable(words)
}

func (s *screen) isTerminal() bool {
	file, ok := s.raw.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// mask keeps accounts and secrets out of all that the command goes on to print.
func (c *cli) mask(command *cobra.Command, _ []string) {
	if !slices.Contains(maskedCommands, command.Name()) {
		return
	}
	secrets := c.spec.Secrets()
	for _, s := range []*screen{c.stdout, c.stderr} {
		s.masked = true
		s.secrets = secrets
	}
}

func (c *cli) printJSON(v any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	document := encoded.String()
	if c.stdout.masked {
		document = c.stdout.secrets.MaskJSON(document)
	}
	_, err := io.WriteString(c.stdout.raw, text.PrintableJSON(document))
	return err
}

// note prints progress or an error, for which there is no recourse if printing fails.
func (c *cli) note(format string, args ...any) { _, _ = fmt.Fprintf(c.stderr, format+"\n", args...) }

// noteRealTime says how long a run in real time takes, and why it gets that clock.
func (c *cli) noteRealTime(subject rig.Subject, wait time.Duration, advice string) {
	c.note("%s runs in real time, since %s.\n%s", subject.Name(), subject.RealTime,
		strings.TrimSpace("This takes about "+text.Span(wait)+". "+advice))
}
