package evidence

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/record"
)

// draftPrefix starts the name of a folder that a check is still writing.
const draftPrefix = ".cutoff-draft-"

// Draft is a folder that takes the place of an earlier output only when it is whole.
type Draft struct {
	// Dir is where files are written until Commit.
	Dir string
	// Out is where they end up, as an absolute path with no links.
	Out string
	// Earlier is the record that Commit will replace, if there is a sound one.
	Earlier *record.Record
}

// NewDraft refuses a folder that holds anything but the output of a check.
func NewDraft(out string) (*Draft, error) {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(out)), 0o777); err != nil {
		return nil, err
	}
	d := &Draft{Out: resolve(out)}
	if d.Out == resolve(".") {
		return nil, errors.New("the output cannot be the working folder, since it is replaced whole: name one inside it")
	}
	var err error
	if d.Earlier, err = replaceable(out); err != nil {
		return nil, err
	}
	parent := filepath.Dir(d.Out)
	removeAbandoned(parent)
	holder, err := os.MkdirTemp(parent, draftPrefix)
	if err != nil {
		return nil, err
	}
	// The holder is private, and the output should have the user's usual permissions.
	d.Dir = filepath.Join(holder, "new")
	return d, errors.Join(os.WriteFile(filepath.Join(holder, ".gitignore"), []byte("*\n"), 0o666), os.Mkdir(d.Dir, 0o777))
}

// removeAbandoned clears what killed runs left, unless it holds an earlier output.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), draftPrefix) {
			continue
		}
		holder := filepath.Join(parent, entry.Name())
		if info, err := os.Stat(filepath.Join(holder, "new")); err == nil && time.Since(info.ModTime()) > 7*24*time.Hour && !exists(filepath.Join(holder, "old")) {
			_ = os.RemoveAll(holder)
		}
	}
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
			return nil, fmt.Errorf("%s holds %s, which is not listed by an earlier check's %s, so nothing was written: remove it, or name another folder", dir, name, record.File)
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
	old := filepath.Join(filepath.Dir(d.Dir), "old")
	if err := os.Rename(d.Out, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(d.Dir, d.Out); err != nil {
		if exists(old) {
			err = errors.Join(err, os.Rename(old, d.Out))
		}
		return err
	}
	return os.RemoveAll(filepath.Dir(d.Dir))
}

// Discard removes a draft that was not committed, but never an earlier output that could not be put back.
func (d *Draft) Discard() {
	if holder := filepath.Dir(d.Dir); !exists(filepath.Join(holder, "old")) {
		_ = os.RemoveAll(holder)
	}
}

// Seal lists every file of dir in the record, and writes the record there.
func Seal(dir string, r *record.Record) error {
	files, err := list(dir)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(name string) bool { return name == record.File })
	sums, errs := hashAll(dir, files)
	if err := errors.Join(errs...); err != nil {
		return err
	}
	r.Files = map[string]string{}
	for i, name := range files {
		r.Files[name] = sums[i]
	}
	return r.Write(dir)
}

// Verify says what is wrong with each file that the record lists.
func Verify(dir string, r *record.Record) (faults []string) {
	files := slices.Sorted(maps.Keys(r.Files))
	if i := slices.IndexFunc(files, func(name string) bool { return !filepath.IsLocal(name) }); i >= 0 {
		return []string{files[i] + " is outside the folder"}
	}
	sums, errs := hashAll(dir, files)
	for i, name := range files {
		switch {
		case errors.Is(errs[i], fs.ErrNotExist):
			faults = append(faults, name+" is missing")
		case errs[i] != nil:
			faults = append(faults, errs[i].Error())
		case sums[i] != r.Files[name]:
			faults = append(faults, name+" was altered")
		}
	}
	return faults
}

func hashAll(dir string, files []string) (sums []string, errs []error) {
	sums, errs = make([]string, len(files)), make([]error, len(files))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range files {
		group.Go(func() error {
			sums[i], errs[i] = hashFile(within(dir, name))
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return sums, errs
}

func hashFile(path string) (string, error) {
	// Opening a pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), errors.Join(err, file.Close())
}

// list gives all below dir but its folders, with forward slashes.
func list(dir string) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, name)
		}
		return err
	})
	return files, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// resolve makes a path absolute and free of links, as far as it exists.
func resolve(path string) string {
	if !filepath.IsAbs(path) {
		// The shell's name for the working folder may pass through a link, which ".." does not retrace.
		if here, err := os.Getwd(); err == nil {
			path = filepath.Join(resolve(here), path)
		}
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	} else if parent := filepath.Dir(filepath.Clean(path)); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// Relative spells path from dir, so that the two can be moved together. If path is itself a link, it stays one.
func Relative(dir, path string) string {
	if path = filepath.Clean(path); filepath.Base(path) == ".." {
		path = resolve(path)
	}
	path = filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
	if relative, err := filepath.Rel(resolve(dir), path); err == nil {
		path = relative
	}
	return filepath.ToSlash(path)
}

// Locate undoes [Relative], and gives a path from the working folder.
func Locate(dir, path string) string {
	return filepath.FromSlash(Relative(".", within(resolve(dir), path)))
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
