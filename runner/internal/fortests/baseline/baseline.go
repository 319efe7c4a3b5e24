// Package baseline is the floor that benchmarks are set beside: a bare Converse
// call, in a goroutine of its own, on a transport that does nothing.
package baseline

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
)

const reply = `{"output":{"message":{"role":"assistant","content":[{"text":"This is the whole answer."}]}},"stopReason":"end_turn",` +
	`"usage":{"inputTokens":2000,"outputTokens":600,"totalTokens":2600},"metrics":{"latencyMs":1000}}`

type transport struct{ reply string }

func (t transport) Do(*http.Request) (*http.Response, error) {
	return &http.Response{
		StatusCode:    http.StatusOK,
		Header:        http.Header{},
		Body:          io.NopCloser(strings.NewReader(t.reply)),
		ContentLength: int64(len(t.reply)),
	}, nil
}

// Config reaches only the transport that does nothing.
func Config() aws.Config { return Replying(reply) }

// Replying is [Config] with another body for every reply.
func Replying(reply string) aws.Config {
	return aws.Config{
		Region: "us-east-1", BaseEndpoint: aws.String("https://bedrock-runtime.invalid"), HTTPClient: transport{reply},
		Credentials: credentials.NewStaticCredentialsProvider("fake", "fake", ""),
	}
}

// Input is a request with one message.
func Input(prompt string) *bedrockruntime.ConverseInput {
	return &bedrockruntime.ConverseInput{
		ModelId:         aws.String("us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
		InferenceConfig: &types.InferenceConfiguration{MaxTokens: aws.Int32(1000)},
		Messages: []types.Message{{
			Role:    types.ConversationRoleUser,
			Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: prompt}},
		}},
	}
}

// Bare returns a function that makes one bare call.
func Bare(prompt string) func() error {
	client := bedrockruntime.NewFromConfig(Config())
	input := Input(prompt)
	return func() error {
		_, err := client.Converse(context.Background(), input)
		return err
	}
}

// BareStream returns a function that makes one bare ConverseStream call, and reads its frames.
func BareStream(prompt, frames string) func() error {
	client := bedrockruntime.NewFromConfig(Replying(frames))
	plain := Input(prompt)
	input := &bedrockruntime.ConverseStreamInput{
		ModelId: plain.ModelId, InferenceConfig: plain.InferenceConfig, Messages: plain.Messages,
	}
	return func() error {
		out, err := client.ConverseStream(context.Background(), input)
		if err != nil {
			return err
		}
		for range out.GetStream().Events() {
			// Reading them is the work.
		}
		return out.GetStream().Close()
	}
}

// Time makes n calls one after another, each in its own goroutine. Call it
// outside a bubble, where the clock is real, and with GOMAXPROCS=1.
func Time(n int, call func() error) (time.Duration, error) {
	results := make(chan error)
	start := time.Now()
	for range n {
		go func() { results <- call() }()
		if err := <-results; err != nil {
			return 0, err
		}
	}
	return time.Since(start), nil
}
