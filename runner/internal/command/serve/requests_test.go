package serve_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
)

const claude = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"

// saying is a request of one message.
func saying(blocks, more string) string {
	return `{"messages": [{"role": "user", "content": [` + blocks + `]}]` + more + `}`
}

func TestWhatIsRefused(t *testing.T) {
	const hello = `{"text": "hello"}`
	server, _ := start(t, nil, "quotas=null")
	for name, c := range map[string]struct{ model, operation, body, want string }{
		"a leading assistant turn": {claude, "converse", `{"messages": [{"role": "assistant", "content": [{"text": "hi"}]}, {"role": "user", "content": [{"text": "hi"}]}]}`, ""},
		"a text of one newline":    {claude, "converse", saying(hello+`, {"text": "\n"}`, ""), ""},
		"a tool's empty result":    {claude, "converse", saying(`{"toolResult": {"toolUseId": "a", "content": [{"text": ""}]}}`, ""), ""},
		"counting for a base ID":   {"zai.glm-4.7-flash", "count-tokens", `{"input": {"converse": ` + saying(hello, "") + `}}`, ""},
		"an empty text":            {claude, "converse", saying(`{"text": ""}`, ""), "is blank"},
		"no tools":                 {claude, "converse", saying(hello, `, "toolConfig": {"tools": []}`), "toolConfig.tools"},
		"a bad tool name":          {claude, "converse", saying(hello, `, "toolConfig": {"tools": [{"toolSpec": {"name": "get weather"}}]}`), "toolSpec.name"},
		"counting for a profile":   {claude, "count-tokens", `{"input": {"converse": ` + saying(hello, "") + `}}`, "base model's ID"},
	} {
		status, reply := post(t, server, c.model, c.operation, strings.NewReader(c.body))
		if (status == http.StatusOK) != (c.want == "") || !strings.Contains(string(reply), c.want) {
			t.Errorf("%s: got %d %s", name, status, reply)
		}
	}
}

func TestWhatIsCounted(t *testing.T) {
	picture := func(width, height int) string {
		var file bytes.Buffer
		if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, width, height))); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf(`{"image": {"format": "png", "source": {"bytes": %q}}}`, base64.StdEncoding.EncodeToString(file.Bytes()))
	}
	document := func(format string) string {
		return fmt.Sprintf(`{"document": {"format": %q, "source": {"bytes": %q}}}`, format, base64.StdEncoding.EncodeToString(make([]byte, 4000)))
	}
	const tools = `, "toolConfig": {"tools": [{"toolSpec": {"name": "look"}}]}`
	known, _ := start(t, nil, "quotas=null", "route.model="+claude, "route.tokens.document=2700")
	stated, _ := start(t, nil, "quotas=null", "route.model="+claude, "route.tokens={request: 0, tools: 2000, image: 90}")
	for name, c := range map[string]struct {
		server, body string
		want         float64
	}{
		"an image":         {known, saying(picture(560, 280), ""), 7 + 20*10},
		"a large image":    {known, saying(picture(4000, 3000), ""), 7 + 1600},
		"a text document":  {known, saying(document("txt"), ""), 7 + 1000},
		"a declared PDF":   {known, saying(document("pdf"), ""), 7 + 2700},
		"tools":            {known, saying(`{"text": "word"}`, tools), 7 + 1 + 490 + 5},
		"declared tools":   {stated, saying(`{"text": "word"}`, tools), 1 + 2000 + 5},
		"a declared image": {stated, saying(picture(560, 280), ""), 90},
	} {
		if got := counted(t, c.server, claude, []byte(c.body)); got != c.want {
			t.Errorf("%s: got %v tokens, want %v", name, got, c.want)
		}
	}
}

func TestABearerTokenNamesNoRegion(t *testing.T) {
	const fallback = `route.fallback={region: "eu-west-1", model: %q, maxTokens: 1000, burndown: 1, quotas: rpm: {value: 1, source: "assumed"}}`
	hello := func(server, model string) (int, []byte) {
		return post(t, server, model, "converse", strings.NewReader(saying(`{"text": "hello"}`, "")))
	}
	server, _ := start(t, nil, "quotas=null", fmt.Sprintf(fallback, "other.model"))
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		if status, reply := hello(server, "other.model"); status != want {
			t.Errorf("on the fallback's quota of one request: got %d %s, want %d", status, reply, want)
		}
	}
	server, _ = start(t, nil, "quotas=null", "route.model="+claude, fmt.Sprintf(fallback, claude))
	if status, reply := hello(server, claude); status != http.StatusBadRequest || !bytes.Contains(reply, []byte("cannot tell which route")) {
		t.Errorf("with one model in two Regions: got %d %s", status, reply)
	}
}

// TestAnOversizedBodyIsAnswered sends all before it reads, as Python's clients do.
func TestAnOversizedBodyIsAnswered(t *testing.T) {
	server, _ := start(t, nil)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(server, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	const size = bedrock.MaxBody + 1<<20
	if _, err := fmt.Fprintf(conn, "POST /model/m/converse HTTP/1.1\r\nHost: h\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	if reply, err := io.ReadAll(conn); err != nil || !bytes.Contains(reply, []byte("limit of 25 MiB")) {
		t.Errorf("got %v: %s", err, reply)
	}
}
