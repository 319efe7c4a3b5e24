package envelope_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
)

const exported = `{"revision": "r1", "deadline": "15s", "allowance": "6s", "validation": "2s", "margin": "1s", "calls": 1,
	"accept": {"stopReasons": ["end_turn"]},
	"route": {"region": "us-east-1", "model": "a.model:0", "maxTokens": 1000, "burndown": 5, "tier": "default", "caching": false},
	"retry": {"maxAttempts": 3, "sdk": {"mode": "standard", "attempts": 1}, "linger": "1m",
		"app": {"attempts": 3, "backoff": "1s", "jitter": "none"},
		"gateway": {"attempts": 1, "backoff": "1s", "jitter": "none", "guarded": false},
		"worker": {"attempts": 1, "backoff": "1s", "jitter": "none"}},
	"allocation": {"queue": 0}}`

const goodBody = `{"output": {"message": {"role": "assistant", "content": [{"text": "Fine."}]}}, "stopReason": "end_turn", "usage": {"inputTokens": 20, "outputTokens": 10, "totalTokens": 30}}`

func respond(status int, body string, headers ...string) (*http.Response, error) {
	response := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body)), ContentLength: -1}
	for i := 0; i < len(headers); i += 2 {
		response.Header.Set(headers[i], headers[i+1])
	}
	return response, nil
}

func throttle(headers ...string) (*http.Response, error) {
	return respond(429, `{"message": "secret detail"}`, append(headers, "X-Amzn-Errortype", "ThrottlingException")...)
}

// bench is an Envelope on a transport that the test supplies, with its ledger in memory.
type bench struct {
	aws     aws.Config
	config  envelope.Config
	options envelope.Options
	// serve gets the number of the request, from 1.
	serve  func(n int, r *http.Request) (*http.Response, error)
	refuse func(ledger.Event) error

	mu     sync.Mutex
	sends  int
	events []ledger.Event
}

func newBench(t *testing.T) *bench {
	config, err := envelope.ParseConfig([]byte(exported))
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{config: config, serve: func(int, *http.Request) (*http.Response, error) { return respond(200, goodBody) }}
	b.aws = aws.Config{Region: "us-east-1", HTTPClient: b, Credentials: credentials.NewStaticCredentialsProvider("fake", "fake", ""), BaseEndpoint: aws.String("https://test.invalid")}
	b.options.Ledger = b
	return b
}

func (b *bench) open(t *testing.T) *envelope.Envelope {
	e, err := envelope.New(b.aws, b.config, b.options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func (b *bench) Do(r *http.Request) (*http.Response, error) {
	b.mu.Lock()
	b.sends++
	n := b.sends
	b.mu.Unlock()
	return b.serve(n, r)
}

func (b *bench) Append(e ledger.Event) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refuse != nil && b.refuse(e) != nil {
		return b.refuse(e)
	}
	b.events = append(b.events, e)
	return nil
}

func (b *bench) all(kind ledger.Kind) (events []ledger.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.events {
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

func task(id string, blocks ...types.ContentBlock) envelope.Task {
	if len(blocks) == 0 {
		blocks = append(blocks, &types.ContentBlockMemberText{Value: "A document."})
	}
	return envelope.Task{ID: id, Intake: time.Now(), Input: &bedrockruntime.ConverseInput{Messages: []types.Message{{Role: "user", Content: blocks}}}}
}

func wantEnding(t *testing.T, e *envelope.Envelope, task envelope.Task, want string) error {
	t.Helper()
	result, err := e.Do(t.Context(), task)
	if got := strings.TrimSpace(fmt.Sprint(result.Disposition, " ", result.Reason)); got != want {
		t.Errorf("task %s ended %q, want %q: %v", task.ID, got, want, err)
	}
	if (err == nil) != (result.Text != "") {
		t.Errorf("task %s has text %q beside error %v", task.ID, result.Text, err)
	}
	return err
}

func bubble(t *testing.T, f func(*testing.T, *bench)) {
	synctest.Test(t, func(t *testing.T) { f(t, newBench(t)) })
}

func TestConfigHasNoDefaults(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                "deadline must be above 0s",
		exported + exported: "more text follows",
		strings.Replace(exported, `"queue": 0`, `"unit": 5`, 1):         `unknown field "unit"`,
		strings.Replace(exported, `{`, `{"offlineDeadline": "14s",`, 1): "offlineDeadline",
		strings.Replace(exported, `"burndown": 5,`, ``, 1):              "route.burndown",
		strings.Replace(exported, `"queue": 0`, `"window": "1m"`, 1):    "allocation.units",
	} {
		if _, err := envelope.ParseConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one with %q", err, want)
		}
	}
	b := newBench(t)
	b.aws.Region = "eu-west-1"
	if _, err := envelope.New(b.aws, b.config, b.options); err == nil {
		t.Error("an AWS configuration for another Region was taken")
	}
}

func TestUnboundTasksAreNeverSent(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.config.Allocation.Units = new(int64(1e6))
		e := b.open(t)
		for name, change := range map[string]func(*bedrockruntime.ConverseInput){
			"model": func(in *bedrockruntime.ConverseInput) { in.ModelId = aws.String("other") },
			"ceiling": func(in *bedrockruntime.ConverseInput) {
				in.InferenceConfig = &types.InferenceConfiguration{MaxTokens: aws.Int32(1001)}
			},
			"tier": func(in *bedrockruntime.ConverseInput) { in.ServiceTier = &types.ServiceTier{Type: "flex"} },
			"caching": func(in *bedrockruntime.ConverseInput) {
				in.Messages[0].Content[0] = &types.ContentBlockMemberCachePoint{}
			},
			"image": func(in *bedrockruntime.ConverseInput) { in.Messages[0].Content[0] = &types.ContentBlockMemberImage{} },
		} {
			unbound := task(name)
			change(unbound.Input)
			_ = wantEnding(t, e, unbound, "declined binding")
		}
		_ = wantEnding(t, e, envelope.Task{ID: "no intake", Input: task("").Input}, "declined error")
		_ = wantEnding(t, e, task(""), "declined error")

		b.config.Accept.NeedsCheck = true
		_ = wantEnding(t, b.open(t), task("no check"), "declined binding")
		b.config.Accept.NeedsCheck, b.options.Authority = false, func(context.Context) error { return errors.New("expired") }
		_ = wantEnding(t, b.open(t), task("no authority"), "declined binding")
		if b.sends != 0 {
			t.Errorf("%d sends", b.sends)
		}
	})
}

func TestInputTokensAreLabelled(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.options.CountTokensModel = "base.model"
		b.serve = func(n int, r *http.Request) (*http.Response, error) {
			switch {
			case r.URL.Path != "/model/base.model/count-tokens":
				return respond(200, goodBody)
			case n == 2:
				return respond(200, `{"inputTokens": 77}`)
			}
			<-r.Context().Done()
			return nil, r.Context().Err()
		}
		e, declared := b.open(t), task("declared")
		declared.InputTokens = 5
		for _, task := range []envelope.Task{declared, task("counted"), task("estimated", &types.ContentBlockMemberText{Value: strings.Repeat("word ", 300) + "12日本"})} {
			_ = wantEnding(t, e, task, "accepted")
		}
		var got []string
		for _, event := range b.all(ledger.Dispatch) {
			got = append(got, fmt.Sprint(event.Request.InputSource, " ", event.Request.InputTokens, " ", event.Request.Reserved))
		}
		if want := "[declared 5 5005 counted 77 5077 estimated 583 5583]"; fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	})
}

func TestHostRetrySettingsAreReplaced(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.aws.RetryMaxAttempts, b.aws.Retryer = 9, func() aws.Retryer { return retry.NewAdaptiveMode() }
		b.config.Retry.MaxAttempts, b.config.Retry.App.Attempts = 9, 1
		b.serve = func(int, *http.Request) (*http.Response, error) { return throttle() }
		err := wantEnding(t, b.open(t), task("t"), "unavailable attempts")
		if _, typed := errors.AsType[*types.ThrottlingException](err); !typed || b.sends != 1 {
			t.Errorf("%d sends and error %v, want one typed throttle", b.sends, err)
		}
	})
}

func TestDelaysThatAreAskedFor(t *testing.T) {
	for _, c := range []struct {
		header, value string
		want          time.Duration
	}{
		{"Retry-After", "3", 3 * time.Second},
		{"Retry-After", "Sat, 01 Jan 2000 00:00:04 GMT", 4 * time.Second},
		{"X-Amz-Retry-After", "5500", 5500 * time.Millisecond},
		{"Retry-After", "soon", time.Second},
		{"Retry-After", "-5", time.Second},
		{"Retry-After", "1e30", 0},
	} {
		bubble(t, func(t *testing.T, b *bench) {
			b.serve = func(n int, _ *http.Request) (*http.Response, error) {
				if n == 1 {
					return throttle(c.header, c.value)
				}
				return respond(200, goodBody)
			}
			start := time.Now()
			result, _ := b.open(t).Do(t.Context(), task("t"))
			if took := time.Since(start); took != c.want || (result.Disposition == ledger.Expired) != (c.want == 0) {
				t.Errorf("%s: %s: %s after %v, want %v", c.header, c.value, result.Disposition, took, c.want)
			}
		})
	}
}

// The envelope draws the SDK layer's waits itself, so that a seed repeats them.
func TestSDKWaitsFollowTheSDK(t *testing.T) {
	for status, cause := range map[int]error{429: &types.ThrottlingException{}, 503: &types.ServiceUnavailableException{}} {
		bubble(t, func(t *testing.T, b *bench) {
			b.options.Seed, b.config.Deadline.Duration = 1, time.Hour
			b.config.Retry.MaxAttempts, b.config.Retry.SDK.Attempts, b.config.Retry.App.Attempts = 8, 8, 1
			b.serve = func(int, *http.Request) (*http.Response, error) {
				if status == 429 {
					return throttle()
				}
				return respond(status, `{}`)
			}
			const tasks = 120
			for i := range tasks {
				_, _ = b.open(t).Do(t.Context(), task(fmt.Sprint(i)))
			}
			waits := b.all(ledger.Retry)
			for attempt := 1; attempt < 8; attempt++ {
				var sum, longest, sdkLongest time.Duration
				for i := attempt - 1; i < len(waits); i += 7 {
					sum, longest = sum+waits[i].Wait, max(longest, waits[i].Wait)
				}
				for range 2000 {
					wait, _ := retry.NewStandard().RetryDelay(attempt, cause)
					sdkLongest = max(sdkLongest, wait)
				}
				mean, top := float64(sum/tasks)/float64(sdkLongest), float64(longest)/float64(sdkLongest)
				if len(waits) != 7*tasks || mean < 0.4 || mean > 0.6 || top < 0.9 || top > 1.02 {
					t.Errorf("status %d, wait %d: mean %.2f and top %.2f of the SDK's longest, want it uniform", status, attempt, mean, top)
				}
			}
		})
	}
}

func TestStopWhileCredentialsAreSlow(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.aws.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			time.Sleep(2 * time.Second)
			return aws.Credentials{AccessKeyID: "fake", SecretAccessKey: "fake"}, nil
		})
		e := b.open(t)
		time.AfterFunc(time.Second, func() { _ = errors.Join(e.Stop(t.Context()), e.Resume(t.Context())) })
		_ = wantEnding(t, e, task("t"), "declined stop")
		time.Sleep(time.Minute)
		if b.sends != 0 {
			t.Error("the task was sent after Stop")
		}
	})
}

func TestOverlappingAttemptsSendWholeBodies(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.config.Retry.SDK.Attempts, b.config.Retry.AttemptTimeout.Duration = 2, time.Second
		whole := make(chan bool, 2)
		b.serve = func(n int, r *http.Request) (*http.Response, error) {
			if n == 1 {
				time.Sleep(5 * time.Second)
			}
			body, err := io.ReadAll(r.Body)
			whole <- err == nil && int64(len(body)) == r.ContentLength
			return respond(200, goodBody)
		}
		_ = wantEnding(t, b.open(t), task("t"), "accepted")
		if first, second := <-whole, <-whole; !first || !second {
			t.Error("an attempt sent part of its body")
		}
		synctest.Wait()
		if late := b.all(ledger.Reply)[1]; late.Attempt != 1 || !late.Response.Late || late.Response.Usage.Units != 70 {
			t.Errorf("the late reply was recorded as %+v", late.Response)
		}
	})
}

func TestUnusualRepliesKeepTheirHold(t *testing.T) {
	for body, want := range map[string]string{
		`{}`:         "rejected content",
		`{"output":`: "unavailable error",
		strings.Replace(goodBody, `"outputTokens": 10,`, ``, 1): "accepted",
	} {
		bubble(t, func(t *testing.T, b *bench) {
			b.config.Allocation.Units = new(int64(9000))
			b.serve = func(int, *http.Request) (*http.Response, error) { return respond(200, body) }
			e := b.open(t)
			_ = wantEnding(t, e, task("first"), want)
			_ = wantEnding(t, e, task("second"), "declined allocation")
		})
	}
}

func TestOverrunIsSpentInFull(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.config.Allocation.Units = new(int64(20000))
		b.serve = func(int, *http.Request) (*http.Response, error) {
			return respond(200, strings.Replace(goodBody, `"inputTokens": 20`, `"inputTokens": 9000, "cacheWriteInputTokens": 9000, "cacheReadInputTokens": 7`, 1))
		}
		e := b.open(t)
		_ = wantEnding(t, e, task("first"), "accepted")
		_ = wantEnding(t, e, task("second"), "declined allocation")
		if units := b.all(ledger.Reply)[0].Response.Usage.Units; units != 18050 {
			t.Errorf("%d units, want 18050", units)
		}
	})
}

func TestLedgerFailureStopsDispatchAndRelease(t *testing.T) {
	for kind, sends := range map[ledger.Kind]int{ledger.Dispatch: 0, ledger.Release: 1} {
		bubble(t, func(t *testing.T, b *bench) {
			full := errors.New("disk full")
			b.refuse = func(e ledger.Event) error { return map[bool]error{true: full}[e.Kind == kind] }
			if result, err := b.open(t).Do(t.Context(), task("t")); !errors.Is(err, full) || result.Text != "" || b.sends != sends {
				t.Errorf("%s refused: %d sends, text %q, error %v", kind, b.sends, result.Text, err)
			}
		})
	}
}

func TestCheckAndRedelivery(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		e, checked := b.open(t), task("panics")
		checked.Check = func(context.Context, envelope.Answer) error { panic("boom") }
		_ = wantEnding(t, e, checked, "rejected content")

		_ = wantEnding(t, e, task("twice"), "accepted")
		if err := wantEnding(t, e, task("twice"), "accepted"); !errors.Is(err, envelope.ErrAlreadyReleased) || b.sends != 2 {
			t.Errorf("%d sends and error %v, want no second release", b.sends, err)
		}
	})
}

// A goroutine left behind would end the bubble with a panic.
func TestCloseAndCancelLeaveNothingBehind(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.serve = func(_ int, r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}
		e := b.open(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if result, err := e.Do(ctx, task("canceled")); result.Reason != ledger.ReasonCanceled || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%+v, %v", result, err)
		}
		time.AfterFunc(time.Second, func() { _ = e.Close() })
		_ = wantEnding(t, e, task("closed"), "stopped stop")
		_ = wantEnding(t, e, task("afterwards"), "declined stop")
	})
}

func TestMemoryDoesNotGrowWithTasks(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.options.Ledger, b.config.Allocation.Units, b.config.Allocation.Window.Duration = nil, new(int64(1e9)), time.Minute
		b.config.OfflineDeadline.Duration = 24 * time.Hour
		e, next := b.open(t), 0
		// It outlasts the test, and must not keep the later tasks with it.
		_ = wantEnding(t, e, offline(task("offline")), "accepted")
		heapAfter := func(tasks int) int64 {
			for range tasks {
				next++
				_ = wantEnding(t, e, task(fmt.Sprint(next)), "accepted")
				time.Sleep(time.Second)
			}
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		const tasks = 4000
		before := heapAfter(200)
		if grown := heapAfter(tasks) - before; grown > 32*tasks {
			t.Errorf("the heap grew by %d bytes over %d tasks", grown, tasks)
		}
	})
}
