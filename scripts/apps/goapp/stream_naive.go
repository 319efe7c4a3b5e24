package goapp

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
)

// ChatNaively takes the end of the loop for the end of the answer, starts again after
// any error, and keeps no deadline. Do not copy it.
func ChatNaively(ctx context.Context, client *bedrockruntime.Client, question string, write func(string)) (err error) {
	for range 3 {
		err = streamOnce(ctx, client, question, write)
		if err == nil {
			break
		}
	}
	return err
}

func streamOnce(ctx context.Context, client *bedrockruntime.Client, question string, write func(string)) error {
	out, err := client.ConverseStream(ctx, &bedrockruntime.ConverseStreamInput{
		ModelId:         aws.String("us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
		InferenceConfig: &types.InferenceConfiguration{MaxTokens: aws.Int32(1000)},
		Messages:        userSays(question),
	})
	if err != nil {
		return err
	}
	for event := range out.GetStream().Events() {
		if piece, ok := event.(*types.ConverseStreamOutputMemberContentBlockDelta); ok {
			write(piece.Value.Delta.(*types.ContentBlockDeltaMemberText).Value)
		}
	}
	return out.GetStream().Close()
}
