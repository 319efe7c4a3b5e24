package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/schema"
)

const smallFields = `"task": {"deadline": "20s"}, "route": {"region": "us-east-1", "model": "m", "maxTokens": 1, "burndown": 1}`

// numbered joins n copies of a format, each with its own number.
func numbered(format string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ", ")
}

func withSizes(list string) string {
	return `{"mix": [{"name": "a", "output": 1, "input": {"kind": "empirical", "values": ` + list + `}}]}`
}

func withSlices(n int) string {
	return `{"mix": [` + numbered(`{"name": "s%d", "input": 1, "output": 1}`, n) + `]}`
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %.300v, want %q", err, want)
	}
}

func TestBulkIsRefusedInEveryFormat(t *testing.T) {
	small := parse(t, "c.json", `{"charter": {`+smallFields+`}}`)
	for _, c := range []struct{ field, value, want string }{
		{"workload", withSizes("[" + numbered("%d", 10_001) + "]"), "the charter has more than 10000 entries"},
		{"workload", withSlices(2001), "the charter has more than 2000 structs"},
		{"subject", `{"kind": "go", "env": {` + numbered(`"V%d": ""`, 10_001) + `}}`, "the charter has more than 10000 fields"},
	} {
		for _, name := range []string{"c.cue", "c.yaml", "c.json"} {
			_, err := schema.Parse(name, fmt.Appendf(nil, "{\"charter\": {%s,\n%q: %s}}", smallFields, c.field, c.value))
			wantRefusal(t, err, name+":2: "+c.want)
		}
		_, err := small.Set(c.field + "=" + c.value)
		wantRefusal(t, err, c.want)
	}
}

func TestBulkIsCountedExpanded(t *testing.T) {
	long := `"` + strings.Repeat("x", 5000) + `"`
	_, err := schema.Parse("c.yaml", []byte("a: &a "+long+"\nb: ["+strings.Repeat("*a, ", 1000)+"]"))
	wantRefusal(t, err, "c.yaml:2: the file has more than 4 MiB of text")

	for fields, want := range map[string]string{
		"_a: " + long + ", task: accept: contains: [" + strings.Repeat("_a, ", 1000) + "]":      "more than 4 MiB of text",
		"workload: " + withSizes("list.Range(0, 1M, 1)"):                                        "more than 10000 entries",
		`workload: mix: [for i in list.Range(0, 2001, 1) {name: "s\(i)", input: 1, output: 1}]`: "c.cue:2: workload.mix: the charter has more than 2000 structs",
	} {
		_, err := schema.Parse("c.cue", []byte("import \"list\"\ncharter: #Charter & {_used: list.Max([1]), "+smallFields+", "+fields+"}"))
		wantRefusal(t, err, want)
	}
}

func TestCharterAtTheLimitCanBeChangedButNotGrown(t *testing.T) {
	const phase = `{name: "p%d", duration: "1m"}`
	c := parse(t, "c.json", `{"charter": {`+smallFields+`, "workload": `+withSlices(2000)+`}}`)
	if _, err := c.Set("workload.phases=[" + numbered(phase, 2) + "]"); err != nil {
		t.Error(err)
	}
	_, err := c.Set("workload.phases=[" + numbered(phase, 3) + "]")
	wantRefusal(t, err, "workload: the charter has more than 2000 structs")
}
