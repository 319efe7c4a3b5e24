package evidence

import (
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/git-pkgs/gitignore"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// ignores reports whether a pattern of subject.ignore matches a name, or a folder that it is in.
func ignores(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern = path.Clean(filepath.ToSlash(pattern))
		// A name such as pages/[id].js is a file before it is a pattern.
		if strings.HasPrefix(name+"/", pattern+"/") {
			return true
		}
		// A wildcard does not reach out of the charter's folder.
		if !filepath.IsLocal(name) && filepath.IsLocal(pattern) {
			return false
		}
		return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**/*", name)
	})
}

// gitRules are the .gitignore files that bear on a folder. A user's own excludes
// are not read, since another machine would then find another revision.
type gitRules struct {
	tree
	top     string
	matcher *gitignore.Matcher
}

func (t tree) gitRules(dir string) *gitRules {
	dirs := t.upward(dir)
	g := &gitRules{t, dirs[len(dirs)-1], gitignore.New("")}
	for _, outer := range slices.Backward(dirs) {
		if outer != g.top && g.matcher.MatchPath(g.fromTop(outer), true) {
			// A copy that was unpacked in an ignored folder is no part of the repository around it.
			g.top = outer
			g.matcher = gitignore.New("")
		}
		g.read(outer)
	}
	return g
}

func (g *gitRules) fromTop(name string) string {
	relative, _ := filepath.Rel(g.path(g.top), g.path(name)) // both are absolute
	if relative == "." {
		return ""
	}
	return filepath.ToSlash(relative)
}

func (g *gitRules) read(dir string) {
	// A file that cannot be read ignores nothing, which errs towards stale.
	data, _ := text.ReadFile(filepath.Join(g.path(dir), ".gitignore"), 1<<20)
	g.matcher.AddPatterns(data, g.fromTop(dir))
}

// ignore must be asked about a folder before what is in it.
func (g *gitRules) ignore(name string, isDir bool) bool {
	if g.matcher.MatchPath(g.fromTop(name), isDir) {
		return true
	}
	if isDir {
		g.read(name)
	}
	return false
}

// committedAnyway lists the files below dir that git tracks though a rule matches them.
// Without git or a repository it lists none.
func (t tree) committedAnyway(dir string) (names []string) {
	command := exec.Command("git", "ls-files", "-z", "--cached", "--ignored", "--exclude-per-directory=.gitignore")
	command.Dir = t.path(dir)
	out, _ := command.Output()
	for file := range strings.SplitSeq(string(out), "\x00") {
		if file != "" {
			names = append(names, t.join(dir, file))
		}
	}
	return names
}
