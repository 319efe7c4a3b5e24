package runner_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
)

const exploredCharter = "../scripts/scenarios/charter.cue"

// afterEnvelope is the envelope, with the user's own code run on each task that it fails.
func afterEnvelope(failed func(*envelope.Error)) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		s, err := subject.StandIn(env)
		do := s.Do
		s.Do = func(ctx context.Context, task runner.Task) (string, error) {
			text, err := do(ctx, task)
			if e, ok := errors.AsType[*envelope.Error](err); ok {
				failed(e)
			}
			return text, err
		}
		return s, err
	}
}

func TestExploreASoundGoSubject(t *testing.T) {
	runner.Explore(t, runner.Params{Charter: exploredCharter, Subject: afterEnvelope(func(*envelope.Error) {})}, runner.Search{Schedules: 300})
}

func TestExploreContainsAGoSubject(t *testing.T) {
	var lock sync.Mutex
	onTruncated := func(do func()) func(runner.Env) (runner.Subject, error) {
		return afterEnvelope(func(e *envelope.Error) {
			if e.Reason == "truncated" {
				do()
			}
		})
	}
	for _, c := range []struct {
		name, verdict, check, says string
		subject                    func(runner.Env) (runner.Subject, error)
	}{
		{"panic on its own goroutine", "fail", "crash", "out of luck", onTruncated(func() { go panic("out of luck") })},
		{"goroutine left behind", "fail", "ends", "still blocked", onTruncated(func() { go func() { select {} }() })},
		{"lock that stops the clock", "unverified", "", "test the application as a process", onTruncated(func() { lock.Lock(); go lock.Lock() })},
		{"never calls", "fail", "healthy", "declined", func(runner.Env) (runner.Subject, error) {
			return runner.Subject{Do: func(context.Context, runner.Task) (string, error) { return "", errors.New("no") }}, nil
		}},
		{"cannot be built", "fail", "crash", "no settings", func(runner.Env) (runner.Subject, error) { return runner.Subject{}, errors.New("no settings") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := runner.EvaluateSearch(t, runner.Params{Charter: exploredCharter, Subject: c.subject}, runner.Search{Schedules: 500})
			f := got.Failure
			if string(got.Verdict) != c.verdict || !strings.Contains(got.Text(""), c.says) || f != nil && (f.Check != c.check || !f.Repeats || f.Commands > 5) {
				t.Errorf("want %s %s, that says %q in a short script:\n%s", c.verdict, c.check, c.says, got.Text(""))
			}
		})
	}
}

// plainSDK leaves retries to the SDK, whose jitter and rate limiter know nothing of the gate.
func plainSDK(retryer func() aws.Retryer) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		client := bedrockruntime.NewFromConfig(env.AWS, func(o *bedrockruntime.Options) { o.Retryer = retryer() })
		return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
			if time.Until(task.Cutoff) <= 9*time.Second {
				return "", errors.New("too late")
			}
			ctx, cancel := context.WithDeadline(ctx, task.Cutoff)
			defer cancel()
			out, err := client.Converse(ctx, baseline.Input(task.Prompt))
			if err != nil || out.StopReason != "end_turn" {
				return "", errors.Join(err, errors.New("no answer"))
			}
			return out.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value, nil
		}}, nil
	}
}

func TestExploredScriptFailsUnderRunAndPassesOnceFixed(t *testing.T) {
	dir := t.TempDir()
	faulty := runner.Params{Charter: exploredCharter, Set: []string{"allocation.units=null"}, Subject: plainSDK(func() aws.Retryer { return retry.NewStandard() })}
	for seed := range uint64(2) {
		faulty.Seed = seed
		if got := runner.EvaluateSearch(t, faulty, runner.Search{Out: dir, Without: []string{"redelivery"}}); got != nil && (got.Failure == nil || !got.Failure.Repeats) {
			t.Fatal(got.Text(""))
		}
	}
	if isolate.InCopy() {
		// A copy has found nothing itself. It is given its script, but must be able to open the folder.
		_ = os.WriteFile(filepath.Join(dir, "none.txtar"), nil, 0o600)
	}
	for _, result := range runner.Evaluate(t, runner.Params{Charter: exploredCharter, Scripts: []string{dir}, Subject: faulty.Subject}) {
		if result.Verdict != "fail" || len(result.Violations) == 0 {
			t.Errorf("%s: %s with the fault", result.Name, result.Verdict)
		}
	}
	for _, result := range runner.Evaluate(t, runner.Params{Charter: exploredCharter, Scripts: []string{dir}}) {
		if result.Verdict != "pass" {
			t.Errorf("%s: %s with the envelope", result.Name, result.Verdict)
		}
	}
}

// The SDK's adaptive limiter waits for 0 ns again and again, unless time moves on.
func TestAdaptiveClientDoesNotStopTheClock(t *testing.T) {
	adaptive := plainSDK(func() aws.Retryer {
		return retry.NewAdaptiveMode(func(o *retry.AdaptiveModeOptions) {
			o.StandardOptions = append(o.StandardOptions, func(o *retry.StandardOptions) { o.MaxAttempts = 1 })
		})
	})
	runner.Run(t, runner.Params{Charter: exploredCharter, Scripts: []string{"../scripts/found/adaptive-limiter.txtar"}, Subject: adaptive})
}
