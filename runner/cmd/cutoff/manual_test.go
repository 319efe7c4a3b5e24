package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func manual(t *testing.T) map[string]string {
	paths, _ := filepath.Glob("../../../docs/*.md")
	pages := map[string]string{}
	for _, path := range append(paths, "../../../README.md") {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(data)
	}
	return pages
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	shellWord  = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
)

// commandsIn gives the arguments of each cutoff command in a page's shell blocks.
func commandsIn(page string) (commands [][]string) {
	for _, block := range shellBlock.FindAllStringSubmatch(page, -1) {
		text := strings.NewReplacer("\\\n", " ", "go run ./runner/cmd/cutoff", "cutoff").Replace(block[1])
		for line := range strings.Lines(text) {
			words := shellWord.FindAllString(line, -1)
			if end := slices.IndexFunc(words, func(w string) bool { return strings.ContainsAny(w[:1], "#>&|") }); end >= 0 {
				words = words[:end]
			}
			for i, word := range words {
				if words[i] = strings.ReplaceAll(word, "'", ""); strings.HasPrefix(word, `"$`) {
					words[i] = "1"
				}
			}
			if len(words) > 1 && words[0] == "cutoff" {
				commands = append(commands, words[1:])
			}
		}
	}
	return commands
}

func TestEveryCommandOfTheManualParses(t *testing.T) {
	for path, page := range manual(t) {
		for _, args := range commandsIn(page) {
			command, rest, err := new(cli).root().Find(args)
			if err == nil {
				err = command.ParseFlags(rest)
			}
			if err == nil {
				err = command.ValidateArgs(command.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: cutoff %s: %v", path, strings.Join(args, " "), err)
			}
		}
	}
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	pages := manual(t)
	unlinkable := regexp.MustCompile(`[^a-z0-9 -]`)
	for path, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^:)#]*)#?([^:)]*)\)`).FindAllStringSubmatch(page, -1) {
			target, found := path, link[2] == ""
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			for line := range strings.Lines(pages[filepath.ToSlash(target)]) {
				heading := strings.TrimSpace(unlinkable.ReplaceAllString(strings.ToLower(line), ""))
				found = found || strings.HasPrefix(line, "#") && strings.ReplaceAll(heading, " ", "-") == link[2]
			}
			if _, err := os.Stat(target); err != nil || !found {
				t.Errorf("%s: the link %s leads nowhere", path, link[0])
			}
		}
	}
}

// TestREADME follows it as typed, with a binary built as for release, an empty home and no tools on the path.
func TestREADME(t *testing.T) {
	if testing.Short() || runtime.GOOS == "windows" {
		t.Skip("it builds the command, and runs whole sweeps")
	}
	t.Setenv("CGO_ENABLED", "0")
	binary, dir, readme := built(t), t.TempDir(), manual(t)["../../../README.md"]
	example, err := os.ReadFile(repoScripts + "charter.cue")
	if err != nil {
		t.Fatal(err)
	}
	script := regexp.MustCompile("(?s)```txtar\n(.*?)```").FindStringSubmatch(readme)[1]
	for name, text := range map[string]string{"scripts/charter.cue": string(example), "example/own.txtar": script} {
		_ = os.Mkdir(filepath.Join(dir, filepath.Dir(name)), 0o700)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	var printed strings.Builder
	for _, args := range append(commandsIn(readme), []string{"test", "-c", "scripts/charter.cue", "example"}, []string{"gate"}) {
		command := exec.Command(binary, args...)
		command.Dir, command.Env = dir, []string{"HOME=" + t.TempDir(), "PATH="}
		out, err := command.CombinedOutput()
		if printed.Write(out); err != nil {
			t.Fatalf("cutoff %s: %v\n%s", strings.Join(args, " "), err, out)
		}
	}
	for _, promised := range regexp.MustCompile(`(?m)^(rate|report) .*$`).FindAllString(readme, -1) {
		if !strings.Contains(printed.String(), promised) {
			t.Errorf("the README shows %q, which was not printed:\n%s", promised, &printed)
		}
	}
}
