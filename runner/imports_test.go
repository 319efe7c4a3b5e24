package runner_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers lists the folders under runner/internal, each with the others that it may import.
var layers = map[string][]string{
	"text":     {},
	"verdict":  {"text"},
	"private":  {},
	"observe":  {"text"},
	"files":    {"text", "verdict", "private", "observe"},
	"judge":    {"text", "verdict", "observe", "files"},
	"run":      {"text", "private", "observe", "judge"},
	"drive":    {"text", "verdict", "private", "observe", "files", "judge", "run"},
	"release":  {"text", "verdict", "private", "observe", "files", "judge", "run"},
	"check":    {"text", "verdict", "observe", "files", "judge", "run", "drive", "release"},
	"capacity": {"text", "judge", "run", "drive"},
	"command":  {"observe", "run"},
	"fortests": {},
}

const (
	internal = module + "/runner/internal/"
	awsSDK   = "github.com/aws/"
)

// sealed lists packages that may depend, even indirectly, only on the standard library and what is given.
var sealed = map[string][]string{
	"envelope/ledger":        {},
	"envelope/internal/core": {module + "/envelope/ledger", module + "/envelope/internal/"},
	"envelope":               {awsSDK, module + "/envelope/", module + "/schema/models"},
	"envelope/valkey":        {awsSDK, module + "/envelope", module + "/schema/models", "github.com/valkey-io/", "golang.org/x/sys"},
	"schema/models":          {},
	"scripts":                {},

	"runner/internal/observe/agenda": {},
	"runner/internal/observe/wire":   {"github.com/valyala/"},
	"runner/internal/observe/rules":  {internal + "observe/", internal + "text", "github.com/valyala/", "golang.org/x/text/"},
	"runner/internal/observe/bedrock": {
		internal + "observe/wire", module + "/schema/models", "github.com/valyala/", "golang.org/x/image/",
		awsSDK + "smithy-go",
	},
}

// packages gives the Imports or the Deps of each package, by its path in the module.
func packages(t *testing.T, field string) map[string][]string {
	out, err := goCommand("..", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...")
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	found := map[string][]string{}
	for line := range strings.Lines(out) {
		paths := strings.Fields(line)
		found[strings.TrimPrefix(paths[0], module+"/")] = paths[1:]
	}
	return found
}

// folderUnder gives the first folder of a path below a prefix, or "".
func folderUnder(prefix, path string) string {
	rest, under := strings.CutPrefix(path, prefix)
	if !under {
		return ""
	}
	folder, _, _ := strings.Cut(rest, "/")
	return folder
}

func TestImportsGoOneWay(t *testing.T) {
	for name, imports := range packages(t, "Imports") {
		top := folderUnder("", name)
		if !slices.Contains([]string{"envelope", "schema", "scripts", "runner"}, top) {
			t.Errorf("package %s is outside the four folders", name)
		}
		layer := folderUnder("runner/internal/", name)
		below, known := layers[layer]
		if layer != "" && !known {
			t.Errorf("package %s is in no layer", name)
		}
		for _, path := range imports {
			if top != "runner" && strings.HasPrefix(path, module+"/runner") {
				t.Errorf("%s imports %s", name, path)
			}
			other := folderUnder(internal, path)
			if layer != "" && other != "" && other != layer && !slices.Contains(below, other) {
				t.Errorf("%s imports %s, which is not a layer below it", name, path)
			}
		}
	}
}

func TestSealedPackagesDependOnLittle(t *testing.T) {
	all := packages(t, "Deps")
	for name, allowed := range sealed {
		deps, found := all[name]
		if !found {
			t.Errorf("there is no package %s", name)
		}
		for _, dep := range deps {
			standard := !strings.Contains(folderUnder("", dep), ".")
			listed := slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(dep, prefix) })
			if dep == "testing" || !standard && !listed {
				t.Errorf("%s depends on %s", name, dep)
			}
		}
	}
	for name := range all {
		_, isSealed := sealed[name]
		if strings.HasPrefix(name, "runner/internal/observe/") && !isSealed {
			t.Errorf("%s is not kept from the envelope", name)
		}
	}
}

func TestTheArchitecturePageMatchesTheFolders(t *testing.T) {
	var shown []string
	folder := ""
	entry := regexp.MustCompile(`(?m)^( *)([a-z]+/?)`)
	for _, match := range entry.FindAllStringSubmatch(docExample(t, "architecture.md", "tree"), -1) {
		indented := match[1] != ""
		name := match[2]
		switch {
		case strings.HasSuffix(name, "/"):
			folder = name
		case indented:
			shown = append(shown, folder+name)
		default:
			shown = append(shown, name)
		}
	}
	var present []string
	for name := range packages(t, "Imports") {
		rest, inside := strings.CutPrefix(name, "runner/internal/")
		if inside && !strings.HasPrefix(rest, "fortests/") {
			present = append(present, rest)
		}
	}
	slices.Sort(shown)
	slices.Sort(present)
	if !slices.Equal(shown, present) {
		t.Errorf("the page shows\n%v\nbut the packages are\n%v", shown, present)
	}
}
