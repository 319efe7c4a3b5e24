package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
)

// streamer is a sound streaming application on the bare SDK, but for its one fault.
type streamer struct {
	fault   string
	client  *bedrockruntime.Client
	stopped atomic.Bool
	open    atomic.Int32
}

var (
	errEarly      = errors.New("the stream ended early")
	worthRetrying = []string{"ThrottlingException", "ServiceUnavailableException"}
	streamerSets  = []string{"allocation.units=null", "allocation.concurrency=4", "task.firstToken=3s", "retry.app.backoff=100ms"}
)

func streamerWith(fault string) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		env.AWS.RetryMaxAttempts = 1
		s := &streamer{fault: fault, client: bedrockruntime.NewFromConfig(env.AWS)}
		return runner.Subject{Do: s.do, Stop: func() { s.stopped.Store(true) }}, nil
	}
}

func (s *streamer) do(ctx context.Context, task runner.Task) (said string, err error) {
	if s.fault != "no limit on a drip" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, task.Cutoff.Add(-3*time.Second))
		defer cancel()
	}
	buffers := strings.HasPrefix(s.fault, "buffers")
	if s.fault == "buffers behind a greeting" {
		task.Emit("Thinking...")
	}
	err = errGaveUp
	for try := 1; try <= 3 && time.Until(task.Cutoff) > 9*time.Second && !s.stopped.Load(); try++ {
		if s.fault != "buffers and keeps a failed stream's text" {
			said = ""
		}
		err = s.attempt(ctx, task.Prompt, func(text string) {
			switch {
			case s.fault == "drops blank pieces" && strings.TrimSpace(text) == "":
				return
			case s.fault == "drops accents":
				text = strings.ReplaceAll(text, "é", "")
			}
			said += text
			if !buffers {
				task.Emit(text)
			}
		})
		mayRepeat := buffers || s.fault == "retries after text" || s.fault == "retries after a retry's text" && try == 2
		if native, ok := errors.AsType[smithy.APIError](err); !ok || !slices.Contains(worthRetrying, native.ErrorCode()) || said != "" && !mayRepeat {
			break
		}
		if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && reply.Response.Header.Get("Retry-After") != "" {
			break
		}
	}
	if err == nil {
		err = task.Check(ctx, said)
	}
	if err == nil && s.stopped.Load() {
		err = errGaveUp
	}
	return said, err
}

func (s *streamer) attempt(ctx context.Context, prompt string, write func(string)) error {
	defer s.open.Add(-1)
	if s.open.Add(1) > 4 {
		return errGaveUp
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	idle := time.AfterFunc(time.Hour, cancel)
	defer idle.Stop()
	input, began := baseline.Input(prompt), time.Now()
	out, err := s.client.ConverseStream(ctx, &bedrockruntime.ConverseStreamInput{ModelId: input.ModelId, InferenceConfig: input.InferenceConfig, Messages: input.Messages})
	if err != nil {
		return err
	}
	defer func() { _ = out.GetStream().Close() }()
	var stop types.StopReason
	for event := range out.GetStream().Events() {
		idle.Reset(map[bool]time.Duration{true: 2 * time.Second, false: time.Hour}[s.fault == "short read timeout"])
		if s.stopped.Load() && s.fault != "text after Stop" {
			return errGaveUp
		}
		switch event := event.(type) {
		case *types.ConverseStreamOutputMemberContentBlockDelta:
			write(event.Value.Delta.(*types.ContentBlockDeltaMemberText).Value)
		case *types.ConverseStreamOutputMemberMessageStop:
			stop = event.Value.StopReason
		}
	}
	err = out.GetStream().Err()
	switch {
	case err != nil && ctx.Err() == nil && (s.fault == "swallows an exception" || s.fault == "swallows an exception after a pause" && time.Since(began) > 2*time.Second):
		return nil
	case err != nil:
		return err
	case stop == "" && s.fault != "takes the loop's end for the answer's":
		return errEarly
	case stop != "" && stop != types.StopReasonEndTurn && stop != types.StopReasonStopSequence:
		return errGaveUp
	}
	return nil
}

func streamerParams(fault string, set ...string) runner.Params {
	return runner.Params{Charter: charterFile, Set: append(append([]string{"retry.app.attempts=3"}, streamerSets...), set...), Subject: streamerWith(fault)}
}

func TestStreamFixturesCatchFaults(t *testing.T) {
	for _, c := range []struct {
		fault, fixture, told string
		set                  []string
	}{
		{"takes the loop's end for the answer's", "broken-stream", "task early .* ended early.*task cut .* got reset.*task torn", nil},
		{"swallows an exception", "broken-stream", "task throttled .* got ThrottlingException in mid-stream", nil},
		{"retries after text", "broken-stream", "the text of send 2 went to the caller after that of send 1", nil},
		{"retries after text", "broken-stream", "the text of send 2 went to the caller after that of send 1", []string{"service.answer=Yes"}},
		{"buffers and keeps a failed stream's text", "broken-stream", "the released text is from send 1", nil},
		{"buffers and keeps a failed stream's text", "broken-stream", "begins the answer twice", []string{"service.answer=Very good"}},
		{"drops blank pieces", "broken-stream", "task newline .* lost, changed or repeated", nil},
		{"drops accents", "broken-stream", "task newline .* lost, changed or repeated", nil},
		{"buffers", "healthy", "wanted disposition=accepted, seen late", nil},
		{"buffers behind a greeting", "healthy", "wanted disposition=accepted, seen late", nil},
		{"short read timeout", "slow-stream", "task paused disposition=accepted", nil},
		{"no limit on a drip", "slow-stream", "rule deadline .* task drip .* text went to the caller", nil},
		{"", "slow-stream", "silent for 3s, and retry.idleTimeout is 2s", []string{"retry.idleTimeout=2s"}},
		{"text after Stop", "stop-retry", "rule stop .* text from send 1 went to the caller", nil},
	} {
		t.Run(c.fault, func(t *testing.T) {
			p := streamerParams(c.fault, c.set...)
			p.Scripts = []string{"../scripts/fixtures/" + c.fixture + ".txtar"}
			wantResult(t, runner.Evaluate(t, p)[0], "fail", c.told)
		})
	}
}

func TestSoundStreamersPass(t *testing.T) {
	for fault, set := range map[string]string{"short read timeout": "retry.idleTimeout=2s", "buffers": "task.firstToken=null"} {
		t.Run(fault, func(t *testing.T) {
			p := streamerParams(fault, set)
			p.Scripts = []string{"../scripts/fixtures/broken-stream.txtar", "../scripts/fixtures/slow-stream.txtar"}
			runner.Run(t, p)
		})
	}
}

func TestExploreFindsStreamFaultsThatFixturesMiss(t *testing.T) {
	for _, fault := range []string{"", "swallows an exception after a pause", "retries after a retry's text"} {
		t.Run(fault, func(t *testing.T) {
			p := streamerParams(fault, "retry.maxAttempts=3")
			p.Set = append(p.Set, `waive={"stop-retry": "It waits for no retry."}`)
			for _, result := range runner.Evaluate(t, p) {
				if result.Verdict != "pass" {
					t.Errorf("%s:\n%s", result.Name, runner.Details(result))
				}
			}
			summary := runner.EvaluateSearch(t, p, runner.Search{Schedules: 1500, Without: []string{"order"}})
			if f := summary.Failure; fault == "" && summary.Verdict != "pass" || fault != "" && (f == nil || f.Check != "release" || !f.Repeats) {
				t.Error(summary.Text(""))
			}
		})
	}
}

func TestLoadBoundsTheFirstToken(t *testing.T) {
	// The first token takes 1s and 1ms for each of 1,000 input tokens, and the whole reply 2s more.
	set := []string{
		"allocation.units=null", `service.latency={base: "1s", perInputToken: "1ms", perOutputToken: "20ms"}`, "objective.onTime=0.5", "task.validation=0s",
		`workload={rate: 10, duration: "5m", mix: [{name: "all", input: 1000, output: 100}]}`, "service.refill=sliding",
	}
	for limit, onTime := range map[string]float64{"2100ms": 1, "2s": 0} {
		t.Run(limit, func(t *testing.T) {
			r := runner.EvaluateLoad(t, runner.Params{Charter: charterFile, Set: append(set, "task.firstToken="+limit)})
			if r.OnTime != onTime || r.FirstToken.P50.Round(50*time.Millisecond) != 2*time.Second || r.TaskTime.P50.Round(50*time.Millisecond) != 4*time.Second ||
				r.Losses["first-token"] != r.Tasks-r.Accepted() || r.Tasks == 0 {
				t.Errorf("%+v", r.Figures)
			}
		})
	}
}

// relaying is an HTTP service around the sound streamer. It writes each piece, and then one of two endings.
func relaying(contentType, piece, whole, failed string) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		env.AWS.RetryMaxAttempts = 1
		s := &streamer{client: bedrockruntime.NewFromConfig(env.AWS)}
		return runner.Subject{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Content-Type", contentType)
			var all string
			err := s.attempt(r.Context(), string(body), func(text string) {
				all += text
				_, _ = fmt.Fprintf(w, piece, text)
				if whole != "unflushed" {
					w.(http.Flusher).Flush()
				}
			})
			switch {
			case err == nil:
				_, _ = io.WriteString(w, strings.ReplaceAll(whole, "$ALL", all))
			case failed == "abort":
				panic(http.ErrAbortHandler)
			default:
				_, _ = io.WriteString(w, failed)
			}
		})}, nil
	}
}

func TestFormatsOfAStreamedResponse(t *testing.T) {
	const sse, openAI = "text/event-stream; charset=utf-8", `data: {"choices": [{"delta": {"content": %q}}]}` + "\n\n"
	const vercel = `data: {"type": "reasoning-delta", "delta": "Hm"}` + "\n\n" + `data: {"type": "text-delta", "delta": %q}` + "\n\n"
	const script = `reply t1 ok firstToken=1s after=4s
reply t2 ok end=early
submit t1 t2
drain
expect task t1 firstToken=1s 'text=This is the whole answer. [cutoff-reply:t1:1]'
expect task t2 releases=0
`
	const looksWhole = "rule release is broken by task t2"
	for _, c := range []struct{ name, contentType, piece, whole, failed, stream, told string }{
		{"OpenAI", sse, openAI, "data: [DONE]\n\n", `data: {"error": {"message": "no"}}` + "\n\n", "", ""},
		{"OpenAI that just ends", sse, openAI, "data: [DONE]\n\n", "", "", looksWhole},
		{"a client that demands the end", sse, openAI, "data: [DONE]\n\n", "", `{done: "[DONE]"}`, ""},
		{"Vercel", sse, vercel, "", `data: {"type": "error", "errorText": "no"}` + "\n\n", "", ""},
		{"Vercel's finish", sse, vercel, "", `data: {"type": "finish", "finishReason": "other"}` + "\n\n", "", looksWhole},
		{"bare data", sse, ": ping\r\n\r\ndata: %s\r\n\r\n", "event: done\ndata: bye\n\n", "event: error\ndata: no\n\n", "", ""},
		{"an error that is never dispatched", sse, "data: %s\n\n", "", "event: error\ndata: no\n", "", looksWhole},
		{"an error with no data", sse, "data: %s\n\n", "", "event: error\n\n", "", looksWhole},
		{"its own word for an error", sse, "data: %s\n\n", "", "data: [ERROR] no\n\n", `{failure: "[ERROR]"}`, ""},
		{"the whole text again, when done", sse, openAI, `data: {"done": true, "text": "$ALL"}` + "\n\n", "data: {\"error\": 1}\n\n", "", ""},
		{"JSON lines", "application/x-ndjson", `{"token": %q}` + "\n", `{"ok": true}`, `{"ok": false}`, "", ""},
		{"its own fields", "application/json", `{"a": {"b": %q}, "problem": null}` + "\n", "", `{"problem": 1}`, `{text: "a.b", failure: "problem"}`, ""},
		{"chunks", "text/plain", "%s", "", "abort", "", ""},
		{"chunks that end in words", "text/plain", "%s", "", "Error!", "", looksWhole},
		{"an end that is sent whatever happens", sse, openAI, "data: [DONE]\n\n", "data: [DONE]\n\nevent: error\n\n", "", looksWhole},
		{"no flush", sse, openAI, "unflushed", "abort", "", "wanted firstToken=1s, seen 4s"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := runner.Params{Subject: relaying(c.contentType, c.piece, c.whole, c.failed), Set: []string{"allocation.units=null"}}
			if c.stream != "" {
				p.Set = append(p.Set, `subject={kind: "go", http: stream: `+c.stream+`}`)
			}
			wantResult(t, evaluateText(t, p, script), map[bool]string{true: "pass", false: "fail"}[c.told == ""], c.told)
		})
	}
}

func TestEventsOfAnUnknownFormAreUnverified(t *testing.T) {
	const script = "submit t1\ndrain\nreply t2 ok end=early\nsubmit t2\nrequire sent\n"
	for piece, whole := range map[string]string{
		`data: {"answer": %q}` + "\n\n": "",
		"%s":                            "",
		`data: {"type": "part", "content": %q}` + "\n\n": `data: {"text": "This is the whole answer."}` + "\n\n",
	} {
		t.Run(piece, func(t *testing.T) {
			p := runner.Params{Subject: relaying("text/event-stream", piece, whole, `data: {"oops": 1}`+"\n\n")}
			wantResult(t, evaluateText(t, p, script), "unverified", "say where they are in subject.http.stream.text")
		})
	}
}

func TestPiecesThatTheWireCannotShow(t *testing.T) {
	const pause = "reply t1 ok firstToken=100ms pause=5s after=6s\nsubmit t1\nrequire sent\n"
	for _, c := range []struct {
		name, script, told string
		do                 func(context.Context, *streamer, runner.Task) error
	}{
		{"a retry beside a stream that was left open", pause, "begins the answer twice", func(ctx context.Context, s *streamer, task runner.Task) error {
			first := sync.OnceFunc(func() { task.Emit("This ") })
			go func() { _ = s.attempt(ctx, task.Prompt, func(string) { first() }) }()
			time.Sleep(time.Second)
			return s.attempt(ctx, task.Prompt, task.Emit)
		}},
		{"a last piece that is never flushed", pause, "lost, changed or repeated a piece", func(ctx context.Context, s *streamer, task runner.Task) error {
			var held string
			return s.attempt(ctx, task.Prompt, func(text string) {
				task.Emit(held)
				held = text
			})
		}},
		{"a first piece that is lost", pause, "lost, changed or repeated", func(ctx context.Context, s *streamer, task runner.Task) error {
			return s.attempt(ctx, task.Prompt, func(text string) { task.Emit(strings.TrimPrefix(text, "This ")) })
		}},
		{"a last piece that is repeated", pause, "lost, changed or repeated", func(ctx context.Context, s *streamer, task runner.Task) error {
			var last string
			defer func() { task.Emit(last) }()
			return s.attempt(ctx, task.Prompt, func(text string) {
				last = text
				task.Emit(text)
			})
		}},
		{"pieces that are trimmed", pause, "lost, changed or repeated", func(ctx context.Context, s *streamer, task runner.Task) error {
			return s.attempt(ctx, task.Prompt, func(text string) { task.Emit(strings.TrimSpace(text)) })
		}},
		{"all the text so far, each time", pause, "lost, changed or repeated", func(ctx context.Context, s *streamer, task runner.Task) error {
			var all string
			return s.attempt(ctx, task.Prompt, func(text string) {
				all += text
				task.Emit(all)
			})
		}},
		{"JSON's escapes", "reply t1 ok text=$AWKWARD_ANSWER\nsubmit t1\ndrain\nexpect task t1 disposition=accepted\n", "", func(ctx context.Context, s *streamer, task runner.Task) error {
			escapes := strings.NewReplacer("\n", `\n`, "é", `\u00e9`)
			return s.attempt(ctx, task.Prompt, func(text string) { task.Emit(escapes.Replace(text)) })
		}},
		{"its own words between two tries", "reply t1 ok end=early\nsubmit t1\nrequire sent\n", "", func(ctx context.Context, s *streamer, task runner.Task) error {
			_ = s.attempt(ctx, task.Prompt, func(string) {})
			task.Emit("The answer is taking longer. ")
			return s.attempt(ctx, task.Prompt, task.Emit)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := runner.Params{Set: []string{"allocation.units=null"}, Subject: func(env runner.Env) (runner.Subject, error) {
				s := &streamer{client: bedrockruntime.NewFromConfig(env.AWS)}
				return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) { return "", c.do(ctx, s, task) }}, nil
			}}
			wantResult(t, evaluateText(t, p, c.script), map[bool]string{true: "pass", false: "fail"}[c.told == ""], c.told)
		})
	}
}

func TestBadShapesAreRefused(t *testing.T) {
	for line, told := range map[string]string{
		"ok end=erly": "did you mean early", "ok firstToken=none": "needs end=", "reset pause=1s": "does not apply",
		"ok after=2s firstToken=1s pause=2s": "come to 3s", "ok end=early message=x": "does not apply",
	} {
		t.Run(line, func(t *testing.T) {
			wantResult(t, evaluateText(t, runner.Params{}, "reply t1 "+line+"\nsubmit t1\nrequire sent\n"), "invalid", told)
		})
	}
}
