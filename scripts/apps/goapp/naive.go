package goapp

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
)

// SummariseNaively retries on top of the SDK's own retries, keeps no deadline or
// allocation, and returns whatever text comes back. Do not copy it.
func SummariseNaively(ctx context.Context, client *bedrockruntime.Client, document string) (text string, err error) {
	for range 3 {
		var out *bedrockruntime.ConverseOutput
		out, err = client.Converse(ctx, &bedrockruntime.ConverseInput{
			ModelId:         aws.String("us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
			InferenceConfig: &types.InferenceConfiguration{MaxTokens: aws.Int32(1000)},
			Messages:        userSays(document),
		})
		if err == nil {
			return out.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value, nil
		}
		time.Sleep(time.Second)
	}
	return "", err
}
