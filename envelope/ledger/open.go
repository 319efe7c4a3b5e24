package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// ErrInUse is the cause of the error for a file that another [File] has open.
var ErrInUse = errors.New("another writer has it open: give each worker a ledger of its own")

// FileOptions are the choices of [OpenFile].
type FileOptions struct {
	// Durable makes each Append wait until its event is on the disk, which
	// concurrent calls do together. Without it, events outlive a killed process
	// but the latest may not outlive a failed machine.
	Durable bool
}

// File is a [Sink] that appends to a ledger file. It is safe for concurrent use.
type File struct {
	path    string
	file    *os.File
	writer  *Writer
	durable bool
	// written counts the events that the operating system has been given.
	written atomic.Uint64

	mu      sync.Mutex
	synced  uint64
	syncing bool
	ended   *sync.Cond
	// syncErr stays, since a later sync can succeed with the lost pages forgotten.
	syncErr error
}

// OpenFile creates the ledger at path, readable by its owner only, or continues
// it. A torn last line is removed first. A file that is not a ledger of this
// version is refused untouched; damage further in shows when it is read.
func OpenFile(path string, options FileOptions) (*File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	file, err := openAlone(path)
	if err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	f := &File{path: path, file: file, durable: options.Durable}
	f.ended = sync.NewCond(&f.mu)
	if err = mendEnd(file); err == nil {
		f.writer = NewWriter(file)
		err = f.writer.err
	}
	if err == nil && f.durable {
		err = errors.Join(file.Sync(), syncFolder(filepath.Dir(path)))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("ledger: %s: %w", path, err), file.Close())
	}
	return f, nil
}

// Path returns the file's absolute path.
func (f *File) Path() string { return f.path }

// mendEnd leaves the file's offset after a whole line, keeping all that [Read] would.
func mendEnd(file *os.File) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size == 0 {
		return err
	}
	buffer := make([]byte, min(size, maxLine))
	if _, err := file.ReadAt(buffer, 0); err != nil {
		return err
	}
	first, _, begun := bytes.Cut(buffer, []byte{'\n'})
	if begun || !isTorn(first, false) {
		if err := checkHeader(bytes.TrimSpace(first), false); err != nil {
			return err
		}
	}
	if _, err := file.ReadAt(buffer, size-int64(len(buffer))); err != nil {
		return err
	}
	switch tail := buffer[bytes.LastIndexByte(buffer, '\n')+1:]; {
	case len(tail) == maxLine:
		err = fmt.Errorf("the last line is longer than %d bytes", maxLine)
	case len(tail) == 0:
	case isTorn(bytes.TrimSpace(tail), begun):
		if size, err = file.Seek(-int64(len(tail)), io.SeekEnd); err == nil {
			err = file.Truncate(size)
		}
	default:
		_, err = file.WriteString("\n")
	}
	return err
}

// Append implements [Sink]. After a failed write or sync it fails for good.
func (f *File) Append(e Event) error {
	if err := f.writer.Append(e); err != nil || !f.durable {
		return err
	}
	return f.awaitSync(f.written.Add(1))
}

// awaitSync returns once a sync that began after the nth event has ended.
func (f *File) awaitSync(n uint64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.synced < n {
		switch {
		case f.syncErr != nil:
			return f.syncErr
		case f.syncing:
			f.ended.Wait()
		default:
			f.syncing = true
			f.mu.Unlock()
			covered := f.written.Load()
			err := f.file.Sync()
			f.mu.Lock()
			if f.syncing, f.syncErr = false, err; err == nil {
				f.synced = covered
			}
			f.ended.Broadcast()
		}
	}
	return nil
}

// Close syncs the file and lets another writer open it. It also returns the
// error of any write that failed. Close the envelope first.
func (f *File) Close() error {
	f.writer.mu.Lock()
	defer f.writer.mu.Unlock()
	return errors.Join(f.writer.err, f.awaitSync(f.written.Add(1)), f.file.Close())
}
