//go:build linux && amd64

package scripts_test

import (
	"flag"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner"
)

var inRealTime = flag.Bool("real", false, "run TestRuntimes in real time, to compare its verdicts")

// TestRuntimes runs the fixtures on a sound application of each kind, and times its own timeout.
func TestRuntimes(t *testing.T) {
	examples, _ := filepath.Abs("apps/python")
	t.Setenv("PYTHONPATH", examples)
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	t.Setenv("CGO_ENABLED", "0")
	t.Chdir("testdata/runtimes")
	built := t.TempDir()
	const python, node = "../../apps/python/charter.cue", "../../apps/node/charter.cue"

	for _, app := range []struct {
		name, charter, command string
		needs, build           []string
	}{
		{name: "python", charter: python, needs: boto3},
		{name: "node", charter: node, needs: jsSDK},
		{"fastapi", python, "uvicorn on_fastapi:app --port $PORT", []string{"python3", "-c", "import boto3, fastapi, uvicorn"}, nil},
		{"flask", python, "gunicorn --preload --threads 64 --bind 127.0.0.1:$PORT on_flask:app", []string{"python3", "-c", "import boto3, flask, gunicorn"}, nil},
		{"anthropic", python, "python3 on_anthropic.py", []string{"python3", "-c", "import boto3, anthropic"}, nil},
		{"npm", node, "npm start --no-update-notifier", jsSDK, nil},
		{"java", node, "java -cp " + built + " Summariser", []string{"javac", "-version"}, []string{"javac", "-d", built, "Summariser.java"}},
		{"go", node, built + "/golang", []string{"go", "version"}, []string{"go", "build", "-o", built, "./golang"}},
	} {
		t.Run(app.name, func(t *testing.T) {
			need(t, app.needs)
			if app.build != nil {
				if out, err := exec.Command(app.build[0], app.build[1:]...).CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, out)
				}
			}
			p := runner.Params{Charter: app.charter, App: app.command, Fixtures: true, Scripts: []string{"scripts"}}
			if *inRealTime {
				// A first call is too slow for the other script's exact time.
				p.Speed, p.Scripts = 1, []string{"scripts/timeout.txtar"}
			}
			for _, result := range runner.Evaluate(t, p) {
				if result.Verdict != "pass" || (result.RealTime != "") != *inRealTime {
					t.Errorf("%s: %s, in real time since %q\n%s", result.Name, result.Verdict, result.RealTime, runner.Details(result))
				} else if result.Name == "timeout" && !*inRealTime {
					wantOwnTimeout(t, result, app.name)
				}
			}
		})
	}
}

func wantOwnTimeout(t *testing.T, result *runner.Result, app string) {
	// The envelope waits until the cutoff, and the examples leave the charter's margin.
	want := 14 * time.Second
	if app == "go" {
		want = 15 * time.Second
	}
	for _, e := range result.Logs.Wire {
		if e.Answer != nil {
			t.Logf("it gave up at %v", e.At)
			if (e.At - want).Abs() > time.Millisecond {
				t.Errorf("it gave up at %v, want %v", e.At, want)
			}
			return
		}
	}
	t.Error("it never answered")
}

// The example keeps its Stop in memory, so only one worker learns of it.
func TestStopThatReachesOneWorker(t *testing.T) {
	need(t, []string{"python3", "-c", "import boto3, fastapi, uvicorn, flask, gunicorn"})
	examples, _ := filepath.Abs("apps/python")
	t.Setenv("PYTHONPATH", examples)
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	t.Chdir("testdata/runtimes")
	for _, command := range []string{
		"gunicorn --workers 2 --threads 8 --bind 127.0.0.1:$PORT on_flask:app",
		"uvicorn on_fastapi:app --workers 3 --port $PORT",
	} {
		p := runner.Params{Charter: "../../apps/python/charter.cue", App: command, Scripts: []string{"../../fixtures/stop-retry.txtar"}}
		want(t, runner.Evaluate(t, p)[0], "fail", "", "rule stop is broken")
		p.Scripts = []string{"stop-at-once.txtar"}
		want(t, runner.Evaluate(t, p)[0], "fail", "", "rule stop is broken")
	}
}
