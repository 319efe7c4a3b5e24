package evidence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/cutoff/cutoff/runner/internal/release/record"
)

// draftPrefix starts the name of a folder that holds a draft.
const draftPrefix = ".cutoff-draft-"

// Names within that folder. The lock is held from before newDir is made.
const (
	newDir   = "new"
	oldDir   = "old"
	lockFile = "lock"
)

// Draft is a folder that takes the place of an earlier output only when it is whole.
type Draft struct {
	// Dir is where files are written until Commit.
	Dir string
	// Out is where they end up, as an absolute path with no links.
	Out string
	// Earlier is the record that Commit will replace, if there is a sound one.
	Earlier *record.Record

	holder string
	lock   *flock.Flock
}

// NewDraft refuses a folder that holds anything but the output of a check. The caller must Discard the result.
func NewDraft(out string) (*Draft, error) {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(out)), 0o777); err != nil {
		return nil, err
	}
	d := &Draft{Out: resolve(out)}
	if d.Out == resolve(".") {
		return nil, errors.New("the output cannot be the working folder, " +
			"since it is replaced whole: name one inside it")
	}
	var err error
	d.Earlier, err = replaceable(out)
	if err != nil {
		return nil, err
	}
	parent := filepath.Dir(d.Out)
	removeAbandoned(parent)
	d.holder, err = os.MkdirTemp(parent, draftPrefix)
	if err != nil {
		return nil, err
	}
	d.lock = flock.New(filepath.Join(d.holder, lockFile))
	// Where files cannot be locked, no other check can take the lock either.
	_, _ = d.lock.TryLock()
	// The holder is private, and the output should have the user's usual permissions.
	d.Dir = filepath.Join(d.holder, newDir)
	err = errors.Join(os.WriteFile(filepath.Join(d.holder, ".gitignore"), []byte("*\n"), 0o666), os.Mkdir(d.Dir, 0o777))
	if err != nil {
		d.Discard()
		return nil, err
	}
	return d, nil
}

// removeAbandoned clears the drafts that no running check has locked.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		holder := filepath.Join(parent, entry.Name())
		if !strings.HasPrefix(entry.Name(), draftPrefix) || isBare(holder) {
			continue
		}
		abandoned := Draft{holder: holder, lock: flock.New(filepath.Join(holder, lockFile))}
		locked, _ := abandoned.lock.TryLock()
		if locked {
			abandoned.Discard()
		}
	}
}

// isBare reports whether a holder is so new that its check may be about to lock it.
func isBare(holder string) bool {
	return !exists(filepath.Join(holder, newDir)) && !exists(filepath.Join(holder, oldDir))
}

// replaceable returns an error unless every file in dir is one that its record lists.
func replaceable(dir string) (*record.Record, error) {
	files, err := list(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s cannot take the output: %w", dir, err)
	}
	earlier, damage := record.Read(dir)
	for _, name := range files {
		// File managers leave these in any folder that is opened.
		if base := filepath.Base(name); base == ".DS_Store" || base == "Thumbs.db" {
			continue
		}
		if earlier == nil || name != record.File && earlier.Files[name] == "" {
			return nil, fmt.Errorf("%s holds %s, which is not listed by an earlier check's %s, "+
				"so nothing was written: remove it, or name another folder", dir, name, record.File)
		}
	}
	if damage != nil {
		earlier = nil
	}
	return earlier, nil
}

// Commit puts the draft in place.
func (d *Draft) Commit() error {
	if _, err := replaceable(d.Out); err != nil {
		return err
	}
	old := filepath.Join(d.holder, oldDir)
	if err := os.Rename(d.Out, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := os.Rename(d.Dir, d.Out)
	if err != nil && exists(old) {
		err = errors.Join(err, os.Rename(old, d.Out))
	}
	return err
}

// Discard removes what is left of a draft, but never an earlier output that was moved aside and not replaced.
func (d *Draft) Discard() {
	// Windows removes no open file.
	_ = d.lock.Close()
	midSwap := exists(filepath.Join(d.holder, oldDir)) && exists(filepath.Join(d.holder, newDir))
	if !midSwap {
		_ = os.RemoveAll(d.holder)
	}
}
