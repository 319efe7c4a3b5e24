package runner_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// blocks gives the content of one call, from the task's prompt and the text of the last reply.
type blocks func(prompt, reply string) []types.ContentBlock

func words(text string) types.ContentBlock { return &types.ContentBlockMemberText{Value: text} }

func justPrompt(prompt, _ string) []types.ContentBlock { return []types.ContentBlock{words(prompt)} }

// chain makes one call after another, with no retry, and releases the last reply.
func chain(calls ...blocks) func(runner.Env) (runner.Subject, error) {
	return func(env runner.Env) (runner.Subject, error) {
		client := bedrockruntime.NewFromConfig(env.AWS, func(options *bedrockruntime.Options) { options.Retryer = aws.NopRetryer{} })
		return runner.Subject{Do: func(ctx context.Context, task runner.Task) (reply string, err error) {
			for _, content := range calls {
				out, err := client.Converse(ctx, &bedrockruntime.ConverseInput{
					ModelId: aws.String("a.model"), InferenceConfig: &types.InferenceConfiguration{MaxTokens: &env.Charter.Route.MaxTokens},
					Messages: []types.Message{{Role: "user", Content: content(task.Prompt, reply)}},
				})
				if err != nil {
					return "", err
				}
				reply = out.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value
			}
			return reply, nil
		}}, nil
	}
}

func TestATrimmedPromptCostsWhatIsLeft(t *testing.T) {
	trim := func(prompt, _ string) []types.ContentBlock { return justPrompt(prompt[:min(len(prompt), 4000)], "") }
	const script = "submit long input=20000 output=1\nsubmit short input=700 output=1\ndrain\nexpect attempt long.1 usage=1005\nexpect attempt short.1 usage=705\n"
	wantResult(t, evaluateText(t, ordinaryParams(t, chain(trim)), script), "pass", "")
}

func TestAnEarlierReplyCostsItsOwnSize(t *testing.T) {
	passOn := func(cut int) blocks {
		return func(prompt, reply string) []types.ContentBlock {
			return []types.ContentBlock{words(prompt), words(reply[:min(len(reply), cut)])}
		}
	}
	for name, c := range map[string]struct {
		set       []string
		cut, want int
	}{
		"the default answer":  {nil, 1e6, 3000},
		"cut short":           {nil, 2000, 500},
		"prose":               {[]string{"service.answer=This is a sentence. Here is one more."}, 1e6, 3000},
		"JSON with no marker": {[]string{`service.answer={"items": ["pears", "apples"]}`}, 1e6, 3000},
		"a label":             {[]string{"service.answer=spam"}, 1e6, 3000},
	} {
		t.Run(name, func(t *testing.T) {
			// The second call has the prompt's 100 tokens, and one of output.
			script := fmt.Sprintf("reply t1 ok output=3000\nreply t1 ok output=1\nsubmit t1 input=100\ndrain\nexpect attempt t1.2 usage>=%d usage<=%d\n", c.want+95, c.want+106)
			set := append([]string{"task.calls=2", "route.maxTokens=4000"}, c.set...)
			wantResult(t, evaluateText(t, ordinaryParams(t, chain(justPrompt, passOn(c.cut)), set...), script), "pass", "")
		})
	}
}

func TestAnotherTasksReplyCostsItsSize(t *testing.T) {
	const answer = "Sales rose in every region."
	history := chain(func(prompt, _ string) []types.ContentBlock {
		return []types.ContentBlock{words(answer), words(answer), words(prompt)}
	})
	params := ordinaryParams(t, history, "service.answer="+answer, "task.accept.pattern=^[A-Za-z .]+$")
	wantResult(t, evaluateText(t, params, "submit t1 input=100 output=900\ndrain\nexpect attempt t1.1 usage>=6400 usage<=6405\n"), "pass", "")
}

func TestCacheHitsFollowFromTheWire(t *testing.T) {
	point := &types.ContentBlockMemberCachePoint{Value: types.CachePointBlock{Type: "default"}}
	set := []string{
		"route.caching=true", `quotas.tpm={value: 400000, source: "assumed"}`, "workload.duration=10m",
		`workload.mix=[{name: "t", input: 1000, output: 100, cache: read: 20000}]`,
	}
	for name, c := range map[string]struct {
		content blocks
		hits    bool
	}{
		"the same instructions": {func(prompt, _ string) []types.ContentBlock {
			return []types.ContentBlock{words(strings.Repeat("Be brief. ", 200)), words(prompt + " Answer:"), point}
		}, true},
		"instructions of its own, as large as the reads": {func(prompt, _ string) []types.ContentBlock {
			return []types.ContentBlock{words(strings.Repeat("Be brief. ", 8000)), point, words(prompt)}
		}, true},
		"the time after the cache point": {func(prompt, _ string) []types.ContentBlock {
			return []types.ContentBlock{words(prompt), point, words(time.Now().String())}
		}, true},
		"the time between the two": {func(prompt, _ string) []types.ContentBlock {
			return []types.ContentBlock{words(prompt + time.Now().String()), point}
		}, false},
		"the time before it": {func(prompt, _ string) []types.ContentBlock {
			return []types.ContentBlock{words(time.Now().String()), words(prompt), point}
		}, false},
		"the prompt after it": {func(prompt, _ string) []types.ContentBlock {
			return []types.ContentBlock{words("Be brief."), point, words(prompt)}
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := runner.EvaluateLoad(t, ordinaryParams(t, chain(c.content), set...))
			read := r.Usage.CacheRead / int64(r.Usage.Sends)
			if (r.Verdict == verdict.Pass) != c.hits || (read > 19000) != c.hits || read > 20000 {
				t.Errorf("a send read %d tokens from the cache: %s", read, r.Headline())
			}
		})
	}
	t.Run("the stand-in", func(t *testing.T) {
		params := ordinaryParams(t, nil, append(set, `subject={kind: "envelope"}`, `allocation={units: 600000, window: "60s"}`)...)
		if r := runner.EvaluateLoad(t, params); r.Verdict != verdict.Pass || r.Usage.CacheWrite == 0 || r.Usage.CacheWrite > r.Usage.CacheRead/50 {
			t.Errorf("got %+v: %s", r.Usage, r.Headline())
		}
	})
}

func TestADocumentsSizeIsAskedFor(t *testing.T) {
	withPDF := chain(func(prompt, _ string) []types.ContentBlock {
		pdf := types.DocumentBlock{Name: aws.String("a"), Format: "pdf", Source: &types.DocumentSourceMemberBytes{Value: make([]byte, 100_000)}}
		return []types.ContentBlock{words(prompt), &types.ContentBlockMemberDocument{Value: pdf}}
	})
	const script = "submit t1 input=100 output=1\ndrain\n"
	t.Run("not declared", func(t *testing.T) {
		wantResult(t, evaluateText(t, ordinaryParams(t, withPDF), script+"expect total accepted=1\n"), "unverified", "set route.tokens.document")
	})
	t.Run("declared", func(t *testing.T) {
		wantResult(t, evaluateText(t, ordinaryParams(t, withPDF, "route.tokens.document=2700"), script+"expect attempt t1.1 usage=2805\n"), "pass", "")
	})
	t.Run("under load", func(t *testing.T) {
		if r := runner.EvaluateLoad(t, ordinaryParams(t, withPDF)); r.Verdict != verdict.Unverified {
			t.Errorf("got %s", r.Headline())
		}
	})
}

func TestScriptedRepliesUseTheQuota(t *testing.T) {
	const script = `reply big ok output=1000
submit big input=59000
drain
submit next
drain
advance 1m
submit later
drain
expect task big disposition=accepted
expect attempt next.1 cause=tpm
expect task later disposition=accepted
`
	wantResult(t, evaluateText(t, ordinaryParams(t, chain(justPrompt), `quotas.tpm={value: 45000, source: "assumed"}`), script), "pass", "")
}
