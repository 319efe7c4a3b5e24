package scripts_test

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/scripts/apps/goapp"
)

const streamingCharter = "apps/streaming/charter.cue"

func nodeModule(name string) []string {
	return []string{"node", "-e", "require.resolve('" + name + "')"}
}

func pythonModule(name string) []string {
	// Importing LiteLLM would fetch its price list.
	return []string{"python3", "-c", "import importlib.util, sys; sys.exit(not importlib.util.find_spec('" + name + "'))"}
}

func chatNaively(env runner.Env) (runner.Subject, error) {
	client := bedrockruntime.NewFromConfig(env.AWS)
	return runner.Subject{Do: func(ctx context.Context, task runner.Task) (string, error) {
		return "", goapp.ChatNaively(ctx, client, task.Prompt, task.Emit)
	}}, nil
}

func chat(env runner.Env) (runner.Subject, error) {
	e, err := envelope.New(env.AWS, env.Config, env.Options)
	return runner.Subject{
		Do: func(ctx context.Context, task runner.Task) (string, error) {
			return "", goapp.Chat(ctx, e, task.ID, task.Intake, task.Prompt, task.Emit)
		},
		Stop:  func() { _ = e.Stop(context.Background()) },
		Close: func() { _ = e.Close() },
	}, err
}

func streamingApp(command string) runner.Params {
	return runner.Params{Charter: streamingCharter, Set: []string{"subject.command=" + command}}
}

func TestStreamingApps(t *testing.T) {
	for _, app := range []struct {
		name             string
		naive, corrected runner.Params
		needs            []string
	}{
		{"go", runner.Params{Charter: streamingCharter, Subject: chatNaively}, runner.Params{Charter: streamingCharter, Subject: chat}, []string{"go", "version"}},
		{"boto3", streamingApp("python3 boto_naive.py"), streamingApp("python3 boto_corrected.py"), boto3},
		{"vercel", streamingApp("node vercel_naive.mjs"), streamingApp("node vercel_corrected.mjs"), nodeModule("ai")},
		{"anthropic", runner.Params{}, streamingApp("node anthropic_corrected.mjs"), nodeModule("@anthropic-ai/bedrock-sdk")},
	} {
		t.Run(app.name+"/corrected", func(t *testing.T) {
			need(t, app.needs)
			runner.Run(t, app.corrected)
		})
		if app.naive.Charter == "" {
			continue
		}
		t.Run(app.name+"/naive", func(t *testing.T) {
			need(t, app.needs)
			app.naive.Scripts = []string{"fixtures/healthy.txtar", "fixtures/broken-stream.txtar", "fixtures/slow-stream.txtar"}
			wantNaive(t, runner.Evaluate(t, app.naive), map[string]string{"broken-stream": "release", "slow-stream": "deadline"})
		})
	}
}

func TestClientsReadStreams(t *testing.T) {
	const python, node = "python3 testdata/clients/client.py ", "node testdata/clients/stream_clients.mjs "
	for _, c := range []struct {
		app   string
		needs []string
	}{
		{python + "litellm stream", pythonModule("litellm")},
		{python + "litellm-invoke stream", pythonModule("litellm")},
		{python + "anthropic stream", pythonModule("anthropic")},
		{node + "langchain", nodeModule("@langchain/aws")},
		{node + "vercel", nodeModule("ai")},
		{node + "anthropic", nodeModule("@anthropic-ai/bedrock-sdk")},
	} {
		t.Run(c.app, func(t *testing.T) {
			need(t, c.needs)
			runner.Run(t, runner.Params{
				Charter: "scenarios/charter.cue", Scripts: []string{"testdata/clients/streams.txtar"}, App: c.app,
				Set: []string{`subject={kind: "process", command: "unused", startup: "5m"}`},
			})
		})
	}
}
