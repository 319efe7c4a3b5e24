package check

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// roomBytes is more than a subject, or a copy of the test binary, is likely to have been refused.
const roomBytes = 1 << 20

// blameDisk keeps a full disk from going on record as the subject's fault. A
// subject that cannot write only crashes or falls silent, so the disk itself is asked.
func (c *Check) blameDisk() error {
	if c.Bench.Subject.StandsIn() || c.record.Decision.Verdict == verdict.Pass {
		return nil
	}
	for _, dir := range []string{c.dir, os.TempDir()} {
		if err := tryRoom(dir); err != nil {
			return fmt.Errorf("there is no room to write, which may be why the subject did not pass, "+
				"so any earlier output is as it was: %w", err)
		}
	}
	return nil
}

func tryRoom(dir string) error {
	file, err := os.CreateTemp(dir, "cutoff-room-")
	if errors.Is(err, syscall.ENOSPC) {
		return err
	} else if err != nil {
		return nil // a folder that is closed to all did not fill
	}
	_, err = file.Write(make([]byte, roomBytes))
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
