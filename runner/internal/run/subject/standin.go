package subject

import (
	"context"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
)

// StandIn is package envelope, configured from the charter, with nothing around it.
func StandIn(env Env) (Subject, error) {
	e, err := envelope.New(env.AWS, env.Config, env.Options)
	if err != nil {
		return Subject{}, err
	}
	// The memory store cannot fail, and a ledger's failure is reported by its owner.
	return Subject{
		Do: func(ctx context.Context, task Task) (string, error) {
			result, err := e.Do(ctx, EnvelopeTask(task, &env.Config))
			return result.Text, err
		},
		Stop:   func() { _ = e.Stop(context.Background()) },
		Resume: func() { _ = e.Resume(context.Background()) },
		Close:  func() { _ = e.Close() },
	}, nil
}

// EnvelopeTask is the plainest envelope task for a prompt: one user message, sent
// once for each of the charter's calls.
func EnvelopeTask(task Task, config *envelope.Config) envelope.Task {
	content := []types.ContentBlock{&types.ContentBlockMemberText{Value: task.Prompt}}
	if config.Route.Caching {
		content = append(content,
			&types.ContentBlockMemberCachePoint{Value: types.CachePointBlock{Type: types.CachePointTypeDefault}})
	}
	input := &bedrockruntime.ConverseInput{Messages: []types.Message{{
		Role:    types.ConversationRoleUser,
		Content: content,
	}}}

	t := envelope.Task{
		ID:          task.ID,
		Intake:      task.Intake,
		Input:       input,
		InputTokens: task.InputTokens,
		Offline:     task.Offline,
	}
	if task.checkTime > 0 || config.Accept.NeedsCheck {
		check := task.Check
		t.Check = func(ctx context.Context, answer envelope.Answer) error { return check(ctx, answer.Text) }
	}
	if tokens := task.InputTokens; config.Calls > 1 {
		t.Next = func(_ context.Context, previous envelope.Answer) (*bedrockruntime.ConverseInput, int64, error) {
			// The observer tells calls apart by their bodies.
			next := *input
			next.RequestMetadata = map[string]string{"call": strconv.Itoa(previous.Call + 1)}
			return &next, tokens, nil
		}
	}
	return t
}
