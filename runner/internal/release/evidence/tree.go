package evidence

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// tree is the charter's folder, with no links in its path. Files go by names,
// with forward slashes. A name is from that folder, so that the checkout can move,
// or absolute if the user wrote it so, since such a file stays where it is.
type tree string

func (t tree) path(name string) string { return within(string(t), filepath.FromSlash(name)) }

// join names what is at next, from the folder dir. Each file has one such name, however it is reached.
func (t tree) join(dir, next string) string {
	name := within(dir, next)
	if !filepath.IsAbs(name) {
		name, _ = filepath.Rel(string(t), t.path(name)) // both are absolute
	}
	return filepath.ToSlash(filepath.Clean(name))
}

func (t tree) has(dir, file string) bool { return exists(filepath.Join(t.path(dir), file)) }

// parent gives false at the top of the file system.
func (t tree) parent(dir string) (string, bool) {
	parent := t.join(dir, "..")
	return parent, parent != dir
}

// walk is a search for regular files. It follows links, but not round a loop.
type walk struct {
	tree
	// skip is asked about all that is below the start, and visit gets each file that is left.
	skip  func(name string, isDir bool) bool
	visit func(name string)
	// lenient passes over what may not be read.
	lenient bool
}

func (w walk) from(name string) error { return w.enter(name, nil) }

// enter takes the folders that the walk is within.
func (w walk) enter(name string, outer []fs.FileInfo) error {
	info, err := os.Stat(w.path(name))
	isDir := err == nil && info.IsDir()
	switch {
	case len(outer) > 0 && w.skip(name, isDir):
		return nil
	case errors.Is(err, fs.ErrPermission) && !w.lenient:
		return err
	case err != nil:
		return nil // a link to nothing, or to itself
	case info.Mode().IsRegular():
		w.visit(name)
		return nil
	case !isDir || slices.ContainsFunc(outer, func(o fs.FileInfo) bool { return os.SameFile(o, info) }):
		return nil
	}
	entries, err := os.ReadDir(w.path(name))
	if err != nil && !w.lenient && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if err := w.enter(w.join(name, entry.Name()), append(outer, info)); err != nil {
			return err
		}
	}
	return nil
}

// head is enough of a file to tell its kind, and empty if it cannot be read.
func (t tree) head(name string) []byte {
	data, _ := text.ReadFile(t.path(name), 512)
	return data
}

// isInstalled spots a folder of installed packages, for which a lock file stands.
func (t tree) isInstalled(dir string) bool {
	return path.Base(dir) == "node_modules" || t.has(dir, "pyvenv.cfg") || t.has(dir, "conda-meta")
}
