package envelope_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func toolUse(id, kind string) string {
	return fmt.Sprintf(`{"toolUse": {"toolUseId": %[1]q, "name": "tool", "type": %[2]q, "input": {"from": %[1]q}}}`, id, kind)
}

func TestOnlyTheClientsToolCallIsReleased(t *testing.T) {
	const (
		text   = `{"text": "Let me see."}`
		result = `{"toolResult": {"toolUseId": "server", "content": [{"text": "42"}]}}`
		call   = `{"from":"client"}`
	)
	server, client := toolUse("server", "server_tool_use"), toolUse("client", "tool_use")
	for name, c := range map[string]struct {
		stop, want string
		blocks     []string
	}{
		"after a server's":     {"tool_use", call, []string{text, server, result, client}},
		"among several":        {"tool_use", call, []string{server, server, toolUse("client", ""), server}},
		"the first of two":     {"tool_use", call, []string{client, toolUse("second", "")}},
		"after one that ran":   {"tool_use", call, []string{toolUse("server", ""), result, client}},
		"after an unknown one": {"tool_use", call, []string{toolUse("other", "remote_tool_use"), client}},
		"only a server's":      {"tool_use", "", []string{text, server, result}},
		"then text":            {"end_turn", "Let me see.", []string{server, result, text}},
		"then nothing":         {"end_turn", "", []string{server, result}},
	} {
		b := newBench(t)
		b.config.Accept.StopReasons = []string{"end_turn", "tool_use"}
		b.serve = func(int, *http.Request) (*http.Response, error) {
			body := strings.Replace(goodBody, `{"text": "Fine."}`, strings.Join(c.blocks, ","), 1)
			return respond(200, strings.Replace(body, "end_turn", c.stop, 1))
		}
		got, err := b.open(t).Do(t.Context(), task("t"))
		if got.Text != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s: released %q with error %v, want %q", name, got.Text, err, c.want)
		}
	}
}
