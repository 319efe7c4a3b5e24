package subject

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema/models"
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
// once for each of the charter's calls, by the charter's operation.
func EnvelopeTask(task Task, config *envelope.Config) envelope.Task {
	t := envelope.Task{ID: task.ID, Intake: task.Intake, InputTokens: task.InputTokens, Offline: task.Offline}
	operation := task.charter.Operation()
	if operation == wire.InvokeModel || operation == wire.InvokeStream {
		askByInvoke(&t, task.Prompt, task.charter.Route.Format(), config)
	} else {
		askByConverse(&t, task.Prompt, config)
	}
	if operation == wire.ConverseStream || operation == wire.InvokeStream {
		emit := task.Emit
		t.Emit = func(_ context.Context, text string) error {
			emit(text)
			return nil
		}
	}
	if task.checkTime > 0 || config.Accept.NeedsCheck {
		check := task.Check
		t.Check = func(ctx context.Context, answer envelope.Answer) error { return check(ctx, answer.Text) }
	}
	return t
}

func askByConverse(t *envelope.Task, prompt string, config *envelope.Config) {
	content := []types.ContentBlock{&types.ContentBlockMemberText{Value: prompt}}
	if config.Route.Caching {
		content = append(content,
			&types.ContentBlockMemberCachePoint{Value: types.CachePointBlock{Type: types.CachePointTypeDefault}})
	}
	input := &bedrockruntime.ConverseInput{Messages: []types.Message{{
		Role:    types.ConversationRoleUser,
		Content: content,
	}}}
	t.Input = input
	if tokens := t.InputTokens; config.Calls > 1 {
		t.Next = func(_ context.Context, previous envelope.Answer) (*bedrockruntime.ConverseInput, int64, error) {
			// The observer tells calls apart by their bodies.
			next := *input
			next.RequestMetadata = map[string]string{"call": strconv.Itoa(previous.Call + 1)}
			return &next, tokens, nil
		}
	}
}

func askByInvoke(t *envelope.Task, prompt string, format models.Format, config *envelope.Config) {
	body, _ := json.Marshal(bodyOf(prompt, format, config.Route.Caching)) // it is plain data
	t.Invoke = &bedrockruntime.InvokeModelInput{Body: body}
	tokens := t.InputTokens
	t.NextInvoke = func(_ context.Context, previous envelope.Answer) (*bedrockruntime.InvokeModelInput, int64, error) {
		metadata := fmt.Sprintf(`{"call":"%d"}`, previous.Call+1)
		return &bedrockruntime.InvokeModelInput{Body: body, RequestMetadata: &metadata}, tokens, nil
	}
}

// bodyOf leaves the ceiling to the envelope, but where the field tells the format.
func bodyOf(prompt string, format models.Format, caching bool) any {
	type object = map[string]any
	said := func(content any) []object { return []object{{"role": "user", "content": content}} }
	switch format {
	case models.Anthropic:
		block := object{"type": "text", "text": prompt}
		if caching {
			block["cache_control"] = object{"type": "ephemeral"}
		}
		return object{"anthropic_version": "bedrock-2023-05-31", "messages": said([]object{block})}
	case models.Nova:
		content := []object{{"text": prompt}}
		if caching {
			content = append(content, object{"cachePoint": object{"type": "default"}})
		}
		return object{"schemaVersion": "messages-v1", "messages": said(content)}
	case models.Llama:
		return object{"prompt": prompt, "max_gen_len": nil}
	case models.TitanEmbeddings:
		return object{"inputText": prompt}
	case models.CohereEmbeddings:
		return object{"texts": []string{prompt}, "input_type": "search_document"}
	}
	return object{"messages": said(prompt), "max_completion_tokens": nil}
}
