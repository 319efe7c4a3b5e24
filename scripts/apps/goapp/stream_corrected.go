package goapp

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/cutoff/cutoff/envelope"
)

// Chat gives write each piece of the answer as it comes. The pieces are a whole answer only if it returns nil.
func Chat(ctx context.Context, e *envelope.Envelope, id string, intake time.Time, question string, write func(string)) error {
	_, err := e.Do(ctx, envelope.Task{
		ID:     id,
		Intake: intake,
		Input:  &bedrockruntime.ConverseInput{Messages: userSays(question)},
		Emit: func(_ context.Context, text string) error {
			write(text)
			return nil
		},
	})
	return err
}
