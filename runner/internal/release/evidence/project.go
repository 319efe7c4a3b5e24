package evidence

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"
)

// ecosystem has the files that mark the top of a project in one language.
type ecosystem struct{ manifests, locks []string }

var ecosystems = []ecosystem{
	{locks: []string{"go.mod"}},
	{[]string{"package.json"}, []string{
		"package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb",
	}},
	{[]string{"pyproject.toml", "setup.py", "Pipfile"}, []string{
		"uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "requirements.txt",
	}},
}

// isShared spots a folder that is no one project's, whatever was left in it: the root, home, or one like /tmp.
func (t tree) isShared(dir string) bool {
	path := t.path(dir)
	home, _ := os.UserHomeDir()
	info, err := os.Stat(path)
	if err != nil || info.Mode()&fs.ModeSticky != 0 || path == filepath.Dir(path) {
		return true
	}
	return path == resolve(os.TempDir()) || home != "" && path == resolve(home)
}

// upward lists dir and the folders above it, as far as the top of its repository.
func (t tree) upward(dir string) []string {
	dirs := []string{dir}
	for !t.has(dir, ".git") {
		dir, _ = t.parent(dir)
		if t.isShared(dir) {
			break
		}
		dirs = append(dirs, dir)
	}
	return dirs
}

// project gives the nearest folder at or above dir that has a manifest, or else dir.
// A manifest with no lock file may be a member of a workspace, whose top has that.
func (t tree) project(dir string) string {
	dirs := t.upward(dir)
	holds := func(files []string) func(string) bool {
		return func(dir string) bool {
			return slices.ContainsFunc(files, func(file string) bool { return t.has(dir, file) })
		}
	}
	for i, nearest := range dirs {
		top := -1
		for _, e := range ecosystems {
			if holds(e.manifests)(nearest) || holds(e.locks)(nearest) {
				top = max(top, 0, slices.IndexFunc(dirs[i:], holds(e.locks)))
			}
		}
		if top >= 0 {
			return dirs[i+top]
		}
	}
	return dir
}

// nearest gives the first folder at or above dir that has the file, as the go command finds it, or else "".
func (t tree) nearest(dir, file string) string {
	for more := true; more; dir, more = t.parent(dir) {
		if t.has(dir, file) {
			return dir
		}
	}
	return ""
}

// goBuild lists what the go command reads beside the module in dir: its workspace, and local replacements.
func (t tree) goBuild(dir string) (names []string) {
	replaced := func(from string, replacements []*modfile.Replace) {
		for _, r := range replacements {
			if r.New.Version == "" {
				names = append(names, t.join(from, r.New.Path))
			}
		}
	}
	modules := []string{dir}
	// A file that does not parse builds nothing, and its own hash shows when it is mended.
	if top := t.nearest(dir, "go.work"); top != "" {
		names = append(names, t.join(top, "go.work"), t.join(top, "go.work.sum"))
		data, _ := os.ReadFile(t.path(t.join(top, "go.work")))
		if work, err := modfile.ParseWork("go.work", data, nil); err == nil {
			replaced(top, work.Replace)
			for _, use := range work.Use {
				modules = append(modules, t.join(top, use.Path))
			}
		}
	}
	for _, module := range modules {
		data, _ := os.ReadFile(t.path(t.join(module, "go.mod")))
		if file, err := modfile.Parse("go.mod", data, nil); err == nil {
			replaced(module, file.Replace)
		}
	}
	return append(names, modules[1:]...)
}
