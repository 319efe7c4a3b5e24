// Command golang is a JSON-lines summariser on package envelope, for any charter.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/schema"
)

type message struct {
	Task, Prompt      string
	Input, DeadlineMs int64
	Stop              bool
}

var output sync.Mutex

func say(fields map[string]any) {
	output.Lock()
	defer output.Unlock()
	must(json.NewEncoder(os.Stdout).Encode(fields))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	cfg, err := config.LoadDefaultConfig(ctx)
	must(err)
	charter, err := schema.Load(os.Getenv("CUTOFF_CHARTER"))
	must(err)
	e, err := envelope.New(cfg, charter.Envelope(), envelope.Options{})
	must(err)

	say(map[string]any{"ready": true, "stop": true})
	for lines := json.NewDecoder(os.Stdin); lines.More(); {
		var m message
		must(lines.Decode(&m))
		if m.Stop {
			say(map[string]any{"stopped": e.Stop(ctx) == nil})
			continue
		}
		cutoff := time.Now().Add(time.Duration(m.DeadlineMs) * time.Millisecond)
		go summarise(ctx, e, m, cutoff.Add(-charter.Task.Deadline.Duration))
	}
}

func summarise(ctx context.Context, e *envelope.Envelope, m message, intake time.Time) {
	content := []types.ContentBlock{&types.ContentBlockMemberText{Value: m.Prompt}}
	input := &bedrockruntime.ConverseInput{Messages: []types.Message{{Role: types.ConversationRoleUser, Content: content}}}
	result, err := e.Do(ctx, envelope.Task{ID: m.Task, Intake: intake, Input: input, InputTokens: m.Input})
	say(map[string]any{"task": m.Task, "ok": err == nil, "text": result.Text, "reason": result.Reason})
}
