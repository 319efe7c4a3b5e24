package runner_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner"
)

// loaded is two calm minutes of the example charter.
func loaded(build func(runner.Env) (runner.Subject, error), set ...string) runner.Params {
	return runner.Params{Charter: "../scripts/charter.cue", Subject: build, Set: append([]string{
		"service.refill=sliding", "workload.duration=2m", "workload.rate=20", "service.latency.spread=0", "workload.mix.1=null",
	}, set...)}
}

// direct makes one call a task, and accounts for it. twist may spoil it.
func direct(twist func(*runner.Subject)) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		client, route := bedrockruntime.NewFromConfig(env.AWS, func(o *bedrockruntime.Options) { o.RetryMaxAttempts = 1 }), env.Config.Route
		var accounts sync.Map
		s := runner.Subject{
			Do: func(ctx context.Context, task runner.Task) (string, error) {
				output, err := client.Converse(ctx, &bedrockruntime.ConverseInput{
					ModelId: &route.Model, InferenceConfig: &types.InferenceConfiguration{MaxTokens: &route.MaxTokens},
					Messages: []types.Message{{Role: "user", Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: task.Prompt}}}},
				})
				if err != nil {
					accounts.Store(task.ID, []runner.Attempt{{Error: "ThrottlingException"}})
					return "", errors.Join(err, runner.ErrDegraded)
				}
				usage := &ledger.Usage{Input: int64(aws.ToInt32(output.Usage.InputTokens)), Output: int64(aws.ToInt32(output.Usage.OutputTokens))}
				accounts.Store(task.ID, []runner.Attempt{{Usage: usage}})
				return output.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value, nil
			},
			Account: func(id string) []runner.Attempt {
				account, _ := accounts.LoadAndDelete(id)
				attempts, _ := account.([]runner.Attempt)
				return attempts
			},
		}
		if twist != nil {
			twist(&s)
		}
		return s, nil
	}
}

func TestLoadOfAGoSubject(t *testing.T) { runner.Load(t, loaded(direct(nil), "workload.duration=20m")) }

func TestDegradedAnswersAreCountedApart(t *testing.T) {
	r := runner.EvaluateLoad(t, loaded(direct(nil), "quotas.rpm.value=5"))
	if r != nil && (r.Verdict != "fail" || r.Degraded == 0 || r.Degraded != r.Tasks-r.Accepted() || len(r.Broken) > 0) {
		t.Errorf("got %+v", r)
	}
}

// Each subject here has nearly every task on time.
func TestUnsoundSubjectNeverPasses(t *testing.T) {
	once := func(spoil func(runner.Subject, runner.Task)) func(*runner.Subject) {
		return func(s *runner.Subject) {
			sound := *s
			s.Do = func(ctx context.Context, task runner.Task) (string, error) {
				if strings.HasSuffix(task.ID, "t9") {
					spoil(sound, task)
				}
				return sound.Do(ctx, task)
			}
		}
	}
	for name, c := range map[string]struct {
		twist         func(*runner.Subject)
		verdict, says string
	}{
		"account": {func(s *runner.Subject) {
			account := s.Account
			s.Account = func(id string) []runner.Attempt {
				if strings.HasSuffix(id, "t1") {
					return nil
				}
				return account(id)
			}
		}, "fail", "the subject accounts for 0 attempts, but the wire saw 1"},
		"panic": {once(func(runner.Subject, runner.Task) { panic("spoilt") }), "fail", "panicked: spoilt"},
		"crash": {once(func(runner.Subject, runner.Task) { go panic("spoilt") }), "fail", "crashed the process"},
		"leak":  {once(func(runner.Subject, runner.Task) { go func() { select {} }() }), "fail", "still blocked"},
		"stray send": {once(func(s runner.Subject, _ runner.Task) {
			go func() { _, _ = s.Do(context.Background(), runner.Task{ID: "other", Prompt: "[cutoff-task:other:1:0]"}) }()
		}), "fail", "task other was sent"},
		"unmarked send": {func(s *runner.Subject) {
			do := s.Do
			go func() { _, _ = do(context.Background(), runner.Task{Prompt: "warm up"}) }()
		}, "unverified", "could not be tied to a task"},
	} {
		p := loaded(direct(c.twist), "objective.onTime=0.5")
		check := func(t *testing.T, verdict string, r *runner.LoadResult) {
			if faults := strings.Join(r.Faults(), "\n"); verdict != c.verdict || !strings.Contains(faults, c.says) {
				t.Errorf("want %s and %q, got %s:\n%s", c.verdict, c.says, verdict, faults)
			}
		}
		t.Run(name+"/load", func(t *testing.T) {
			if r := runner.EvaluateLoad(t, p); r != nil {
				check(t, string(r.Verdict), r)
			}
		})
		t.Run(name+"/sweep", func(t *testing.T) {
			if r := runner.EvaluateSweep(t, p, runner.SweepOptions{Seeds: 6, Tasks: 20}); r != nil {
				check(t, string(r.Verdict), r.Unsound.Result)
			}
		})
	}
}

func TestSweepOfAGoSubject(t *testing.T) {
	p := loaded(direct(nil), "objective.onTime=0.5", "quotas.rpm.value=10", "workload.rate=null")
	r := runner.EvaluateSweep(t, p, runner.SweepOptions{Seeds: 6, Tasks: 20})
	if r != nil && (r.Rate == nil || *r.Rate < 10 || *r.Rate > 20 || r.LimitedBy != "rpm" || r.Subject != "go") {
		t.Errorf("got %s", r.Headline())
	}
}

func TestMissFailsTheCallingTest(t *testing.T) {
	p := runner.Params{Charter: "../scripts/charter.cue", Set: []string{"objective.onTime=0.5", "quotas.rpm.value=10", "workload.duration=2m", "service.refill=sliding"}}
	if os.Getenv("CUTOFF_TEST_MISS") != "" {
		t.Run("load", func(t *testing.T) { runner.Load(t, p) })
		t.Run("sweep", func(t *testing.T) { runner.Sweep(t, p, runner.SweepOptions{Seeds: 6, Tasks: 20}) })
		return
	}
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), "CUTOFF_TEST_MISS=1")
	output, _ := command.CombinedOutput()
	for _, want := range []string{"FAIL: " + t.Name() + "/load", "FAIL: " + t.Name() + "/sweep", "50 a minute does not fit"} {
		if !strings.Contains(string(output), want) {
			t.Fatalf("want %q in:\n%s", want, output)
		}
	}
}
