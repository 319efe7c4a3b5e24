package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/schema"
)

// application says where a subject's files are.
type application struct {
	tree
	// folders are taken whole, and files are named by the command. The envelope has neither.
	folders, files []string
	// sources and ignore are the charter's.
	sources, ignore []string
	// charter is bound by its values, so that a comment or a waiver is no new revision.
	charter string
	// boundApart has the other files that are inputs of their own, so that a change to one asks
	// for no more than it must.
	boundApart []string
}

// locate finds the application. module is that of an earlier check's Go test, if there was one.
func (b *Binding) locate(spec rig.Spec, charter *schema.Charter, command []string, module string) *application {
	declared := cmp.Or(charter.Subject, &schema.Subject{})
	dir := filepath.Dir(charter.File)
	a := &application{
		tree:    tree(resolve(dir)),
		charter: filepath.Base(charter.File),
		sources: declared.Sources,
		ignore:  declared.Ignore,
	}
	if w := charter.Workload; w != nil && w.Traced() {
		a.boundApart = append(a.boundApart, a.join(".", w.Trace.File))
	}
	here := Relative(dir, resolve("."))
	switch {
	case b.Subject.Kind == "go":
		if spec.Build != nil {
			module = a.nearest(here, "go.mod")
		}
		b.Subject.Module = cmp.Or(module, a.nearest(".", "go.mod"))
		a.addProjects(cmp.Or(b.Subject.Module, "."))
	case b.Subject.IsProcess():
		start := "."
		if spec.App != "" {
			start = here
		}
		files, folders := a.named(start, command)
		folders = append(folders, a.searchPath(start, declared.Env)...)
		a.files = files
		a.addProjects(start)
		a.addProjects(slices.DeleteFunc(folders, a.isShared)...)
	}
	return a
}

// addProjects takes the project of each folder, and all that a Go module among them is built with.
func (a *application) addProjects(dirs ...string) {
	for _, dir := range dirs {
		project := a.project(dir)
		a.folders = append(a.folders, project)
		for _, module := range []string{dir, project} {
			if a.has(module, "go.mod") {
				a.folders = append(a.folders, a.goBuild(module)...)
			}
		}
	}
	slices.Sort(a.folders)
	a.folders = slices.Compact(a.folders)
}

// shipped lists the folders whose exports are released. The envelope is a Go library, so its
// application is the module around the charter.
func (a *application) shipped() []string {
	if a.folders != nil {
		return a.folders
	}
	dirs := a.upward(".")
	module := slices.IndexFunc(dirs, func(dir string) bool { return a.has(dir, "go.mod") })
	return []string{dirs[max(module, 0)]}
}

// revision is the content of an application's files.
type revision struct {
	// Sources has the hash of each, by its name, and Unmatched the entries of subject.sources that found none.
	Sources   map[string]string
	Unmatched []string
	// Written has the files that were left out because the check wrote them.
	Written []string
	// stamps has each of the sources that the application may be writing.
	stamps map[string]stamp
}

// read hashes the files. tested are those of an earlier check, which are read wherever they still exist.
func (a *application) read(tested []string) (*revision, error) {
	r := &revision{Sources: map[string]string{}, stamps: map[string]stamp{}}
	found := map[string]bool{}
	for _, dir := range a.folders {
		if err := a.search(dir, func(name string) { found[name] = true }); err != nil {
			return nil, fmt.Errorf("%w: if that is no part of the application, add it to subject.ignore", err)
		}
	}
	for _, name := range slices.Concat(a.files, tested) {
		found[name] = true
	}
	for _, pattern := range a.sources {
		matched := false
		err := a.match(pattern, func(name string) {
			found[name] = true
			matched = matched || !a.leavesOut(name)
		})
		if err != nil {
			return nil, fmt.Errorf("subject.sources: %s: %w", pattern, err)
		} else if !matched {
			r.Unmatched = append(r.Unmatched, pattern)
		}
	}

	names := slices.DeleteFunc(slices.Sorted(maps.Keys(found)), func(name string) bool { return !a.admit(r, name) })
	sums, errs := hashAll(string(a.tree), names)
	for i, name := range names {
		if errs[i] == nil {
			r.Sources[name] = sums[i]
		} else if !errors.Is(errs[i], fs.ErrNotExist) {
			return nil, fmt.Errorf("%w: if that is no part of the application, add it to subject.ignore", errs[i])
		}
	}
	return r, nil
}

// search visits the files of one of the application's folders.
func (a *application) search(dir string, visit func(string)) error {
	git := a.gitRules(dir)
	skip := func(name string, isDir bool) bool {
		return ignores(a.ignore, name) || a.isGenerated(name, isDir) || isDir && a.isInstalled(name) ||
			git.ignore(name, isDir)
	}
	for _, name := range a.committedAnyway(dir) {
		visit(name)
	}
	return walk{tree: a.tree, skip: skip, visit: visit}.from(dir)
}

// match visits the files of an entry of subject.sources, whatever git says of them.
func (a *application) match(pattern string, visit func(string)) error {
	w := walk{tree: a.tree, visit: visit, skip: func(name string, isDir bool) bool {
		return ignores(a.ignore, name) || a.isGenerated(name, isDir)
	}}
	// A name such as pages/[id].js is a file before it is a pattern.
	if exists(a.path(pattern)) {
		return w.from(a.join(".", pattern))
	}
	base, glob := doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(pattern)))
	if !exists(a.path(base)) {
		return nil
	}
	return doublestar.GlobWalk(os.DirFS(a.path(base)), glob, func(name string, _ fs.DirEntry) error {
		for dir := name; dir != "."; dir = filepath.Dir(dir) {
			if a.isGenerated(a.join(base, dir), true) {
				return nil
			}
		}
		return w.from(a.join(base, name))
	}, doublestar.WithFailOnIOErrors(), doublestar.WithNoFollow())
}

func (a *application) leavesOut(name string) bool {
	return name == a.charter || ignores(a.ignore, name)
}

// admit reports whether a file is to be hashed, and notes in r whether the run may write it.
func (a *application) admit(r *revision, name string) bool {
	info, err := os.Stat(a.path(name))
	if err != nil || !info.Mode().IsRegular() || a.leavesOut(name) {
		return false
	}
	listed := slices.ContainsFunc(a.sources, func(entry string) bool { return a.join(".", entry) == name })
	if listed || a.folders == nil {
		return true
	}
	kind := a.kindOf(name)
	switch {
	case kind == output || slices.Contains(a.boundApart, name):
		return false
	case isOwnStream(info):
		r.Written = append(r.Written, name)
		return false
	case kind == data:
		r.stamps[name] = stamp{info.ModTime().UnixNano(), info.Size()}
	}
	return true
}

// leaveOut takes away the files that a check wrote, and any data that is named like them.
func (r *revision) leaveOut(written []string) {
	families := map[string]bool{}
	for _, name := range written {
		families[Family(name)] = true
		delete(r.Sources, name)
	}
	for name := range r.stamps {
		if families[Family(name)] {
			delete(r.Sources, name)
		}
	}
	r.Written = slices.Compact(slices.Sorted(slices.Values(append(r.Written, written...))))
}
