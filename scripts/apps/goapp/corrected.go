// Package goapp is a document summariser and a streaming chat, each written twice: as it often is, and on package envelope.
package goapp

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
)

// Summarise leaves the deadline, the retries, the allocation and Stop to the envelope.
// intake is when the request first entered the system.
func Summarise(
	ctx context.Context, e *envelope.Envelope, id string, intake time.Time, document string,
) (string, error) {
	result, err := e.Do(ctx, envelope.Task{ID: id, Intake: intake, Input: &bedrockruntime.ConverseInput{
		System:   []types.SystemContentBlock{&types.SystemContentBlockMemberText{Value: "Summarise the document."}},
		Messages: userSays(document),
	}})
	return result.Text, err
}

func userSays(text string) []types.Message {
	content := []types.ContentBlock{&types.ContentBlockMemberText{Value: text}}
	return []types.Message{{Role: types.ConversationRoleUser, Content: content}}
}
