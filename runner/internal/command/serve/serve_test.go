package serve_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/runner/internal/command/serve"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema"
)

// start returns a server's URL, and a function that ends it and gives its log.
func start(t *testing.T, replies []*bedrock.Reply, set ...string) (string, func() string) {
	charter, err := schema.Load("../../../../scripts/scenarios/charter.cue")
	if err == nil {
		charter, err = charter.Set(append(set, "service.latency.base=0s")...)
	}
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var log bytes.Buffer
	urls, ended := make(chan string, 1), make(chan error, 1)
	go func() {
		defer close(urls)
		ended <- serve.Run(ctx, serve.Options{Charter: charter, Address: "localhost:0", Replies: replies, Log: &log}, func(url string) error {
			urls <- url
			return nil
		})
	}()
	t.Cleanup(cancel)
	return <-urls, func() string {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
		return log.String()
	}
}

func client(url string, http2 bool) *bedrockruntime.Client {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	cfg := baseline.Config()
	cfg.BaseEndpoint, cfg.RetryMaxAttempts, cfg.HTTPClient = &url, 1, &http.Client{Transport: &http.Transport{Protocols: protocols}}
	return bedrockruntime.NewFromConfig(cfg)
}

func TestBothProtocolsOnOnePort(t *testing.T) {
	url, end := start(t, []*bedrock.Reply{{Task: "*", Kind: "ModelNotReadyException", Times: 1}, {Task: "*", Kind: "reset", Times: 2}})
	input := baseline.Input("a canary prompt")
	input.ModelId = aws.String("arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/abc123")

	_, err := client(url, true).Converse(t.Context(), input)
	if _, typed := errors.AsType[*types.ModelNotReadyException](err); !typed {
		t.Errorf("got %v, want the scripted error", err)
	}
	for _, http2 := range []bool{false, true} {
		if _, err := client(url, http2).Converse(t.Context(), input); err == nil {
			t.Error("the scripted reset got a reply")
		}
	}
	for _, http2 := range []bool{false, true} {
		out, err := client(url, http2).Converse(t.Context(), input)
		if err != nil || out.StopReason != "end_turn" || *out.Usage.InputTokens != 11 || *out.Usage.TotalTokens != 111 {
			t.Fatalf("got %+v, %v", out, err)
		}
		count, err := client(url, http2).CountTokens(t.Context(), &bedrockruntime.CountTokensInput{
			ModelId: aws.String("a.model"), Input: &types.CountTokensInputMemberConverse{Value: types.ConverseTokensRequest{Messages: input.Messages}}})
		if err != nil || *count.InputTokens != 11 {
			t.Fatalf("got %+v, %v", count, err)
		}
	}

	log, sends := end(), 0
	if _, err := wire.Read("log", strings.NewReader(log), func(e *wire.Event, _ int) error {
		if e.Kind == wire.Sent && e.Request.Model == *input.ModelId && e.Request.Region == "us-east-1" {
			sends++
		}
		return nil
	}); err != nil || sends != 5 || strings.Contains(log, "canary") {
		t.Errorf("%d sends and error %v in the log, want 5 and no prompt:\n%s", sends, err, log)
	}
}

func TestQuotas(t *testing.T) {
	// Each request holds 1,001 tokens, and settles at 1 + 100 × 5.
	for set, want := range map[string]struct {
		served  int
		message string
	}{
		`quotas.tpm={value: 2100, source: "assumed"}`:   {3, "Too many tokens, please"},
		`quotas.tpm={value: 0, source: "applied"}`:      {0, "Too many tokens per day"},
		`quotas.rpm={value: 2, source: "assumed"}`:      {2, "Too many requests"},
		`quotas.daily={value: 1600, source: "assumed"}`: {2, "Too many tokens per day"},
	} {
		url, _ := start(t, nil, set)
		for served := 0; ; served++ {
			_, err := client(url, false).Converse(t.Context(), baseline.Input("hi"))
			if err == nil && served < 9 {
				continue
			}
			if throttle, typed := errors.AsType[*types.ThrottlingException](err); !typed || served != want.served || !strings.HasPrefix(*throttle.Message, want.message) {
				t.Errorf("%s: served %d and then %v, want %+v", set, served, err, want)
			}
			break
		}
	}
}

func TestCacheReadsAreFree(t *testing.T) {
	url, _ := start(t, nil, `quotas.tpm={value: 13000, source: "assumed"}`)
	input := baseline.Input("hi")
	input.System = []types.SystemContentBlock{
		&types.SystemContentBlockMemberText{Value: strings.Repeat("four", 10000)},
		&types.SystemContentBlockMemberCachePoint{Value: types.CachePointBlock{Type: "default"}},
	}
	for i, want := range [][2]int32{{10000, 0}, {0, 10000}, {0, 10000}} {
		out, err := client(url, false).Converse(t.Context(), input)
		if err != nil {
			t.Fatalf("request %d: %v", i+1, err)
		}
		if u := out.Usage; [2]int32{aws.ToInt32(u.CacheWriteInputTokens), aws.ToInt32(u.CacheReadInputTokens)} != want || *u.InputTokens != 8 {
			t.Errorf("request %d: usage %d in, %v written, %v read; want %v", i+1, *u.InputTokens, aws.ToInt32(u.CacheWriteInputTokens), aws.ToInt32(u.CacheReadInputTokens), want)
		}
	}
	input.System[0] = &types.SystemContentBlockMemberText{Value: strings.Repeat("else", 10000)}
	if _, err := client(url, false).Converse(t.Context(), input); err == nil {
		t.Error("a second prefix was written with no room in the quota")
	}
}

func TestRefusals(t *testing.T) {
	base, _ := start(t, nil)
	const message = `"messages": [{"role": "user", "content": [{"text": "hi"}]}]`
	for _, c := range []struct{ operation, body, want string }{
		{"converse", `{`, "not a JSON object"},
		{"converse", `{}`, "must start with a user message"},
		{"converse", strings.Repeat("[", 100000), "not a JSON object"},
		{"converse", `{"messages": [{"role": "robot", "content": [{"text": "hi"}]}]}`, "role"},
		{"converse", `{"messages": [{"role": "user", "content": [{"text": ""}]}]}`, "blank"},
		{"converse", `{"messages": [{"role": "user", "content": "hi"}]}`, "content field"},
		{"converse", `{` + message + `, "inferenceConfig": {"maxTokens": -1}}`, "maxTokens"},
		{"converse", `{` + message + `, "inferenceConfig": {"temperature": 2}}`, "temperature"},
		{"converse", `{` + message + `, "serviceTier": {"type": "gold"}}`, "serviceTier"},
		{"converse", `{` + message + `, "requestMetadata": {"a": "<b>"}}`, "requestMetadata"},
		{"converse", strings.Repeat(" ", bedrock.MaxBody+1), "limit of 25 MiB"},
		{"count-tokens", `{"input": {"invokeModel": {}}}`, "input.converse"},
		{"invoke-with-bidirectional-stream", `{}`, "does not model a bidirectional stream"},
		{"invoke", `{"inputText": "hi"}`, "format is not known"},
		{"invoke", `[`, "not a JSON object"},
	} {
		request, err := http.NewRequest(http.MethodPost, base+"/model/"+url.PathEscape("a.b:0")+"/"+c.operation, strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Expect", "100-continue")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if response.StatusCode != http.StatusBadRequest || !strings.HasPrefix(response.Header.Get("X-Amzn-Errortype"), "ValidationException:") || !strings.Contains(string(body), c.want) {
			t.Errorf("%s %.60s: %d %s, want a ValidationException about %s", c.operation, c.body, response.StatusCode, body, c.want)
		}
	}
	if _, err := bedrock.Listen("0.0.0.0:0", nil); err == nil {
		t.Error("it listened beyond loopback")
	}
}
