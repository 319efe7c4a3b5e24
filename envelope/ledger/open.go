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

// File is a [Sink] that appends to a ledger file. If that is renamed, deleted or
// truncated, the next event begins a new one at the path. It is safe for concurrent use.
type File struct {
	path    string
	durable bool
	// The writer's lock also guards the fields that follow it.
	writer *Writer
	file   *os.File
	// info and size are what the path should lead to, if it is watched.
	watched bool
	info    os.FileInfo
	size    int64
	latest  latest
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
// it. A torn last line is removed first. Events that have lost their header are
// moved to PATH.headerless-N. Any other file that is not a ledger of a known version
// is refused untouched; damage further in shows when it is read.
func OpenFile(path string, options FileOptions) (*File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	file, err := openMended(path)
	if err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	f := &File{path: path, durable: options.Durable, writer: &Writer{out: file}, file: file}
	f.ended = sync.NewCond(&f.mu)
	if err := f.beginPiece([]byte(header + "\n")); err != nil {
		return nil, errors.Join(fmt.Errorf("ledger: %s: %w", path, err), file.Close())
	}
	return f, nil
}

// Path returns the file's absolute path.
func (f *File) Path() string { return f.path }

// openMended returns the locked file at path, ready for a header.
func openMended(path string) (*os.File, error) {
	file, err := openAlone(path)
	if err != nil {
		return nil, err
	}
	err = mendEnd(file)
	if errors.Is(err, errNoHeader) {
		return setAside(file, path)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return file, nil
}

// setAside keeps events that have no header under another name, where they
// spoil the reading of no later ones.
func setAside(file *os.File, path string) (*os.File, error) {
	aside, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".headerless-*")
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	// Windows renames no file that is open.
	if err := errors.Join(aside.Close(), file.Close()); err != nil {
		return nil, err
	}
	if err := os.Rename(path, aside.Name()); err != nil {
		return nil, errors.Join(err, os.Remove(aside.Name()))
	}
	return openMended(path)
}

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
		if _, _, err := parseHeader(bytes.TrimSpace(first), false); err != nil {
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
		size, err = file.Seek(-int64(len(tail)), io.SeekEnd)
		if err == nil {
			err = file.Truncate(size)
		}
	default:
		_, err = file.WriteString("\n")
	}
	return err
}

// Append implements [Sink]. After a failed write or sync it fails for good.
func (f *File) Append(e Event) error {
	n, err := f.write(&e)
	if err != nil || !f.durable {
		return err
	}
	return f.awaitSync(n)
}

// write returns the number of the event.
func (f *File) write(e *Event) (uint64, error) {
	w := f.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = f.followPath()
	}
	from := w.at
	if err := w.append(e); err != nil {
		return 0, err
	}
	f.size += int64(len(w.line))
	f.latest.add(from, w.line)
	return f.written.Add(1), nil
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
			f.syncing = false
			f.syncErr = err
			if err == nil {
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
	err := f.writer.err
	if err == nil {
		err = f.refillIfTruncated()
	}
	f.writer.err = os.ErrClosed
	return errors.Join(err, f.awaitSync(f.written.Add(1)), f.file.Close())
}
