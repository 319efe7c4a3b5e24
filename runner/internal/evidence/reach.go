package evidence

import (
	"errors"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/modfile"
)

var (
	// A command's output is no source.
	redirection = regexp.MustCompile(`>[>|&]?\s*("[^"]*"|'[^']*'|[^\s;&|]+)`)
	quotedWord  = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	bareWord    = regexp.MustCompile(`(\\.|[^\s"'=;&|<()])+`)
)

// addCommand takes each file that a command names. dir is where the command starts.
func (w *walker) addCommand(dir string, command []string) error {
	line := strings.Join(command, " ")
	if len(command) == 1 {
		line = redirection.ReplaceAllString(line, "")
	}
	// Quotes hold either a name with spaces or a further command, so both are tried.
	words := slices.Concat(bareWord.FindAllString(line, -1), quotedWord.FindAllString(line, -1), command)
	dirs := []string{resolve(dir)}
	var errs []error
	for i, word := range words {
		word = strings.ReplaceAll(strings.Trim(word, `"'`), `\ `, " ")
		if i > 0 && words[i-1] == "cd" {
			dirs = append(dirs, within(dirs[len(dirs)-1], word))
		}
		for _, dir := range dirs {
			switch path := within(dir, word); {
			case !isFile(path):
			case filepath.IsAbs(word):
				// An interpreter stays where it is when the checkout moves.
				w.files = append(w.files, filepath.ToSlash(word))
			default:
				errs = append(errs, w.add(path))
			}
		}
	}
	return errors.Join(errs...)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// addGoPackages takes the rest of each Go file's package, and all that it imports from its own module.
// Build constraints are not read, since the gate may run on another system than the check.
func (w *walker) addGoPackages() error {
	parsed, taken := map[string]bool{}, map[string]bool{}
	// The list grows as it is read.
	for i := 0; i < len(w.files); i++ {
		path := within(w.root, w.files[i])
		if filepath.Ext(path) != ".go" || parsed[path] {
			continue
		}
		parsed[path] = true
		dirs, err := goPackagesOf(path)
		if err != nil {
			return err
		}
		for _, dir := range dirs {
			if !taken[dir] {
				taken[dir], err = true, errors.Join(err, w.addGoPackage(dir))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) addGoPackage(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil // another module's path may extend this one's
	}
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && filepath.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go") {
			err = errors.Join(err, w.add(filepath.Join(dir, name)))
		}
	}
	return err
}

// goPackagesOf gives the folder of a Go file, and those in its module that it imports.
func goPackagesOf(path string) ([]string, error) {
	dirs := map[string]bool{filepath.Dir(path): true}
	if goMod := findGoMod(filepath.Dir(path)); goMod != "" {
		data, err := os.ReadFile(goMod)
		if err != nil {
			return nil, err
		}
		// A file that does not parse, as in testdata, was not built.
		if file, _ := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly); file != nil {
			for _, spec := range file.Imports {
				imported, _ := strconv.Unquote(spec.Path.Value)
				if rest, own := strings.CutPrefix(imported+"/", modfile.ModulePath(data)+"/"); own {
					dirs[filepath.Join(filepath.Dir(goMod), rest)] = true
				}
			}
		}
	}
	return slices.Collect(maps.Keys(dirs)), nil
}
