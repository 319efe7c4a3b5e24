package runner_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner"
)

// TestLoadedProgram is the program that TestLoadOfAProcess starts. It leaves out
// the attempts of the task that CUTOFF_TEST_FORGET names.
func TestLoadedProgram(t *testing.T) {
	forget, started := os.LookupEnv("CUTOFF_TEST_FORGET")
	if !started {
		t.Skip("it runs only as a subject")
	}
	s, _ := direct(nil)(runner.Env{
		AWS: aws.Config{
			Region: "us-east-1", BaseEndpoint: aws.String(os.Getenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")),
			Credentials: credentials.NewStaticCredentialsProvider("fake", "fake", ""),
		},
		Config: envelope.Config{Route: envelope.Route{Model: "m", MaxTokens: 16000}},
	})
	var printing sync.Mutex
	fmt.Println(`{"ready": true}`)
	for lines := json.NewDecoder(os.Stdin); ; {
		var task struct{ Task, Prompt string }
		if lines.Decode(&task) != nil {
			return
		}
		go func() {
			text, err := s.Do(context.Background(), runner.Task{ID: task.Task, Prompt: task.Prompt})
			attempts := []any{}
			if account := s.Account(task.Task); err == nil && task.Task != forget {
				attempts = append(attempts, map[string]any{"usage": map[string]int64{"inputTokens": account[0].Usage.Input, "outputTokens": account[0].Usage.Output}})
			}
			printing.Lock()
			defer printing.Unlock()
			_ = json.NewEncoder(os.Stdout).Encode(map[string]any{"task": task.Task, "ok": err == nil, "text": text, "attempts": attempts})
		}()
	}
}

// The first task is retired before the run ends, and its account must be checked even so.
func TestLoadOfAProcess(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for forget, verdict := range map[string]string{"none": "unverified", "p1t1": "fail"} {
		t.Run(forget, func(t *testing.T) {
			t.Parallel()
			subject, _ := json.Marshal(map[string]any{
				"kind": "process", "command": []string{self, "-test.run=^TestLoadedProgram$"}, "env": map[string]string{"CUTOFF_TEST_FORGET": forget},
			})
			r := runner.EvaluateLoad(t, loaded(nil, "subject="+string(subject), "route.model=m", `service.latency={base: "100ms"}`, "retry.linger=0s",
				`task={deadline: "3s", allowance: "200ms"}`, "workload.rate=null", "workload.duration=null",
				`workload.phases=[{name: "first", duration: "5s", burst: 3}, {name: "second", duration: "1s", burst: 2}]`))
			if r != nil && (string(r.Verdict) != verdict || r.Accepted() != 5 || len(r.Problems) > 0 || (r.Broken["accounting"] == 1) != (verdict == "fail")) {
				t.Errorf("want %s, got %s\n%s", verdict, r.Headline(), r.Faults())
			}
		})
	}
}
