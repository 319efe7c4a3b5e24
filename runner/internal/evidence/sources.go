package evidence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cutoff/cutoff/runner/internal/record"
)

// hashSources hashes the files that patterns name, those that the command started in dir names,
// and the Go packages that any of them reach, by their paths from the charter's folder.
func hashSources(charter string, patterns []string, dir string, command []string) (sums map[string]string, unmatched []string, err error) {
	w := walker{root: resolve(filepath.Dir(charter)), charter: filepath.Base(charter), generated: map[string]bool{}}
	for _, pattern := range patterns {
		before := len(w.files)
		if err := w.match(pattern); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", pattern, err)
		}
		if len(w.files) == before {
			unmatched = append(unmatched, pattern)
		}
	}
	if err := errors.Join(w.addCommand(dir, command), w.addGoPackages()); err != nil {
		return nil, nil, err
	}
	slices.Sort(w.files)
	files := slices.Compact(w.files)
	hashes, errs := hashAll(w.root, files)
	sums = map[string]string{}
	for i, name := range files {
		sums[name] = hashes[i]
	}
	return sums, unmatched, errors.Join(errs...)
}

type walker struct {
	root, charter string
	files         []string
	// generated remembers which folders hold no source, and entered has those that the walk is in.
	generated map[string]bool
	entered   []string
}

func (w *walker) match(pattern string) error {
	// A name such as pages/[id].js is a file before it is a pattern.
	if path := within(w.root, pattern); exists(path) {
		return w.add(path)
	}
	base, glob := doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(pattern)))
	base = within(w.root, base)
	if !exists(base) {
		return nil
	}
	return doublestar.GlobWalk(os.DirFS(base), glob, func(name string, _ fs.DirEntry) error {
		for dir := name; dir != "."; dir = filepath.Dir(dir) {
			if w.isGenerated(filepath.Join(base, dir)) {
				return nil
			}
		}
		return w.add(filepath.Join(base, name))
	}, doublestar.WithFailOnIOErrors(), doublestar.WithNoFollow())
}

// add takes a file, or all in a folder. It follows links, but not round a loop.
func (w *walker) add(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil // a link to nothing
	case err != nil:
		return err
	case info.Mode().IsRegular():
		name, err := filepath.Rel(w.root, path)
		// The charter is bound by its values, so that a comment or a waiver is no new revision.
		if name != w.charter {
			w.files = append(w.files, filepath.ToSlash(name))
		}
		return err
	case !info.IsDir() || slices.Contains(w.entered, resolve(path)):
		return nil
	}
	w.entered = append(w.entered, resolve(path))
	defer func() { w.entered = w.entered[:len(w.entered)-1] }()
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if inner := filepath.Join(path, entry.Name()); err == nil && !w.isGenerated(inner) {
			err = w.add(inner)
		}
	}
	return err
}

// isGenerated spots what running or testing an application leaves beside its sources.
func (w *walker) isGenerated(path string) bool {
	generated, known := w.generated[path]
	if !known {
		name := filepath.Base(path)
		generated = slices.Contains([]string{".git", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store"}, name) || strings.HasPrefix(name, draftPrefix) ||
			exists(filepath.Join(path, record.File)) && exists(filepath.Join(path, RunsFile))
		w.generated[path] = generated
	}
	return generated
}
