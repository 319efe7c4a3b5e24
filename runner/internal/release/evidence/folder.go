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

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/release/record"
)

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
	sums = make([]string, len(files))
	errs = make([]error, len(files))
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
	path = filepath.Clean(path)
	if filepath.Base(path) == ".." {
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
