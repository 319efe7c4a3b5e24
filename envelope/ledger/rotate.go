package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// followPath runs before each event, under the writer's lock, and begins a new
// piece if the file has been renamed, deleted or truncated.
func (f *File) followPath() error {
	if !f.watched {
		return nil
	}
	named, err := os.Stat(f.path)
	moved := err != nil || !os.SameFile(named, f.info)
	if !moved && named.Size() >= f.size {
		return nil
	}
	if err := f.refillIfTruncated(); err != nil || !moved {
		return err
	}
	next, err := openMended(f.path)
	if err == nil {
		return f.moveTo(next)
	}
	if isDeleted(f.file) {
		return fmt.Errorf("the file was deleted, and cannot be replaced: %w", err)
	}
	// The renamed file is still a record, and serves until the path can be opened.
	return nil
}

// refillIfTruncated writes the latest events again. A rotator that copies and
// then truncates loses those written in between, and nothing says which they are.
func (f *File) refillIfTruncated() error {
	if !f.watched {
		return nil
	}
	own, err := f.file.Stat()
	if err != nil || own.Size() >= f.size {
		return err
	}
	err = mendEnd(f.file)
	if errors.Is(err, errNoHeader) {
		// One event came just after the truncation, and is among the latest.
		err = f.file.Truncate(0)
	}
	if err != nil {
		return err
	}
	return f.beginPiece(f.latest.piece(f.writer.at.Writer))
}

func (f *File) moveTo(next *os.File) error {
	var err error
	if f.durable {
		// After this, no caller is left to sync the old file.
		err = f.awaitSync(f.written.Load())
	}
	old := f.file
	f.file = next
	f.writer.out = next
	return errors.Join(err, old.Close(), f.beginPiece(continuation(f.writer.at)))
}

// beginPiece writes a header, with any events that it repeats, to a mended file.
func (f *File) beginPiece(data []byte) error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	f.info = info
	f.size = info.Size() + int64(len(data))
	f.watched = canMove && info.Mode().IsRegular()
	if _, err := f.file.Write(data); err != nil || !f.durable {
		return err
	}
	return errors.Join(f.file.Sync(), syncFolder(filepath.Dir(f.path)))
}

// latestBytes is the least that a File can write again: some hundreds of tasks.
const latestBytes = 512 << 10

// latest keeps the last lines written, up to twice latestBytes.
type latest struct{ older, newer stretch }

type stretch struct {
	from  position
	lines []byte
}

func (l *latest) add(from position, line []byte) {
	if len(l.newer.lines) >= latestBytes {
		l.older, l.newer = l.newer, stretch{from, l.older.lines[:0]}
	}
	l.newer.lines = append(l.newer.lines, line...)
}

// piece is the lines under their header.
func (l *latest) piece(writer string) []byte {
	from := l.older.from
	from.Writer = writer
	return slices.Concat(continuation(from), l.older.lines, l.newer.lines)
}
