package scripts_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/eventstream"

	"github.com/cutoff/cutoff/runner"
)

// These tests show what each AWS SDK makes of each way in which a stream can end.
// An outcome is "whole", "silent" for a loop that ends as if it were, or where an error came and which.

var sdkReaders = []struct {
	name, command string
	needs         []string
}{
	{"go", "", []string{"go", "version"}},
	{"boto3", "python3 testdata/clients/stream_sdk.py", boto3},
	{"js", "node testdata/clients/stream_sdk.mjs", jsSDK},
}

func goOutcome(ctx context.Context, cfg aws.Config, task, model, prompt string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	describe := func(where string, err error) string {
		if native, ok := errors.AsType[smithy.APIError](err); ok {
			return where + " " + strings.TrimPrefix(filepath.Ext(fmt.Sprintf("%T", native)), ".")
		}
		return where + " error"
	}
	out, err := bedrockruntime.NewFromConfig(cfg).ConverseStream(ctx, &bedrockruntime.ConverseStreamInput{ModelId: &model,
		Messages: []types.Message{{Role: "user", Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: prompt}}}}})
	if err != nil {
		return describe("call", err)
	}
	defer func() { _ = out.GetStream().Close() }()
	outcome, unknown := "silent", ""
	for event := range out.GetStream().Events() {
		switch event.(type) {
		case *types.ConverseStreamOutputMemberMessageStop:
			outcome = "whole"
		case *types.UnknownUnionMember:
			unknown = ", with an unknown member"
		}
		if task == "leaves" {
			return "left"
		}
	}
	if err := out.GetStream().Err(); err != nil {
		return describe("loop", err)
	}
	return outcome + unknown
}

func goReader(env runner.Env) (runner.Subject, error) {
	return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
		return goOutcome(ctx, env.AWS, task.ID, env.Config.Route.Model, task.Prompt), nil
	}}, nil
}

func TestHowSDKsTakeScriptedEnds(t *testing.T) {
	acts := []struct {
		task, reply string
		// want has the outcome for each SDK, and after a colon its sends, if there were several.
		want [3]string
	}{
		{"whole", "ok", [3]string{"whole", "whole", "whole"}},
		{"exception", "ok end=ThrottlingException", [3]string{"loop ThrottlingException", "loop EventStreamError throttlingException", "loop ThrottlingException"}},
		{"first-throttle", "ok firstToken=none end=ThrottlingException", [3]string{"loop ThrottlingException", "loop EventStreamError throttlingException", "call ThrottlingException:3"}},
		{"first-fault", "ok firstToken=none end=InternalServerException", [3]string{"loop InternalServerException", "loop EventStreamError internalServerException", "call InternalServerException"}},
		{"early", "ok end=early", [3]string{"silent", "silent", "silent"}},
		{"no-frames", "ok firstToken=none end=early", [3]string{"silent", "silent", "silent"}},
		{"reset", "ok after=1s end=reset", [3]string{"silent", "loop ProtocolError", "loop ERR_HTTP2_STREAM_ERROR"}},
		{"torn", "ok after=1s end=torn", [3]string{"silent", "silent", "loop Error"}},
		{"stall", "ok end=silence", [3]string{"loop error", "loop ReadTimeoutError", "silent"}},
		{"no-headers", "ok firstToken=none end=silence headers=late", [3]string{"call error", "call ReadTimeoutError:5", "call Error:3"}},
		{"dropped", "reset", [3]string{"call error:3", "call ConnectionClosedError:5", "call ERR_HTTP2_STREAM_ERROR"}},
		{"leaves", "ok firstToken=1s after=30s", [3]string{"left", "left", "left"}},
	}
	for i, sdk := range sdkReaders {
		t.Run(sdk.name, func(t *testing.T) {
			need(t, sdk.needs)
			script := "set task.deadline=1h\n"
			for _, act := range acts {
				outcome, sends, _ := strings.Cut(act.want[i], ":")
				script += fmt.Sprintf("reply %s %s times=any\nsubmit %[1]s\ndrain\nexpect task %[1]s 'text=%[3]s' attempts=%[4]s\n", act.task, act.reply, outcome, cmp.Or(sends, "1"))
			}
			// Only the JavaScript SDK leaves the stream open.
			script += "timeline leaves\n" + map[bool]string{true: "! ", false: ""}[sdk.name == "js"] + "stdout 'hangs up'\n"
			p := runner.Params{Charter: "faults/charter.cue", Scripts: []string{filepath.Join(t.TempDir(), "ends.txtar")}, App: sdk.command}
			if err := os.WriteFile(p.Scripts[0], []byte(script), 0o600); err != nil {
				t.Fatal(err)
			}
			if sdk.command == "" {
				p.Subject = goReader
			}
			// The readers break rules on purpose, so only the script's own lines count.
			result := runner.Evaluate(t, p)[0]
			for _, problem := range result.Problems {
				if problem.Line > 0 {
					t.Errorf("%s: %s", problem.Command, problem.Message)
				}
			}
			if len(result.Sends) != len(acts) {
				t.Errorf("%d tasks were sent:\n%s", len(result.Sends), runner.Details(result))
			}
		})
	}
}

func frame(messageType, name, payload string) string {
	var b bytes.Buffer
	_ = eventstream.NewEncoder().Encode(&b, eventstream.Message{Payload: []byte(payload), Headers: eventstream.Headers{
		{Name: ":" + messageType + "-type", Value: eventstream.StringValue(name)},
		{Name: ":content-type", Value: eventstream.StringValue("application/json")},
		{Name: ":message-type", Value: eventstream.StringValue(messageType)},
	}})
	return b.String()
}

// TestHowSDKsTakeOtherEnds has those that no script can ask for, on a server of its own.
func TestHowSDKsTakeOtherEnds(t *testing.T) {
	stop := frame("event", "messageStop", `{"stopReason": "end_turn"}`)
	acts := map[string]struct {
		frames string
		want   [3]string
	}{
		"capitalised":       {frame("exception", "ThrottlingException", `{"message": "no"}`), [3]string{"loop ThrottlingException", "loop EventStreamError", "loop Error"}},
		"unknown-exception": {frame("exception", "novelException", `{"message": "no"}`), [3]string{"loop GenericAPIError", "loop EventStreamError", "loop Error"}},
		"bad-checksum":      {strings.Replace(stop, "end", "and", 1), [3]string{"loop error", "loop ChecksumMismatch", "loop Error"}},
		"unknown-event":     {frame("event", "novel", `{}`) + stop, [3]string{"whole, with an unknown member", "whole", "whole"}},
		"closed":            {"", [3]string{"silent", "loop ProtocolError", "silent"}},
	}
	type connectionKey struct{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		frames := acts[strings.Split(r.URL.Path, "/")[2]].frames
		_, _ = io.WriteString(w, frame("event", "messageStart", `{"role": "assistant"}`)+frames)
		if frames == "" {
			// The second flush returns only once the first is on the wire.
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, frame("event", "contentBlockStop", `{"contentBlockIndex": 0}`))
			w.(http.Flusher).Flush()
			_ = r.Context().Value(connectionKey{}).(*net.TCPConn).CloseWrite()
		}
	}))
	server.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, c)
	}
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()

	for i, sdk := range sdkReaders {
		t.Run(sdk.name, func(t *testing.T) {
			need(t, sdk.needs)
			var tasks string
			outcomes := map[string]string{}
			cfg := aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, HTTPClient: server.Client(), Credentials: credentials.NewStaticCredentialsProvider("fake", "fake", "")}
			for name := range acts {
				tasks += fmt.Sprintf(`{"task": %q, "model": %[1]q, "prompt": "Hello"}`+"\n", name)
				if sdk.command == "" {
					outcomes[name] = goOutcome(t.Context(), cfg, name, name, "Hello")
				}
			}
			if words := strings.Fields(sdk.command); len(words) > 0 {
				command := exec.Command(words[0], words[1:]...)
				command.Stdin = strings.NewReader(tasks)
				command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AWS_ENDPOINT_URL=" + server.URL, "AWS_EC2_METADATA_DISABLED=true",
					"AWS_REGION=us-east-1", "AWS_DEFAULT_REGION=us-east-1", "AWS_ACCESS_KEY_ID=fake", "AWS_SECRET_ACCESS_KEY=fake"}
				out, err := command.Output()
				if err != nil {
					t.Fatal(err)
				}
				for line := range bytes.Lines(out) {
					var answer struct{ Task, Text string }
					_ = json.Unmarshal(line, &answer)
					outcomes[answer.Task] = answer.Text
				}
			}
			for name, act := range acts {
				if outcomes[name] != act.want[i] {
					t.Errorf("%s: got %q, want %q", name, outcomes[name], act.want[i])
				}
			}
		})
	}
}
