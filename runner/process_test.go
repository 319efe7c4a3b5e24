//go:build unix

package runner_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/schema"
)

// TestAsApp is no test: it is the JSON-lines program that the tests below start. It
// makes two calls through the envelope, and releases a field of the tool's input.
func TestAsApp(t *testing.T) {
	mode := os.Getenv("APP_MODE")
	if mode == "" {
		return
	}
	ctx := context.Background()
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		t.Fatal(err)
	}
	charter, err := schema.Load(os.Getenv("CUTOFF_CHARTER"))
	if err != nil {
		t.Fatal(err)
	}
	e, err := envelope.New(cfg, charter.Envelope(), envelope.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	say := func(message map[string]any) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Print("noise\n{\"level\": \"info\", \"task\": \"t1\"}\n{broken\n...")
		_ = json.NewEncoder(os.Stdout).Encode(message)
	}
	say(map[string]any{"ready": true, "stop": true, "resume": true})

	for lines := json.NewDecoder(bufio.NewReader(os.Stdin)); lines.More(); {
		var m struct {
			Task, Prompt string
			DeadlineMs   int64
			Stop, Resume bool
		}
		switch err := lines.Decode(&m); {
		case err != nil:
			t.Fatal(err)
		case m.Stop:
			say(map[string]any{"stopped": e.Stop(ctx) == nil})
			continue
		case m.Resume:
			say(map[string]any{"resumed": e.Resume(ctx) == nil})
			continue
		}
		go func() {
			if mode == "sts" {
				_, _ = sts.NewFromConfig(cfg).GetCallerIdentity(ctx, nil)
			}
			input := baseline.Input(m.Prompt)
			result, err := e.Do(ctx, envelope.Task{
				ID: m.Task, Intake: time.Now().Add(time.Duration(m.DeadlineMs)*time.Millisecond - charter.Task.Deadline.Duration), Input: input,
				Check: func(_ context.Context, a envelope.Answer) error { return charter.CheckText(a.Text) },
				Next: func(_ context.Context, previous envelope.Answer) (*bedrockruntime.ConverseInput, int64, error) {
					next := *input
					next.Messages = append([]types.Message{input.Messages[0]}, previous.Output.Output.(*types.ConverseOutputMemberMessage).Value, baseline.Input("Go on.").Messages[0])
					return &next, 0, nil
				},
			})
			var parsed struct{ Title string }
			_ = json.Unmarshal([]byte(result.Text), &parsed)
			answer := map[string]any{"task": m.Task, "ok": err == nil, "text": parsed.Title, "reason": result.Reason}
			if mode == "miscounts" {
				answer["attempts"] = []any{map[string]any{"usage": result.Output.Usage}}
			}
			if say(answer); mode == "twice" {
				say(answer)
			}
		}()
	}
}

func TestProcessSubject(t *testing.T) {
	// None of these may reach the app.
	t.Setenv("AWS_PROFILE", "missing")
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", "canary")
	t.Setenv("AWS_ENDPOINT_URL_STS", "http://127.0.0.1:1")

	self := func(mode string) string { return "APP_MODE=" + mode + " " + os.Args[0] + " -test.run=^TestAsApp$" }
	const ready, one = `echo '{"ready": true}'; `, "submit t1\ndrain\nrequire sent\n"
	var running sync.WaitGroup
	defer running.Wait()
	for _, c := range []struct {
		name, app, script, verdict, told string
		set                              []string
	}{
		{name: "parses a tool call over two calls", app: self("sound"), verdict: "pass",
			script: "reply t1 ThrottlingException\nsubmit t1\ndrain\nexpect task t1 disposition=accepted attempts=3 text=Title\n" +
				"guard stop\nsubmit t2\nguard resume\nsubmit t3\ndrain\nexpect task t2 disposition=declined reason=stop\nexpect total accepted=2\n"},
		{name: "releases twice", app: self("twice"), script: one, verdict: "fail", told: "released 2 times"},
		{name: "miscounts", app: self("miscounts"), script: one, verdict: "fail", told: "accounts for 1 attempts, but the wire saw 2"},
		{name: "calls another service", app: self("sts"), script: one, verdict: "fail", told: "the AWS service sts"},
		{name: "is missing", app: "./no-such-program", script: one, verdict: "fail", told: "ended before it was ready .*127.*no-such-program"},
		{name: "never gets ready", app: "echo warming up; sleep 99999", set: []string{`subject={kind: "process", command: "x", startup: "2s"}`},
			script: one, verdict: "unverified", told: "not ready after 2s.*warming up"},
		{name: "crashes", app: ready + "read task; echo Error 7 >&2; exit 3", script: one, verdict: "fail", told: "ended during the run .*status 3.*Error 7"},
		{name: "hangs", app: ready + "echo thinking; sleep 99999", set: []string{"task.deadline=2s", "task.allowance=1s", "retry.linger=0s"},
			script: one, verdict: "fail", told: "still unanswered.*thinking"},
		{name: "answers by itself", app: ready + `read task; echo '{"task": "t1", "ok": true, "text": "x"}'; sleep 99999`, script: one, verdict: "fail", told: "never reached the endpoint"},
		{name: "always declines", app: ready + `read task; echo '{"task": "t1", "ok": false}'; sleep 99999`, script: one, verdict: "unverified", told: "not met"},
		{name: "shuts down when idle", app: ready + `read task; echo '{"task": "t1", "ok": false}'; sleep 120`,
			script: "submit t1\ndrain\nexpect total declined=1\n", verdict: "pass"},
		{name: "cannot be slowed", app: ready + "sleep 99999", script: "submit t1 check=1s\nrequire sent\n", verdict: "unverified", told: "check= cannot"},
	} {
		running.Go(func() {
			t.Run(c.name, func(t *testing.T) {
				set := append([]string{
					"task.deadline=30s", "task.calls=2", "task.validation=0s", "task.margin=0s", "retry.app.backoff=10ms", "service.latency.base=10ms", "allocation.units=100000",
					`task.accept={stopReasons: ["tool_use"], shape: "{title: string}"}`, `service.answer={tool: "save", input: title: "Title"}`,
				}, c.set...)
				wantResult(t, evaluateText(t, runner.Params{App: c.app, Set: set}, c.script), c.verdict, c.told)
			})
		})
	}
}

// TestNoChildOutlivesTheRun also serves as the process that is killed.
func TestNoChildOutlivesTheRun(t *testing.T) {
	if file := os.Getenv("PID_FILE"); file != "" {
		app := `echo '{"ready": true}'; sleep 300 & a=$!; setsid sleep 300 & echo $$ $a $! >` + file + `.new; mv ` + file + `.new ` + file + `; wait`
		evaluateText(t, runner.Params{App: app}, "submit t1\nrequire sent\n")
		return
	}
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip(err)
	}
	eventually := func(what string, holds func() bool) {
		for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
			if time.Since(start) > time.Minute {
				t.Fatal(what)
			}
		}
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		dir := t.TempDir()
		file := filepath.Join(dir, "pids")
		command := exec.Command(os.Args[0], "-test.run=^TestNoChildOutlivesTheRun$")
		command.Env = append(os.Environ(), "PID_FILE="+file, "TMPDIR="+dir)
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		var pids []byte
		eventually("the app never started", func() bool { pids, _ = os.ReadFile(file); return len(pids) > 0 })
		time.Sleep(200 * time.Millisecond)
		if err := command.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if signal == syscall.SIGINT {
			// A shell may have started the tests with SIGINT ignored.
			time.AfterFunc(time.Second, func() { _ = command.Process.Kill() })
		}
		_ = command.Wait()
		for field := range strings.FieldsSeq(string(pids)) {
			pid, _ := strconv.Atoi(field)
			eventually(fmt.Sprintf("process %d outlived %v", pid, signal), func() bool {
				stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
				return err != nil || strings.Contains(string(stat), ") Z")
			})
		}
	}
}
