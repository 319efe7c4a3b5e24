package ledger

import (
	"errors"
	"os"
	"syscall"
)

// openAlone shares the file with readers only.
func openAlone(path string) (*os.File, error) {
	const sharingViolation = syscall.Errno(32)
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	handle, err := syscall.CreateFile(name, syscall.GENERIC_READ|syscall.GENERIC_WRITE, syscall.FILE_SHARE_READ,
		nil, syscall.OPEN_ALWAYS, syscall.FILE_ATTRIBUTE_NORMAL, 0)
	if errors.Is(err, sharingViolation) {
		err = ErrInUse
	}
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// syncFolder does nothing, since Windows cannot sync a folder.
func syncFolder(string) error { return nil }

// canMove is false, since openAlone lets nobody rename, delete or truncate the file.
const canMove = false

func isDeleted(*os.File) bool { return false }
