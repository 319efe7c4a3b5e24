//go:build unix && !aix && !solaris

package ledger

import (
	"errors"
	"os"
	"syscall"
)

// openAlone takes a lock that ends with the process, however that ends.
func openAlone(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrInUse
		}
		return nil, errors.Join(&os.PathError{Op: "lock", Path: path, Err: err}, file.Close())
	}
	return file, nil
}

// syncFolder makes a new file's name durable.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// canMove is whether an open ledger can be renamed, deleted or truncated.
const canMove = true

// isDeleted is true unless the file is known to have a name.
func isDeleted(file *os.File) bool {
	info, err := file.Stat()
	return err != nil || info.Sys().(*syscall.Stat_t).Nlink == 0
}
