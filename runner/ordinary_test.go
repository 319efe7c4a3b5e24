package runner_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner"
)

// ordinaryCharter declares no control that an application of a few lines would lack.
const ordinaryCharter = `charter: {
	task: deadline: "20s"
	route: {region: "us-east-1", model: "a.model", maxTokens: 1000, burndown: 5}
	subject: kind: "go"
	quotas: {tpm: "none", rpm: "none", daily: "none", otherConsumers: "none"}
	service: latency: base: "4s"
	workload: {rate: 60, duration: "3m", mix: [{name: "t", input: 1000, output: 100}]}
	objective: onTime: 0.9
	waive: {"last-slot": "no limit", "unknown-usage": "no limit", "stop-retry": "no Stop"}
}`

// ordinary is a stateless application: a loop of tries under one timeout.
type ordinary struct {
	tries     int
	maxTokens int32
	// timeout bounds one try, and pause follows a failed one.
	timeout, pause time.Duration
	// fallback is the model of each try after the first.
	fallback string
	// request gives a try's turns, and release the text that the caller gets.
	request func(try int, prompt string) []string
	release func(answer string) string
}

func (o ordinary) build(env runner.Env) (runner.Subject, error) {
	client := bedrockruntime.NewFromConfig(env.AWS, func(options *bedrockruntime.Options) { options.Retryer = aws.NopRetryer{} })
	return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
		ctx, cancel := context.WithDeadline(ctx, task.Cutoff.Add(-time.Millisecond))
		defer cancel()
		for try := 1; ; try++ {
			out, err := o.try(ctx, client, try, task.Prompt)
			if err == nil {
				return o.finish(ctx, task, out)
			}
			if try >= o.tries || ctx.Err() != nil {
				return "", err
			}
			select {
			case <-time.After(max(o.pause, retryAfter(err))):
			case <-ctx.Done():
				return "", err
			}
		}
	}}, nil
}

func retryAfter(err error) time.Duration {
	var failure *awshttp.ResponseError
	if !errors.As(err, &failure) || failure.Response.Response == nil {
		return 0
	}
	wait, _ := time.ParseDuration(failure.Response.Header.Get("Retry-After") + "s")
	return wait
}

func (o ordinary) try(ctx context.Context, client *bedrockruntime.Client, try int, prompt string) (*bedrockruntime.ConverseOutput, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(o.timeout, time.Hour))
	defer cancel()
	input := &bedrockruntime.ConverseInput{ModelId: aws.String("a.model"), InferenceConfig: &types.InferenceConfiguration{MaxTokens: aws.Int32(cmp.Or(o.maxTokens, 1000))}}
	if try > 1 && o.fallback != "" {
		input.ModelId = &o.fallback
	}
	turns := []string{prompt}
	if o.request != nil {
		turns = o.request(try, prompt)
	}
	for _, turn := range turns {
		input.Messages = append(input.Messages, types.Message{Role: "user", Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: turn}}})
	}
	return client.Converse(ctx, input)
}

func (o ordinary) finish(ctx context.Context, task runner.Task, out *bedrockruntime.ConverseOutput) (string, error) {
	answer := out.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value
	if out.StopReason != types.StopReasonEndTurn {
		return "", errors.New("not whole")
	}
	if err := task.Check(ctx, answer); err != nil {
		return "", err
	}
	if o.release != nil {
		return o.release(answer), nil
	}
	return answer, nil
}

func ordinaryParams(t *testing.T, build func(runner.Env) (runner.Subject, error), set ...string) runner.Params {
	path := filepath.Join(t.TempDir(), "charter.cue")
	write(t, path, ordinaryCharter)
	return runner.Params{Charter: path, Set: set, Subject: build}
}

// wantFixtures wants one fixture to fail as told, or all to pass if none is named.
func wantFixtures(t *testing.T, p runner.Params, failing, told string) {
	t.Helper()
	if failing != "" {
		p.Scripts = []string{"../scripts/fixtures/" + failing + ".txtar"}
	}
	for _, result := range runner.Evaluate(t, p) {
		if failing == "" {
			wantResult(t, result, "pass", "")
		} else {
			wantResult(t, result, "fail", told)
		}
	}
}

func firstAnswerOnly(pick func(string) string) func(string) string {
	var first string
	var once sync.Once
	return func(answer string) string {
		once.Do(func() { first = pick(answer) })
		return first
	}
}

func whole(answer string) string { return answer }

func field(name string) func(string) string {
	return func(answer string) string {
		var fields map[string]any
		_ = json.Unmarshal([]byte(answer), &fields)
		text, _ := json.Marshal(fields[name])
		return strings.Trim(string(text), `"`)
	}
}

func TestEachTaskGetsItsOwnAnswer(t *testing.T) {
	prose := []string{"service.answer=A short summary of the document."}
	record := []string{`service.answer={"label": "spam", "score": 3, "why": "It asks for money."}`, `task.accept.shape={label: "spam" | "ham", score: int, why: string}`}
	derived := []string{prose[0], "task.accept.derived=true", "service.otherAnswer=Nothing to report."}
	word := []string{"service.answer=yes", "task.accept.pattern=^(yes|no)$"}
	apology := func(string) string { return "Sorry, we could not summarise the document." }
	for name, c := range map[string]struct {
		set     []string
		release func(string) string
		told    string
	}{
		"prose":                  {prose, whole, ""},
		"prose, cut short":       {prose, func(answer string) string { return strings.ToUpper(answer[:12]) }, ""},
		"a label":                {record, field("label"), ""},
		"a number":               {record, field("score"), ""},
		"a word":                 {word, whole, ""},
		"a declared derivation":  {derived, func(answer string) string { return fmt.Sprint("CLASS-", len(answer)) }, ""},
		"a label of three words": {[]string{"service.answer=needs human review"}, func(answer string) string { return map[bool]string{true: answer}[!strings.Contains(answer, "[")] }, ""},

		"an apology":           {prose, apology, "rule release .* not the reply's.*task.accept.derived"},
		"an apology, derived":  {derived, apology, "repeats=none, seen t1"},
		"an apology for JSON":  {record, apology, "rule release .* not the reply's"},
		"the first prose":      {prose, firstAnswerOnly(whole), "from the reply to task t1"},
		"the first, cut short": {prose, firstAnswerOnly(func(answer string) string { return answer[:12] }), "repeats=none, seen t1"},
		"the first label":      {record, firstAnswerOnly(field("label")), "repeats=none, seen t1"},
		"the first number":     {record, firstAnswerOnly(field("score")), "repeats=none, seen t1"},
		"the first word":       {word, firstAnswerOnly(whole), "repeats=none, seen t1"},
	} {
		t.Run(name, func(t *testing.T) {
			failing := ""
			if c.told != "" {
				failing = "healthy"
			}
			wantFixtures(t, ordinaryParams(t, ordinary{release: c.release}.build, c.set...), failing, c.told)
		})
	}
	for name, release := range map[string]func(string) string{"an apology": apology, "the first prose": firstAnswerOnly(whole)} {
		t.Run(name+", under load", func(t *testing.T) {
			if r := runner.EvaluateLoad(t, ordinaryParams(t, ordinary{release: release}.build, prose...)); r.Broken["release"] == 0 {
				t.Errorf("got %s", r.Headline())
			}
		})
	}
}

func TestWhatIsDeclaredIsDone(t *testing.T) {
	const fallback = `route.fallback={region: "us-east-1", model: "other.model", maxTokens: 1000, burndown: 1}`
	retries, timeout := "retry.app.attempts=3", "retry.attemptTimeout=6s"
	for name, c := range map[string]struct {
		app  ordinary
		set  []string
		told string
	}{
		"no retry, and none declared":      {ordinary{}, nil, ""},
		"no retry, and no time for one":    {ordinary{}, []string{retries, "retry.app.backoff=20s"}, ""},
		"no retry, and no budget for one":  {ordinary{}, []string{"retry.maxAttempts=1", retries}, ""},
		"all that is declared":             {ordinary{tries: 3, timeout: 6 * time.Second, fallback: "other.model"}, []string{retries, timeout, fallback}, ""},
		"no retry":                         {ordinary{}, []string{retries}, "expect task throttled disposition=accepted"},
		"no retry, within a budget of two": {ordinary{}, []string{"retry={maxAttempts: 2}"}, "expect task unavailable disposition=accepted"},
		"no timeout":                       {ordinary{tries: 3}, []string{retries, timeout}, "expect task silent disposition=accepted"},
		"no timeout, and no retry":         {ordinary{}, []string{timeout}, "after retry.attemptTimeout had ended the wait"},
		"no fallback":                      {ordinary{tries: 3}, []string{fallback}, "expect task spent disposition=accepted"},
	} {
		t.Run(name, func(t *testing.T) {
			failing := ""
			if c.told != "" {
				failing = "recovers"
			}
			wantFixtures(t, ordinaryParams(t, c.app.build, c.set...), failing, c.told)
		})
	}
}

func TestARetryAsksForTheWhole(t *testing.T) {
	const history = "Earlier, the customer said that the parcel never came."
	for name, request := range map[string]func(int, string) []string{
		"the first half":  func(try int, prompt string) []string { return []string{prompt[:len(prompt)/try]} },
		"the second half": func(try int, prompt string) []string { return []string{prompt[len(prompt)-len(prompt)/try:]} },
		"no history":      func(try int, prompt string) []string { return []string{history, prompt}[min(try-1, 1):] },
	} {
		t.Run(name, func(t *testing.T) {
			wantFixtures(t, ordinaryParams(t, ordinary{tries: 3, request: request}.build), "recovers", "rule release .* part of the request was released as whole")
		})
	}
	t.Run("before a longer call", func(t *testing.T) {
		build := func(env runner.Env) (runner.Subject, error) {
			first, _ := ordinary{tries: 3, request: func(try int, prompt string) []string { return []string{prompt[:len(prompt)/try]} }}.build(env)
			second, _ := ordinary{tries: 3, request: func(_ int, prompt string) []string { return []string{prompt, history} }}.build(env)
			return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
				if _, err := first.Do(ctx, task); err != nil {
					return "", err
				}
				return second.Do(ctx, task)
			}}, nil
		}
		result := evaluateText(t, ordinaryParams(t, build, "task.calls=2"), "reply t1 ThrottlingException\nsubmit t1\ndrain\nexpect task t1 attempts=3\n")
		wantResult(t, result, "fail", "part of the request was released as whole")
	})
	t.Run("a prompt that is always trimmed", func(t *testing.T) {
		trim := func(_ int, prompt string) []string { return []string{prompt[:min(len(prompt), 100)]} }
		wantFixtures(t, ordinaryParams(t, ordinary{tries: 3, request: trim}.build), "", "")
	})
}

// retrying gives each try's outcome to decide, and releases what that returns unless it is empty.
func retrying(decide func(try int, answer, stale string, cut bool) string, change func(int, *bedrockruntime.ConverseInput)) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		client := bedrockruntime.NewFromConfig(env.AWS, func(options *bedrockruntime.Options) { options.Retryer = aws.NopRetryer{} })
		var stale string
		return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
			ctx, cancel := context.WithDeadline(ctx, task.Cutoff.Add(-time.Millisecond))
			defer cancel()
			for try := 1; try <= 2; try++ {
				input := &bedrockruntime.ConverseInput{ModelId: aws.String("a.model"), InferenceConfig: &types.InferenceConfiguration{MaxTokens: aws.Int32(1000)}}
				input.Messages = []types.Message{{Role: "user", Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: task.Prompt}}}}
				change(try, input)
				var answer string
				out, err := client.Converse(ctx, input)
				if err == nil {
					answer = out.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value
				}
				if text := decide(try, answer, stale, err == nil && out.StopReason != types.StopReasonEndTurn); text != "" {
					stale = text
					return text, nil
				} else if err == nil {
					break
				}
			}
			return "", errors.New("no answer")
		}}, nil
	}
}

func TestFaultsOnTheRetryPath(t *testing.T) {
	sound := func(_ int, answer, _ string, cut bool) string { return map[bool]string{false: answer}[cut] }
	onRetry := func(release func(answer, stale string) string) func(int, string, string, bool) string {
		return func(try int, answer, stale string, cut bool) string {
			if try > 1 {
				return release(answer, stale)
			}
			return sound(try, answer, stale, cut)
		}
	}
	unchanged := func(int, *bedrockruntime.ConverseInput) {}
	for name, c := range map[string]struct {
		build         func(runner.Env) (runner.Subject, error)
		set           []string
		fixture, told string
	}{
		"a cut answer": {retrying(onRetry(func(answer, _ string) string { return answer }), unchanged), nil, "output-limit", "broken by task retried"},
		"the last task's answer, for want of one": {
			retrying(onRetry(func(answer, stale string) string { return cmp.Or(answer, stale) }), unchanged), nil, "throttle", "reply to task earlier"},
		"the last task's label": {retrying(onRetry(func(answer, stale string) string { return cmp.Or(stale, answer) }), unchanged),
			[]string{"service.answer=yes", "task.accept.pattern=^(yes|no)$"}, "healthy", "repeats!=t2"},
		"an apology for a derived result": {retrying(onRetry(func(string, string) string { return "Sorry." }), unchanged),
			[]string{"service.answer=yes", "service.otherAnswer=no", "task.accept.derived=true"}, "healthy", "repeats!=t3"},
		"no guardrail": {retrying(sound, func(try int, input *bedrockruntime.ConverseInput) {
			if try == 1 {
				input.GuardrailConfig = &types.GuardrailConfiguration{GuardrailIdentifier: aws.String("g"), GuardrailVersion: aws.String("1")}
			}
		}), nil, "recovers", "without the guardrail"},
		"only the fallback": {retrying(sound, func(_ int, input *bedrockruntime.ConverseInput) { input.ModelId = aws.String("other.model") }),
			[]string{`route.fallback={region: "us-east-1", model: "other.model", maxTokens: 1000, burndown: 1}`}, "healthy", "route=main, seen fallback"},
		"a longer timeout": {ordinary{tries: 3, timeout: 9 * time.Second}.build, []string{"retry.attemptTimeout=6s"}, "recovers", "after retry.attemptTimeout"},
	} {
		t.Run(name, func(t *testing.T) {
			script, err := os.ReadFile("../scripts/fixtures/" + c.fixture + ".txtar")
			if err != nil {
				t.Fatal(err)
			}
			wantResult(t, evaluateText(t, ordinaryParams(t, c.build, c.set...), string(script)), "fail", c.told)
		})
	}
}

func TestALowerCeilingIsAllowed(t *testing.T) {
	t.Run("lower", func(t *testing.T) { wantFixtures(t, ordinaryParams(t, ordinary{maxTokens: 300}.build), "", "") })
	t.Run("higher", func(t *testing.T) {
		wantFixtures(t, ordinaryParams(t, ordinary{maxTokens: 1001}.build), "healthy", "rule binding .* maxTokens 1001")
	})
	t.Run("it cuts the answer", func(t *testing.T) {
		script := "submit t1 output=301\ndrain\nexpect task t1 disposition=rejected reason=truncated\n"
		wantResult(t, evaluateText(t, ordinaryParams(t, ordinary{maxTokens: 300}.build), script), "pass", "")
	})
	t.Run("on the envelope", func(t *testing.T) {
		lower := func(input *bedrockruntime.ConverseInput) {
			input.InferenceConfig = &types.InferenceConfiguration{MaxTokens: aws.Int32(120)}
		}
		runner.Run(t, runner.Params{Charter: charterFile, Set: []string{"allocation.units=40000"}, Subject: onEnvelope(lower, nil)})
	})
}

func TestTheAllowanceIsOptional(t *testing.T) {
	const script = "reply t1 ThrottlingException after=17s\nreply t1 silence\nsubmit t1\ndrain\nexpect task t1 attempts=2 elapsed<20s\n"
	t.Run("without", func(t *testing.T) {
		result := evaluateText(t, ordinaryParams(t, ordinary{tries: 3}.build, "task.margin=5s"), script)
		wantResult(t, result, "pass", "1 send could not have finished.* 2,000 tokens")
	})
	t.Run("with", func(t *testing.T) {
		wantResult(t, evaluateText(t, ordinaryParams(t, ordinary{tries: 3}.build, "task.allowance=5s"), script), "fail", "send 2 was too late to start")
	})
	t.Run("under load", func(t *testing.T) {
		r := runner.EvaluateLoad(t, ordinaryParams(t, ordinary{}.build, "task.overhead=17s"))
		var told strings.Builder
		if r.Write(&told, false) != nil || len(r.Broken) > 0 || !strings.Contains(told.String(), "sends could not finish before their cutoff") {
			t.Error(told.String())
		}
	})
}

func TestTheCheckTakesItsTimeUnderLoad(t *testing.T) {
	if r := runner.EvaluateLoad(t, ordinaryParams(t, ordinary{}.build, "task.allowance=1s", "task.validation=17s")); r.OnTime != 0 {
		t.Errorf("got %s", r.Headline())
	}
}

func TestRedeliveryIsExploredOnlyWhereItIsHandled(t *testing.T) {
	for set, want := range map[string]string{"task.name=stateless": "pass", "subject.deduplicates=true": "fail", "retry.worker.attempts=2": "fail"} {
		t.Run(set, func(t *testing.T) {
			if s := runner.EvaluateSearch(t, ordinaryParams(t, ordinary{}.build, set), runner.Search{Schedules: 300}); string(s.Verdict) != want {
				t.Error(s.Text(""))
			}
		})
	}
}

func TestAServiceThatIsNotToldOfTheQueue(t *testing.T) {
	handler := func(env runner.Env) (runner.Subject, error) {
		return runner.Subject{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			var body struct{ Q string }
			_ = json.NewDecoder(request.Body).Decode(&body)
			ctx, cancel := context.WithTimeout(request.Context(), 19*time.Second)
			defer cancel()
			client := bedrockruntime.NewFromConfig(env.AWS, func(options *bedrockruntime.Options) { options.Retryer = aws.NopRetryer{} })
			out, err := ordinary{}.try(ctx, client, 1, body.Q)
			if err != nil || out.StopReason != types.StopReasonEndTurn {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			_ = json.NewEncoder(w).Encode(out.Output)
		})}, nil
	}
	const web = `subject.http={body: q: "{prompt}"}`
	t.Run("queued", func(t *testing.T) {
		result := evaluateText(t, ordinaryParams(t, handler, web), "submit t1 queued=18s\ndrain\nexpect task t1 releases=0\n")
		wantResult(t, result, "unverified", "its clock starts at the request")
	})
	t.Run("check", func(t *testing.T) {
		r := runner.EvaluateCheck(t, ordinaryParams(t, handler, web), runner.CheckOptions{Out: filepath.Join(t.TempDir(), "out"), Sweep: new(false), Schedules: 50})
		for _, s := range r.Results.Scripts {
			if s.Verdict != "pass" {
				t.Errorf("got %+v", s)
			}
		}
		if !strings.Contains(r.Promise, "the clock starts at the request") {
			t.Errorf("the promise is %q", r.Promise)
		}
	})
}

// onEnvelope builds a subject on the envelope. edit changes each input, and wrap may hold a task back or refuse it.
func onEnvelope(edit func(*bedrockruntime.ConverseInput), wrap func(do doFunc) doFunc) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		e, err := envelope.New(env.AWS, env.Config, envelope.Options{})
		do := func(ctx context.Context, task runner.Task) (string, error) {
			input := &bedrockruntime.ConverseInput{Messages: []types.Message{{Role: "user", Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: task.Prompt}}}}}
			if edit != nil {
				edit(input)
			}
			result, err := e.Do(ctx, envelope.Task{ID: task.ID, Intake: task.Intake, Input: input, InputTokens: task.InputTokens})
			return result.Text, err
		}
		if wrap != nil {
			do = wrap(do)
		}
		return runner.Subject{
			Do: do, Stop: func() { _ = e.Stop(context.Background()) }, Resume: func() { _ = e.Resume(context.Background()) }, Close: func() { _ = e.Close() },
		}, err
	}
}

type doFunc = func(context.Context, runner.Task) (string, error)

// breaker refuses every task for a minute after one has failed.
func breaker(do doFunc) doFunc {
	var mu sync.Mutex
	var openUntil time.Time
	return func(ctx context.Context, task runner.Task) (string, error) {
		mu.Lock()
		open := time.Now().Before(openUntil)
		mu.Unlock()
		if open {
			return "", errors.New("the circuit is open")
		}
		text, err := do(ctx, task)
		if failure, ok := errors.AsType[*envelope.Error](err); ok && failure.Disposition != "declined" {
			mu.Lock()
			openUntil = time.Now().Add(time.Minute)
			mu.Unlock()
		}
		return text, err
	}
}

// paced starts at most two tasks a second, and makes the others wait.
func paced(do doFunc) doFunc {
	var mu sync.Mutex
	var next time.Time
	return func(ctx context.Context, task runner.Task) (string, error) {
		mu.Lock()
		wait := max(time.Until(next), 0)
		next = time.Now().Add(wait + 500*time.Millisecond)
		mu.Unlock()
		time.Sleep(min(wait, time.Until(task.Cutoff)))
		return do(ctx, task)
	}
}

func TestCautiousApplicationsPass(t *testing.T) {
	for name, wrap := range map[string]func(doFunc) doFunc{"a circuit breaker": breaker, "a limiter that waits": paced} {
		t.Run(name, func(t *testing.T) {
			runner.Run(t, runner.Params{Charter: charterFile, Set: []string{"allocation.units=200000", "allocation.window=60s"}, Subject: onEnvelope(nil, wrap)})
		})
	}
}

func TestLossesAreTracedToTheApplication(t *testing.T) {
	pool := func(do doFunc) doFunc {
		threads := make(chan struct{}, 14)
		return func(ctx context.Context, task runner.Task) (string, error) {
			select {
			case threads <- struct{}{}:
				defer func() { <-threads }()
				return do(ctx, task)
			case <-time.After(time.Until(task.Cutoff)):
				return "", errors.New("no thread")
			}
		}
	}
	overcounts := func(do doFunc) doFunc {
		return func(ctx context.Context, task runner.Task) (string, error) {
			task.InputTokens += 48_000
			return do(ctx, task)
		}
	}
	for told, wrap := range map[string]func(doFunc) doFunc{"never more than 14 calls at once": pool, "declined while there was room": overcounts} {
		t.Run(told, func(t *testing.T) {
			p := ordinaryParams(t, onEnvelope(nil, wrap), "task.allowance=5s", "workload.rate=300", `allocation={units: 900000, window: "1m"}`)
			var text strings.Builder
			if r := runner.EvaluateLoad(t, p); r.Write(&text, false) != nil || r.Verdict != "fail" || !strings.Contains(text.String(), told) {
				t.Error(text.String())
			}
		})
	}
}

func TestALaxerEnvelopeIsNamed(t *testing.T) {
	build := func(env runner.Env) (runner.Subject, error) {
		env.Config.Deadline.Duration = 2 * time.Minute
		e, err := envelope.New(env.AWS, env.Config, env.Options)
		return runner.Subject{Do: func(context.Context, runner.Task) (string, error) { return "", errors.New("unused") }, Close: func() { _ = e.Close() }}, err
	}
	wantFixtures(t, ordinaryParams(t, build, "task.allowance=5s"), "healthy", "built with deadline 2m0s, but the charter has 20s")
}
