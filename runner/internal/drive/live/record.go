package live

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/schema"
)

// IsOf returns an error unless the exercise in a folder is the one that the charter, with its
// corpus and trace, describes today,
// and its ledger is as long as it ever was.
func IsOf(folder string, c *schema.Charter) error {
	begun, err := exercise.ReadManifest(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds no exercise", folder)
	} else if err != nil {
		return err
	}
	today := &Plan{options: Options{Charter: c, Seed: begun.Seed}}
	if c.Exercise != nil {
		if err := today.outline(); err != nil {
			return err
		} else if today.manifest.Revision() == begun.Revision() {
			result, err := begun.Judge(folder)
			if err == nil {
				_, err = traced(c.File, folder, begun, result.End)
			}
			return err
		}
	}
	return fmt.Errorf("the exercise in %s ran under another charter, corpus or trace than today's: "+
		"give any --set that it had, or run a new one", folder)
}
