package scripts_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/runner"
)

// oneCall is an application that makes one SDK call. change may alter the request or the client.
func oneCall(change func(*bedrockruntime.ConverseInput, *bedrockruntime.Options)) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		client := bedrockruntime.NewFromConfig(env.AWS)
		return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
			input := &bedrockruntime.ConverseInput{
				ModelId: &env.Config.Route.Model, InferenceConfig: &types.InferenceConfiguration{MaxTokens: aws.Int32(1000)},
				Messages: []types.Message{{Role: "user", Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: task.Prompt}}}},
			}
			out, err := client.Converse(ctx, input, func(o *bedrockruntime.Options) { change(input, o) })
			if err != nil {
				return "", err
			}
			return out.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value, nil
		}}, nil
	}
}

var (
	plainSDK  = oneCall(func(*bedrockruntime.ConverseInput, *bedrockruntime.Options) {})
	noCeiling = oneCall(func(input *bedrockruntime.ConverseInput, _ *bedrockruntime.Options) { input.InferenceConfig = nil })
	noRetries = oneCall(func(_ *bedrockruntime.ConverseInput, o *bedrockruntime.Options) { o.RetryMaxAttempts = 1 })
)

func bySpelling(env runner.Env) (runner.Subject, error) {
	once, err := noRetries(env)
	return runner.Subject{Do: func(ctx context.Context, task runner.Task) (text string, err error) {
		for range 3 {
			if text, err = once.Do(ctx, task); err == nil || !strings.Contains(err.Error(), "Throttl") {
				break
			}
			time.Sleep(time.Second)
		}
		return text, err
	}}, err
}

func set(assignments string) runner.Params { return runner.Params{Set: strings.Fields(assignments)} }

func jsStream(fault string) runner.Params {
	return runner.Params{App: "node faults/testdata/stream.mjs " + fault}
}

func TestFieldFaults(t *testing.T) {
	python := runner.Params{Charter: "apps/python/charter.cue"}
	for _, fault := range []struct {
		script            string
		faulty, corrected runner.Params
		// cause must be in what the user is shown.
		cause string
		needs []string
	}{
		{script: "large-ceiling", faulty: set("route.maxTokens=40000"), corrected: set("route.maxTokens=2000"), cause: `wanted accepted=10, seen 4.*ThrottlingException \(tpm\)`},
		{script: "ceiling-left-out", faulty: runner.Params{Subject: noCeiling}, cause: `rule binding .* maxTokens left out \(assumed to hold 4096\)`},
		{script: "shared-quota", corrected: set("allocation.units=10000 allocation.window=60s"), cause: `ThrottlingException \(neighbour\)`},
		{script: "requests-bind", corrected: set("allocation.concurrency=4"), cause: `wanted unavailable=0, seen 2.*ThrottlingException \(rpm\)`},
		{script: "daily-quota", faulty: set("quotas.daily.value=12000 quotas.daily.source=applied"), cause: `seen 2.*evening +reply 1: ThrottlingException \(daily\)`},
		{script: "daily-quota", faulty: set("quotas.tpm.value=0"), cause: `wanted accepted=3, seen 0`},
		{script: "timeouts-times-retries", faulty: set("retry.attemptTimeout=5s retry.linger=0s retry.sdk.attempts=3 retry.app.attempts=5"), cause: `seen unresolved.*wanted unknown=0, seen 14000.*hangs up`},
		{script: "one-attempt-means-two", needs: boto3, corrected: python, cause: `4 calls × 2 SDK attempts = 8; the charter allows 3 \(Boto3.*total_max_attempts`,
			faulty: runner.Params{Charter: python.Charter, App: "python3 apps/python/naive.py"}},
		{script: "setting-does-nothing", faulty: runner.Params{Subject: plainSDK}, corrected: runner.Params{Subject: noRetries}, cause: `retries off, the same script gives 1.*declared 1, saw 3`},
		{script: "retry-bucket", faulty: set("retry.sdk.attempts=3 retry.app.attempts=1"), cause: `seen 300.*ThrottlingException.*retry bucket refused a retry, locally`},
		{script: "retry-after-lost", faulty: runner.Params{Subject: plainSDK}, cause: `rule retry-after`},
		{script: "read-timeout", faulty: set("retry.attemptTimeout=5s retry.linger=0s"), cause: `task long .*seen unresolved.*wanted unknown=0.*hangs up`},
		{script: "no-deadline", faulty: runner.Params{Subject: plainSDK}, cause: `rule deadline .* still unanswered`},
		{script: "cancelled-caller", needs: boto3, faulty: runner.Params{App: "python3 faults/testdata/boto.py abandon"}, corrected: python, cause: `rule deadline .* send 2 was too late to start`},
		{script: "throttle-unanswered", needs: boto3, cause: `rule deadline .* still unanswered.*ThrottlingException`,
			faulty: runner.Params{App: "python3 faults/testdata/invoke.py careless"}, corrected: runner.Params{App: "python3 faults/testdata/invoke.py careful"}},
		{script: "embeddings-dropped", needs: boto3, cause: `rule release .* after 2 usable replies, but task.calls is 3`,
			faulty: runner.Params{App: "python3 faults/testdata/embed.py careless"}, corrected: runner.Params{App: "python3 faults/testdata/embed.py careful"}},
		{script: "embeddings-stale", needs: boto3, cause: `task t2 .* a vector that no reply to this task gave`,
			faulty: runner.Params{App: "python3 faults/testdata/embed.py stale"}, corrected: runner.Params{App: "python3 faults/testdata/embed.py mean"}},
		{script: "stream-read-timeout", needs: boto3, faulty: streamingApp("python3 boto_naive.py"), corrected: streamingApp("python3 boto_corrected.py"),
			cause: `wanted attempts=1, seen 2.*6s +t1 +client hangs up`},
		{script: "stream-ends-early", needs: nodeModule("ai"), faulty: streamingApp("node vercel_naive.mjs"), corrected: streamingApp("node vercel_corrected.mjs"),
			cause: `rule release .* ended early, with no stop event`},
		{script: "stream-exception", needs: jsSDK, faulty: jsStream("swallows"), corrected: jsStream("sound"), cause: `rule release .* ThrottlingException in mid-stream`},
		{script: "stream-exception", faulty: runner.Params{Subject: chatNaively}, corrected: runner.Params{Subject: chat}, cause: `the text of send 2 went to the caller after that of send 1`},
		{script: "stream-timeout-ignored", needs: jsSDK, faulty: jsStream("socket-timeout"), corrected: jsStream("sound"), cause: `rule deadline .* answered 5m`},
		{script: "retry-by-spelling", faulty: runner.Params{Subject: bySpelling}, cause: `task not-ready.*seen ModelNotReadyException\n`},
		{script: "stop-reasons", faulty: runner.Params{Subject: plainSDK}, cause: `rule release .* stop reason content_filtered`},
	} {
		prepare := func(t *testing.T, p runner.Params) runner.Params {
			if p.Scripts = []string{"faults/" + fault.script + ".txtar"}; p.Charter == "" {
				p.Charter = "faults/charter.cue"
			}
			if fault.needs != nil {
				need(t, fault.needs)
			}
			return p
		}
		t.Run(fault.script+"/faulty", func(t *testing.T) {
			result := runner.Evaluate(t, prepare(t, fault.faulty))[0]
			if told := runner.Details(result); result.Verdict != "fail" || !regexp.MustCompile("(?s)"+fault.cause).MatchString(told) {
				t.Errorf("verdict %s, want a fail that matches %s:\n%s", result.Verdict, fault.cause, told)
			}
		})
		t.Run(fault.script+"/corrected", func(t *testing.T) { runner.Run(t, prepare(t, fault.corrected)) })
	}
	t.Run("causes", func(t *testing.T) {
		runner.Run(t, runner.Params{Charter: "faults/charter.cue", Scripts: []string{"faults/throttle-causes.txtar"}})
	})
}

// TestSDKSends counts what each real SDK sends for one call.
func TestSDKSends(t *testing.T) {
	for _, sdk := range []struct {
		name   string
		params runner.Params
		needs  []string
		// want is for a throttle, a 503, ModelNotReady, an untyped 429 and ModelTimeout.
		want  []int
		waits bool
	}{
		{"go", runner.Params{Subject: plainSDK}, nil, []int{3, 3, 1, 3, 1}, false},
		{"js", runner.Params{App: "node faults/testdata/sdk.mjs"}, jsSDK, []int{3, 3, 3, 3, 1}, true},
		{"boto3-default", runner.Params{App: "python3 faults/testdata/boto.py default"}, boto3, []int{5, 5, 5, 5, 1}, false},
		{"boto3-standard", runner.Params{App: "python3 faults/testdata/boto.py standard"}, boto3, []int{3, 3, 3, 1, 1}, false},
	} {
		t.Run(sdk.name, func(t *testing.T) {
			p := sdk.params
			p.Charter, p.Scripts = "faults/charter.cue", []string{"faults/testdata/sends.txtar"}
			if sdk.needs != nil {
				need(t, sdk.needs)
			}
			result := runner.Evaluate(t, p)[0]
			var sends []int
			for _, task := range result.Sends {
				sends = append(sends, task.Total)
			}
			if diff := cmp.Diff(append(sdk.want, 2), sends); diff != "" {
				t.Errorf("sends (-want +got):\n%s%s", diff, runner.Details(result))
			}
			if waits := !slices.ContainsFunc(result.Violations, func(v runner.Violation) bool { return v.Rule == "retry-after" }); waits != sdk.waits {
				t.Errorf("waits for Retry-After: %t, want %t", waits, sdk.waits)
			}
		})
	}
}
