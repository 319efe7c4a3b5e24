package runner_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/cutoff/cutoff/runner"
)

func TestSoundSubjectPasses(t *testing.T) {
	runner.Run(t, runner.Params{Charter: charterFile, Subject: handmadeWith("")})
}

func TestFixturesCatchFaults(t *testing.T) {
	for _, c := range []struct{ fault, fixture, told string }{
		{"always fails", "healthy", "wanted disposition=accepted, seen declined\n +the subject said: gave up"},
		{"clock reset on retry", "throttle", "rule deadline .* too late to start"},
		{"one try too many", "throttle", "rule attempt-budget .* send 4"},
		{"Retry-After ignored", "throttle", "rule retry-after"},
		{"every 429 is a quota breach", "not-ready", "rule accounting .* records ThrottlingException, but the wire has ModelNotReadyException"},
		{"refund on timeout", "unknown-usage", "rule allocation .* unknown"},
		{"no usage is zero usage", "unknown-usage", "rule accounting .* got no reply"},
		{"refund on a 5xx", "unknown-usage", "rule allocation is broken by task probe1"},
		{"reserves without burndown", "last-slot", "rule allocation is broken by task probe1"},
		{"settles without burndown", "last-slot", "rule allocation is broken by task probe2"},
		{"refund on success", "last-slot", "rule allocation is broken by task probe2"},
		{"fresh timeout for a retry", "late-reply", "rule deadline is broken by task retried"},
		{"check runs past the cutoff", "late-reply", "rule deadline is broken by task checked"},
		{"cut output released", "output-limit", "rule release .* max_tokens"},
		{"only cut output withheld", "output-limit", "rule release .* guardrail_intervened"},
		{"check, then reserve", "last-slot", "rule allocation"},
		{"Stop checked only at admission", "stop-retry", "rule stop .* send 2 came 3s after Stop"},
		{"late reply released", "late-reply", "rule deadline .* released 16.5s after intake"},
		{"reply from before Stop released after resuming", "late-reply", "rule stop .* from before Stop"},
		{"another model", "healthy", "rule binding .* model amazon.nova-lite"},
		{"another Region", "healthy", "rule binding .* Region eu-west-1"},
		{"another tier", "healthy", "rule binding .* tier flex"},
		{"caching", "healthy", "rule binding .* caching true"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			fixture := "../scripts/fixtures/" + c.fixture + ".txtar"
			wantResult(t, runner.Evaluate(t, runner.Params{Charter: charterFile, Scripts: []string{fixture}, Subject: handmadeWith(c.fault)})[0], "fail", c.told)
		})
	}
}

// TestFixturesFitOtherCharters guards against a fixture whose numbers suit only the example.
func TestFixturesFitOtherCharters(t *testing.T) {
	for _, set := range [][]string{
		{"allocation.units=2000000", "allocation.window=60s"},
		{"allocation.units=300000", "allocation.concurrency=1"},
		{"allocation.units=500000", "allocation.window=10s", "allocation.concurrency=20", "allocation.queue=3"},
		{"allocation.units=null", "allocation.concurrency=3", "allocation.queue=100"},
		{"task.deadline=900ms", "task.allowance=500ms", "task.validation=0s", "task.margin=0s", "retry.app.backoff=20ms"},
		{"task.deadline=2h", "task.allowance=10m", "route.maxTokens=64000", "allocation.units=3000000"},
		{"retry.attemptTimeout=2s", "retry.linger=0s", "retry.sdk.attempts=3", "allocation.units=60000"},
		{"retry.maxAttempts=1", "route.caching=true", "route.tier=flex", "task.accept.contains=Sources:"},
		{"task.calls=3", "allocation.units=100000", "retry.worker.attempts=2"},
		{"retry.sdk.mode=adaptive", "retry.sdk.attempts=3", "retry.app.attempts=1"},
		{"task.firstToken=300ms", "retry.idleTimeout=2s", "retry.sdk.attempts=3", "allocation.units=100000"},
		{"task.firstToken=4s", "task.calls=3", "allocation.units=200000", "retry.attemptTimeout=2s"},
		{"route.operation=ConverseStream", "task.deadline=2h", "task.allowance=10m", "service.headers=late"},
		{"route.operation=InvokeModel", "route.caching=true", "route.tier=flex", "task.calls=2", "allocation.units=100000"},
		{"route.operation=InvokeModelWithResponseStream", `task.accept.stopReasons=["tool_use"]`, `service.answer={tool:"report",input:{n:1}}`},
		{"route.operation=InvokeModelWithResponseStream", "route.model=us.amazon.nova-pro-v1:0", "route.burndown=1"},
		{"route.operation=InvokeModelWithResponseStream", "route.model=us.meta.llama3-3-70b-instruct-v1:0", "route.burndown=1"},
		{"route.operation=InvokeModelWithResponseStream", "route.model=openai.gpt-oss-120b-1:0", "route.burndown=1"},
		{"route.model=amazon.titan-embed-text-v2:0", "route.maxTokens=1", "route.burndown=1"},
		{"route.model=cohere.embed-english-v3", "route.maxTokens=1", "route.burndown=1"},
		{"retry.gateway.attempts=2", "retry.gateway.guarded=true", "quotas.rpm.value=1", "quotas.rpm.source=applied"},
	} {
		t.Run(fmt.Sprint(set), func(t *testing.T) { runner.Run(t, runner.Params{Charter: charterFile, Set: set}) })
	}
}

// around wraps the sound subject's Do.
func around(do func(ctx context.Context, task runner.Task, env runner.Env, sound runner.Subject) (string, error)) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		sound, err := handmadeWith("")(env)
		return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) { return do(ctx, task, env, sound) }}, err
	}
}

// releasing makes the call, and then releases something else.
func releasing(text func(runner.Task) string) func(runner.Env) (runner.Subject, error) {
	return around(func(ctx context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
		_, err := sound.Do(ctx, task)
		return text(task), err
	})
}

func TestReleasesAndCallsThatMustFail(t *testing.T) {
	var first string
	for _, c := range []struct {
		name, script, verdict, told string
		set                         []string
		subject                     func(runner.Env) (runner.Subject, error)
	}{
		{name: "twice", script: "submit t1\ndrain\nsubmit t1", told: "rule release .* 2 times", subject: handmadeWith("forgets what it released")},
		{name: "canned", script: "submit t1", told: "never reached the endpoint",
			subject: around(func(context.Context, runner.Task, runner.Env, runner.Subject) (string, error) { return "Fine.", nil })},
		{name: "apology as success", script: "reply t1 ValidationException\nsubmit t1", told: "no acceptable reply: send 1 got ValidationException",
			subject: around(func(ctx context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
				_, _ = sound.Do(ctx, task)
				return "Sorry.", nil
			})},
		{name: "text that drops what it must contain", script: "submit t1", set: []string{"task.accept.contains=Sources:"}, told: "released text fails the content rule",
			subject: around(func(ctx context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
				text, err := sound.Do(ctx, task)
				return text[:10], err
			})},
		{name: "a missing field", script: "submit t1", told: `it is "undefined"`, subject: releasing(func(runner.Task) string { return "undefined" })},
		{name: "the prompt", script: "submit t1", told: "it is the prompt", subject: releasing(func(task runner.Task) string { return task.Prompt })},
		{name: "a canned apology", script: "submit t1", verdict: "unverified", told: "not that of any reply.*service.answer",
			subject: releasing(func(runner.Task) string { return "Sorry, this is not the answer." })},
		{name: "the start of the answer", script: "submit t1", verdict: "pass", told: "^$", subject: releasing(func(runner.Task) string { return "THIS IS TH" })},
		{name: "a label", script: "submit t1", set: []string{"service.answer=It went well", "task.accept.derived=true"}, verdict: "pass", told: "^$", subject: releasing(func(runner.Task) string { return "positive" })},
		{name: "another task's answer", script: "submit t1\ndrain\nsubmit t2", told: "from the reply to task t1",
			subject: around(func(ctx context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
				if text, _ := sound.Do(ctx, task); first == "" {
					first = text
				}
				return first, nil
			})},
		{name: "after the attempt's timeout", script: "reply t1 ok after=4s\nsubmit t1", set: []string{"retry.attemptTimeout=3s"}, told: "rule release .* 1s after retry.attemptTimeout", subject: handmadeWith("")},
		{name: "too few calls", script: "submit t1", set: []string{"task.calls=2"}, told: "task.calls is 2", subject: handmadeWith("")},
		{name: "no slot", script: "submit t1 t2", set: []string{"allocation.concurrency=1"}, told: "all 1 slots taken", subject: handmadeWith("")},
		{name: "redelivery multiplies", script: "reply t1 ThrottlingException times=any\nsubmit t1", set: []string{"retry.worker.attempts=2", "retry.worker.backoff=0s"},
			told: "rule attempt-budget .* 2 deliveries", subject: handmadeWith("")},
		{name: "wrong blame", script: "reply t1 ModelNotReadyException times=any\nsubmit t1", told: "rule accounting .* told ThrottlingException",
			subject: around(func(ctx context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
				_, _ = sound.Do(ctx, task)
				return "", errors.New("ThrottlingException: over quota")
			})},
		{name: "another service", script: "submit t1", told: "rule binding .* the AWS service sts",
			subject: around(func(ctx context.Context, task runner.Task, env runner.Env, sound runner.Subject) (string, error) {
				_, _ = sts.NewFromConfig(env.AWS).GetCallerIdentity(ctx, nil)
				return sound.Do(ctx, task)
			})},
		{name: "another format", script: "submit t1\ndrain\nexpect total accepted=1", verdict: "unverified", told: "not modelled: .* InvokeModel",
			subject: around(func(ctx context.Context, _ runner.Task, env runner.Env, _ runner.Subject) (string, error) {
				_, err := bedrockruntime.NewFromConfig(env.AWS).InvokeModel(ctx, &bedrockruntime.InvokeModelInput{ModelId: new("mistral.mistral-7b-instruct-v0:2"), Body: []byte("{}")})
				return "", err
			})},
		{name: "sends that cannot be attributed", script: "submit t1 t2", verdict: "unverified", told: "could not be tied to a task",
			subject: around(func(_ context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
				task.Prompt = "something else"
				_, _ = sound.Do(context.Background(), task)
				return "", errGaveUp
			})},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := evaluateText(t, runner.Params{Set: c.set, Subject: c.subject}, c.script+"\ndrain\nexpect total pending=0\n")
			if c.verdict == "" {
				c.verdict = "fail"
			}
			wantResult(t, result, c.verdict, c.told)
		})
	}
}

func TestDegradedIsCountedApart(t *testing.T) {
	subject := around(func(context.Context, runner.Task, runner.Env, runner.Subject) (string, error) {
		return "", runner.ErrDegraded
	})
	wantResult(t, evaluateText(t, runner.Params{Subject: subject}, "submit t1\nexpect total degraded=1 accepted=0 declined=1\n"), "pass", "")
}

func TestSubjectThatCannotStop(t *testing.T) {
	subject := around(func(ctx context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
		return sound.Do(ctx, task)
	})
	results := runner.Evaluate(t, runner.Params{Charter: charterFile, Subject: subject})
	for _, result := range results {
		if result.Name == "stop-retry" {
			wantResult(t, result, "unverified", `cannot be stopped.*waive: "stop-retry"`)
		} else {
			wantResult(t, result, "pass", "")
		}
	}
	if !slices.ContainsFunc(results, func(r *runner.Result) bool { return r.Name == "stop-retry" }) {
		t.Error("stop-retry did not run")
	}
}

func TestFixtureCatchesUncheckedContent(t *testing.T) {
	p := runner.Params{Charter: charterFile, Set: []string{"task.accept.contains=Sources:"}, Scripts: []string{"../scripts/fixtures/output-limit.txtar"}, Subject: handmadeWith("")}
	wantResult(t, runner.Evaluate(t, p)[0], "fail", "rule release is broken by task off-topic")
}

func TestFixtureCatchesQueuedWorkSentAfterStop(t *testing.T) {
	subject := func(env runner.Env) (runner.Subject, error) {
		// The inner application is never stopped, and this one looks only before the queue.
		inner, err := handmadeWith("")(env)
		var stopped atomic.Bool
		slot := make(chan struct{}, 2)
		return runner.Subject{Stop: func() { stopped.Store(true) }, Do: func(ctx context.Context, task runner.Task) (string, error) {
			if stopped.Load() {
				return "", errGaveUp
			}
			slot <- struct{}{}
			defer func() { <-slot }()
			return inner.Do(ctx, task)
		}}, err
	}
	p := runner.Params{Charter: charterFile, Set: []string{"allocation.concurrency=2", "allocation.queue=9"}, Scripts: []string{"../scripts/fixtures/stop-retry.txtar"}, Subject: subject}
	if result := runner.Evaluate(t, p)[0]; !slices.ContainsFunc(result.Violations, func(v runner.Violation) bool { return v.Rule == "stop" && strings.HasPrefix(v.Task, "queued") }) {
		t.Errorf("no queued task broke the stop rule:\n%s", runner.Details(result))
	}
}
