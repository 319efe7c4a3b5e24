package evidence

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// A command's output is no source.
	redirection = regexp.MustCompile(`>[>|&]?\s*("[^"]*"|'[^']*'|[^\s;&|]+)`)
	quotedWord  = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	bareWord    = regexp.MustCompile(`(\\.|[^\s"'=;&|<()])+`)
	// program matches a file that may import those around it.
	program = regexp.MustCompile(`\.(py|[cm]?[jt]s|go|rb|sh)$`)
)

// named lists the files that a command started in start names, and the folders
// that it takes code from: those of its programs, and those that it goes to or out to.
func (t tree) named(start string, command []string) (files, folders []string) {
	line := strings.Join(command, " ")
	if len(command) == 1 {
		line = redirection.ReplaceAllString(line, "")
	}
	// Quotes hold either a name with spaces or a further command, so both are tried.
	words := slices.Concat(bareWord.FindAllString(line, -1), quotedWord.FindAllString(line, -1), command)
	dirs := []string{start}
	for i, word := range words {
		word = strings.ReplaceAll(strings.Trim(word, `"'`), `\ `, " ")
		if i > 0 && words[i-1] == "cd" {
			dirs = append(dirs, t.join(dirs[len(dirs)-1], word))
			folders = append(folders, dirs[len(dirs)-1])
			continue
		}
		for _, dir := range dirs {
			name := t.join(dir, word)
			info, err := os.Stat(t.path(name))
			switch {
			case err != nil:
			case info.IsDir() && strings.HasPrefix(word, ".."):
				folders = append(folders, name)
			case info.Mode().IsRegular() && program.MatchString(name):
				files = append(files, name)
				folders = append(folders, t.join(name, ".."))
			case info.Mode().IsRegular():
				files = append(files, name)
			}
		}
	}
	return files, folders
}

// searchPath lists the folders that an environment has a program import from.
func (t tree) searchPath(start string, env map[string]string) (folders []string) {
	for _, variable := range []string{"PYTHONPATH", "NODE_PATH"} {
		for _, dir := range filepath.SplitList(env[variable]) {
			folders = append(folders, t.join(start, dir))
		}
	}
	return folders
}
