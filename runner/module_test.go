package runner_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner"
)

const module = "github.com/cutoff/cutoff"

func goCommand(dir string, args ...string) (string, error) {
	command := exec.Command("go", args...)
	command.Dir, command.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	out, err := command.CombinedOutput()
	return string(out), err
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// write dates the file back, since go test does not cache a result that rests on a fresh one.
func write(t *testing.T, path, text string) {
	old := time.Now().Add(-time.Hour)
	for _, err := range []error{os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, old, old)} {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// otherModule makes a module that depends on this checkout.
func otherModule(t *testing.T) (dir string) {
	if testing.Short() {
		t.Skip("it compiles another module")
	}
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	dir = filepath.Join(t.TempDir(), "app")
	write(t, filepath.Join(dir, "go.sum"), read(t, "../go.sum"))
	write(t, filepath.Join(dir, "go.mod"), strings.Replace(read(t, "../go.mod"), module, "example.com/app", 1)+
		"\nrequire "+module+" v0.0.0\nreplace "+module+" => "+root+"\n")
	write(t, filepath.Join(dir, "charter.cue"), read(t, charterFile))
	return dir
}

func docExample(t *testing.T, page, language string) string {
	found := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(read(t, "../docs/"+page))
	if found == nil {
		t.Fatalf("docs/%s has no %s example", page, language)
	}
	return found[1]
}

func TestScriptExampleOfTheDocs(t *testing.T) {
	wantResult(t, evaluateText(t, runner.Params{}, docExample(t, "scripts.md", "txtar")), "pass", "")
}

func TestGoExampleOfTheDocsInAnotherModule(t *testing.T) {
	dir := otherModule(t)
	write(t, filepath.Join(dir, "deadline_test.go"), docExample(t, "subjects.md", "go"))
	write(t, filepath.Join(dir, "app.go"), `package app

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"`+module+`/scripts/apps/goapp"
)

func Summarise(ctx context.Context, client *bedrockruntime.Client, prompt string, _ time.Time) (string, error) {
	return goapp.SummariseNaively(ctx, client, prompt)
}
`)
	out, err := goCommand(dir, "test", "-v", ".")
	for _, want := range []string{"--- PASS: TestDeadline/healthy", "--- FAIL: TestDeadline/throttle", "--- FAIL: TestDeadline/stop-retry", "3 calls × 3 SDK attempts = 9", "repeat: go test -run '^TestDeadline$/^throttle$'"} {
		if err == nil || !strings.Contains(out, want) {
			t.Fatalf("want a failure with %q, got %v:\n%s", want, err, out)
		}
	}
}

func TestChangedAppIsNotAnsweredFromTheCache(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs sh")
	}
	dir := otherModule(t)
	// The app lies outside the module, where go test tracks no file.
	app := func(answer string) {
		write(t, filepath.Join(dir, "..", "app.sh"), `echo '{"ready": true}'; read task; echo '{"task": "t1", `+answer+`}'; sleep 99999`)
	}
	write(t, filepath.Join(dir, "s.txtar"), "submit t1\nexpect task t1 disposition=declined\n")
	write(t, filepath.Join(dir, "app_test.go"), `package app

import (
	"testing"

	"`+module+`/runner"
)

func TestApp(t *testing.T) { runner.Run(t, runner.Params{App: "sh ../app.sh", Scripts: []string{"s.txtar"}}) }
`)
	app(`"ok": false`)
	if out, err := goCommand(dir, "test", "."); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	app(`"ok": true, "text": "made up"`)
	if out, err := goCommand(dir, "test", "."); err == nil || !strings.Contains(out, "never reached the endpoint") {
		t.Fatalf("the changed app was not run again: %v:\n%s", err, out)
	}
}
