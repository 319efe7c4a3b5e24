package runner_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
)

var madeOutside = make(chan struct{})

func TestBrokenSubjectFailsOnlyItsScript(t *testing.T) {
	for _, c := range []struct {
		name, verdict, told string
		misbehave           func(runner.Env, runner.Task)
	}{
		{"panic", "fail", "task bad panicked: boom.*isolate_test.go", func(runner.Env, runner.Task) { panic("boom") }},
		{"panic aside", "fail", "crashed the process:\npanic: boom", func(runner.Env, runner.Task) { go func() { panic("boom") }() }},
		{"exit", "fail", "ended the process .*exit status 7", func(runner.Env, runner.Task) { os.Exit(7) }},
		{"deadlock", "fail", "still blocked.*isolate_test.go.*still unanswered", func(runner.Env, runner.Task) { <-make(chan int) }},
		{"leak", "fail", "still blocked.*isolate_test.go", func(runner.Env, runner.Task) {
			go func() {
				for range time.Tick(time.Minute) {
					_ = time.Now()
				}
			}()
		}},
		{"endless retries", "fail", "retries without end", func(env runner.Env, task runner.Task) {
			client := bedrockruntime.NewFromConfig(env.AWS, func(o *bedrockruntime.Options) { o.RetryMaxAttempts = 1 })
			for {
				_, _ = client.Converse(context.Background(), baseline.Input(task.Prompt))
				time.Sleep(time.Millisecond)
			}
		}},
		{"busy loop", "fail", "busy loop", func(runner.Env, runner.Task) {
			for n := 0; ; n++ { //nolint:revive // the empty loop is the fault
			}
		}},
		{"lock held across a wait", "unverified", "waits on a lock.*as a process", func(runner.Env, runner.Task) {
			var mu sync.Mutex
			mu.Lock()
			time.AfterFunc(time.Second, mu.Unlock)
			mu.Lock()
		}},
		{"channel from outside", "unverified", "channel made outside", func(runner.Env, runner.Task) { <-madeOutside }},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if c.name == "busy loop" && testing.Short() {
				t.Skip("the watchdog takes 10s")
			}
			dir := t.TempDir()
			for name, text := range map[string]string{
				"bad.txtar":  "reply * ThrottlingException times=any optional=true\nsubmit bad input=10\nexpect total tasks=1\n",
				"good.txtar": "submit good\ndrain\nexpect total accepted=1\n",
			} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			results := runner.Evaluate(t, runner.Params{Charter: charterFile, Scripts: []string{dir},
				Subject: around(func(ctx context.Context, task runner.Task, env runner.Env, sound runner.Subject) (string, error) {
					if task.ID == "bad" {
						c.misbehave(env, task)
					}
					return sound.Do(ctx, task)
				})})
			wantResult(t, results[0], c.verdict, c.told)
			wantResult(t, results[1], "pass", "")
		})
	}
}

func TestSubjectThatIgnoresItsConfigReachesNothing(t *testing.T) {
	subject := func(runner.Env) (runner.Subject, error) {
		cfg, err := config.LoadDefaultConfig(context.Background())
		return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
			_, err := bedrockruntime.NewFromConfig(cfg).Converse(ctx, baseline.Input(task.Prompt))
			return "", err
		}}, err
	}
	result := evaluateText(t, runner.Params{Subject: subject}, "submit t1\ndrain\nexpect task t1 disposition=accepted\n")
	wantResult(t, result, "fail", "called the AWS service bedrock without env.AWS")
}

func TestHandlerSubject(t *testing.T) {
	subject := func(env runner.Env) (runner.Subject, error) {
		sound, err := handmadeWith("")(env)
		mux := http.NewServeMux()
		mux.HandleFunc("POST /stop", func(http.ResponseWriter, *http.Request) { sound.Stop() })
		mux.HandleFunc("PUT /tasks/{id}", func(w http.ResponseWriter, r *http.Request) {
			var body struct {
				Doc        struct{ Text string }
				Size, Left int64
			}
			if json.NewDecoder(r.Body).Decode(&body) != nil || r.Header.Get("X-Model") != env.Config.Route.Model {
				http.Error(w, "bad request", http.StatusBadRequest)
				return
			}
			cutoff := time.Now().Add(time.Duration(body.Left) * time.Millisecond)
			text, err := sound.Do(r.Context(), runner.Task{ID: r.PathValue("id"), Prompt: body.Doc.Text, InputTokens: body.Size, Cutoff: cutoff})
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"results": []any{map[string]string{"text": text}}})
		})
		return runner.Subject{Handler: mux}, err
	}
	runner.Run(t, runner.Params{Charter: charterFile, Subject: subject, Set: []string{`subject={kind: "go", http: {
		method: "PUT", path: "/tasks/{task}", headers: "X-Model": "{model}", stop: "/stop", result: "results.0.text",
		body: {doc: text: "{prompt}", size: "{input}", left: "{deadlineMs}"}}}`}})
}
