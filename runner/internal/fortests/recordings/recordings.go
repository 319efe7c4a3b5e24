// Package recordings reads real replies of streams and InvokeModel, from public test recordings.
package recordings

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/aws/smithy-go/eventstream"
)

// Recording is one reply.
type Recording struct {
	Operation, Model string
	Status           int
	Headers          map[string]string
	Body             []byte
}

// All skips the test if there are no samples.
func All(t *testing.T) (all []Recording) {
	samples := os.Getenv("CUTOFF_SAMPLES")
	if samples == "" {
		t.Skip("CUTOFF_SAMPLES is not set")
	}
	for _, name := range []string{"stream_responses.jsonl", "invoke_responses.jsonl"} {
		data, err := os.ReadFile(filepath.Join(samples, name))
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			var r Recording
			if err := json.Unmarshal(line, &r); err != nil {
				t.Fatal(err)
			}
			all = append(all, r)
		}
	}
	return all
}

// Frame is one event of a stream.
type Frame struct {
	// Headers has each name, in order.
	Headers []string
	Event   string
	// JSON is the event's own or, for a chunk, the model's.
	JSON []byte
}

// Frames decodes a whole stream.
func Frames(t *testing.T, body []byte) (frames []Frame) {
	for rest := bytes.NewReader(body); rest.Len() > 0; {
		message, err := eventstream.NewDecoder().Decode(rest, nil)
		if err != nil {
			t.Fatal(err)
		}
		f := Frame{Event: message.Headers.Get(":event-type").String(), JSON: message.Payload}
		for _, header := range message.Headers {
			f.Headers = append(f.Headers, header.Name)
		}
		if f.Event == "chunk" {
			var chunk struct{ Bytes []byte }
			if err := json.Unmarshal(f.JSON, &chunk); err != nil {
				t.Fatal(err)
			}
			f.JSON = chunk.Bytes
		}
		frames = append(frames, f)
	}
	return frames
}
