// Package scenario finds the scripts of a run: the built-in fixtures, and the user's own.
package scenario

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/scripts"
)

const (
	extension = ".txtar"
	// ownFolder, beside the charter, has the scripts that run when none is named.
	ownFolder = "scripts"
)

// Source is a script as it was found.
type Source struct {
	Name string
	// File is its path, or for a fixture the name that messages show.
	File string
	// Data is nil for a script that is still to be read from File.
	Data    []byte
	Fixture bool
}

// CanWaive reports whether a waiver would turn the outcome of this script into a pass.
func (s Source) CanWaive(outcome verdict.Verdict, findings []verdict.Finding) bool {
	stands := func(f verdict.Finding) bool { return !f.Waivable }
	return s.Fixture && s.Name != "healthy" && outcome == verdict.Unverified && !slices.ContainsFunc(findings, stands)
}

// FixtureNames lists the built-in fixtures, in the order in which they are reported.
var FixtureNames = []string{
	"healthy", "throttle", "not-ready", "unknown-usage", "output-limit", "last-slot", "stop-retry",
	"late-reply", "recovers", "broken-stream", "slow-stream",
}

// Sources lists what a check runs: the fixtures, and the scripts in paths or else beside the charter.
func Sources(charter string, paths []string) ([]Source, error) {
	return Find(charter, paths, len(paths) > 0)
}

// Find lists the scripts in paths, after the fixtures if those are asked for. If
// neither is, it lists the fixtures and the scripts beside the charter.
func Find(charter string, paths []string, fixtures bool) (sources []Source, err error) {
	if len(paths) == 0 && !fixtures {
		paths, err = beside(charter)
		if err != nil {
			return nil, err
		}
		fixtures = true
	}
	if fixtures {
		for _, name := range FixtureNames {
			file := "fixtures/" + name + extension
			data, err := scripts.Fixtures.ReadFile(file)
			if err != nil {
				return nil, err
			}
			sources = append(sources, Source{Name: name, File: file, Data: data, Fixture: true})
		}
	}

	seen := map[string]bool{}
	for _, path := range paths {
		files, err := scriptsIn(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if !seen[file] {
				seen[file] = true
				sources = append(sources, Source{
					Name: strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)),
					File: file,
				})
			}
		}
	}

	uses := map[string]int{}
	for _, source := range sources {
		uses[source.Name]++
	}
	for i, source := range sources {
		if uses[source.Name] > 1 && !source.Fixture {
			sources[i].Name = filepath.ToSlash(source.File)
		}
	}
	return sources, nil
}

// beside lists the scripts of a charter's own folder, which may be absent or serve another purpose.
func beside(charter string) ([]string, error) {
	dir := filepath.Join(filepath.Dir(charter), ownFolder)
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil || !info.IsDir():
		return nil, err
	}
	return search(dir, []fs.FileInfo{info})
}

// scriptsIn takes a file as it is, and searches a folder to any depth.
func scriptsIn(path string) (files []string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{filepath.Clean(path)}, nil
	}
	files, err = search(path, []fs.FileInfo{info})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no %s script", path, extension)
	}
	return files, err
}

// search follows links, but not back into the folders that it is within.
func search(dir string, within []fs.FileInfo) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case strings.HasPrefix(name, ".") || name == "node_modules":
		case err == nil && info.IsDir():
			if !slices.ContainsFunc(within, func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }) {
				below, err := search(path, append(within, info))
				if err != nil {
					return nil, err
				}
				files = append(files, below...)
			}
		case strings.HasSuffix(name, extension):
			files = append(files, path)
		case nearlyScript.MatchString(name):
			// Passing over it would leave its checks out without a word.
			return nil, fmt.Errorf("%s looks like a script: its name must end in %s", path, extension)
		}
	}
	return files, nil
}

var nearlyScript = regexp.MustCompile(`\.(txtar\.txt|txtr|txar)$`)
