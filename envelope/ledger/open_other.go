//go:build !windows && (!unix || aix || solaris)

package ledger

import (
	"errors"
	"os"
)

// openAlone has no lock to take here. NewWriter still works.
func openAlone(path string) (*os.File, error) {
	return nil, &os.PathError{Op: "lock", Path: path, Err: errors.ErrUnsupported}
}

func syncFolder(string) error { return errors.ErrUnsupported }

const canMove = false

func isDeleted(*os.File) bool { return false }
