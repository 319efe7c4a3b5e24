package schema_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/schema"
)

func fullSource(t testing.TB) string {
	t.Helper()
	src, err := os.ReadFile("testdata/full.cue")
	if err != nil {
		t.Fatal(err)
	}
	return string(src)
}

// plain returns the JSON form of v, decoded without loss.
func plain(t *testing.T, v any) (data any) {
	t.Helper()
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	if err := decoder.Decode(&data); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestCharterKeepsEveryField(t *testing.T) {
	want := plain(t, cuecontext.New().CompileString(fullSource(t)).LookupPath(cue.ParsePath("charter")))
	for name, text := range inFormats(t, fullSource(t)) {
		if diff := cmp.Diff(want, plain(t, parse(t, name, text))); diff != "" {
			t.Errorf("%s (-written +loaded):\n%s", name, diff)
		}
	}
}

func TestMarshalledCharterLoadsAgain(t *testing.T) {
	for _, src := range []string{
		minimal,
		fullSource(t),
		minimal + `charter: {service: answer: text: "a", task: accept: contains: "a", subject: {kind: "process", command: "a b"}}`,
		minimal + `charter: {service: answer: tool: "a", workload: trace: {file: "t", columns: time: "at", timeUnit: "ms"}}`,
		minimal + `charter: workload: {rate: 1, trace: {timeFormat: "day-first", decimal: ",", model: "*", failed: "skip", cached: "inside", columns: {model: "m", cacheRead: "r", cacheWrite: "w", name: "n"}}}`,
		minimal + `charter: objective: {onTime: 0.9, lost: 0, replayed: 0}`,
		minimal + `charter: {retry: linger: "8760h", allocation: units: 0, ` + sized(`{kind: "uniform", min: 0, max: 1}`) + `}`,
	} {
		c := parse(t, "c.cue", src)
		text, err := json.Marshal(map[string]any{"charter": c})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(plain(t, c), plain(t, parse(t, "c.json", string(text)))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestDefaults(t *testing.T) {
	const want = `{
	"task": {"deadline": "15s", "allowance": "6s", "validation": "0s", "margin": "0s", "calls": 1, "overhead": "0s",
		"accept": {"stopReasons": ["end_turn", "stop_sequence"]}},
	"route": {"region": "us-east-1", "model": "us.a.b-v1:0", "maxTokens": 1000, "burndown": 5, "tier": "default", "caching": false},
	"retry": {"maxAttempts": 3, "sdk": {"mode": "standard", "attempts": 1}, "linger": "1m0s",
		"app": {"attempts": 3, "backoff": "1s", "jitter": "full"},
		"gateway": {"attempts": 1, "backoff": "1s", "jitter": "full", "guarded": false},
		"worker": {"attempts": 1, "backoff": "1s", "jitter": "full"}},
	"allocation": {"queue": 0},
	"quotas": {"tpm": "UNKNOWN", "rpm": "UNKNOWN", "daily": "UNKNOWN", "otherConsumers": "UNKNOWN"},
	"service": {"refill": "worst", "defaultMaxTokens": 4096}}`
	if diff := cmp.Diff(plain(t, json.RawMessage(want)), plain(t, parse(t, "c.cue", minimal))); diff != "" {
		t.Error(diff)
	}
}

func TestQuotaStatesStayApart(t *testing.T) {
	q := parse(t, "c.cue", fullSource(t)).Quotas
	if q.RPM.Unknown() || *q.RPM.Value != 0 || q.Daily.Unknown() || !q.Daily.None || !q.OtherConsumers.Unknown() {
		t.Errorf("got %+v, want rpm 0, daily none and otherConsumers UNKNOWN", q)
	}
}

func TestTypicalSize(t *testing.T) {
	mix := parse(t, "c.cue", fullSource(t)).Workload.Mix
	got := []int64{mix[0].Input.Typical(), mix[0].Output.Typical(), mix[1].Input.Typical(), mix[1].Output.Typical()}
	if diff := cmp.Diff([]int64{2000, 300, 4000, 300}, got); diff != "" {
		t.Error(diff)
	}
}

func TestEveryErrorAtOnce(t *testing.T) {
	const want = `%[1]s:3: task.deadline: want a duration above "0s" and at most "8760h", such as "15s", got 15; add a unit
%[1]s:4: route.burndown: is required: want a whole number from 1 to 1,000
%[1]s:6: route.maxtokens: unknown field; did you mean maxTokens?
%[1]s:9: allocation.window: needs units, the amount allowed in each window
%[1]s:10: allocation.concurrency: want a whole number from 1 to 10,000,000, got 0
%[1]s:11: extra: unknown field; here the fields are charter`
	for name, text := range map[string]string{
		"c.yaml": "charter:\n task:\n  deadline: 15\n route: {\n  region: us-east-1, model: m,\n  maxtokens: 1,\n  }\n allocation:\n  window: 1m\n  concurrency: 0\nextra: 1\n",
		"c.cue":  "charter: #Charter & {\ntask: {\ndeadline: 15}\nroute: {\nregion: \"us-east-1\", model: \"m\"\nmaxtokens: 1\n}\nallocation: {\nwindow: \"1m\"\nconcurrency: 0}}\nextra: 1\n",
		"c.json": strings.ReplaceAll("{'charter': {\n'task': {\n'deadline': 15},\n'route': {\n'region': 'us-east-1', 'model': 'm',\n'maxtokens': 1,\n'tier': 'flex'},\n'allocation': {\n'window': '1m',\n'concurrency': 0}},\n'extra': 1}\n", "'", `"`),
	} {
		_, err := schema.Parse(name, []byte(text))
		if diff := cmp.Diff(fmt.Sprintf(want, name), problemsOf(t, err).Error()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestBadFiles(t *testing.T) {
	bomb := "a0: &a0 [1, 1]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, test := range []struct{ name, text, want string }{
		{"c.cue", "", "c.cue:1: the file is empty"},
		{"c.json", " \n", "c.json:1: the file is empty"},
		{"c.yaml", "# later\n", "c.yaml:1: the file is empty"},
		{"c.toml", "a = 1", "must end in .cue, .yaml, .yml or .json"},
		{"c.yaml", "charter: {}\n---\ncharter: {}\n", "c.yaml:2: a second YAML document"},
		{"c.yaml", "charter:\n  task: 1\n  task: 2\n", "c.yaml:3: task: duplicate key; it is already on line 2"},
		{"c.json", "{\"charter\": {},\n\"charter\": {}}", "c.json:2: charter: duplicate key"},
		{"c.json", "{\n\"charter\": {},\n}", "c.json:3: not valid JSON"},
		{"c.yaml", "charter:\n\ttask: 1\n", "c.yaml:2: not valid YAML"},
		{"c.cue", "charter: {\ntask: ]\n}", "c.cue:2: "},
		{"c.yaml", "task: {}\nroute: {}\n", "charter: is required; put route, task inside it"},
		{"c.yaml", "charter:\n", "c.yaml:1: charter: want a struct of fields, got null"},
		{"c.yaml", "chartre: {}\n", "did you mean charter?"},
		{"c.json", "[1]", "want a struct with one field, charter"},
		{"c.cue", "package mine\n" + minimal, "c.cue:1: cue vet refuses package mine"},
		{"c.cue", minimal + "charter: task: calls: missing", `c.cue:4: task.calls: reference "missing" not found`},
		{"c.cue", minimal + "charter: task: name: string", "c.cue:4: task.name: incomplete value"},
		{"c.cue", minimal + `charter: task: deadline: "1s"`, "task.deadline: conflicting values"},
		{"c.cue", "_t: {\nmargin: 1\n}\n" + minimal + "charter: task: _t", "c.cue:2: task.margin: want a duration"},
		{"c.cue", minimal + `charter: task: accept: shape: "{a: strng}"`, `c.cue:4: task.accept.shape: is not valid CUE: shape:1: a: reference "strng" not found`},
		{"c.yaml", bomb, "more than 100000 values"},
		{"c.yaml", "a: &a [*a]", "more than 100000 values"},
		{"c.json", strings.Repeat("[", 100) + strings.Repeat("]", 100), "nested more than 64 deep"},
		{"c.cue", strings.Repeat("[", 500_000), "c.cue:1: "},
		{"c.cue", strings.Repeat(" ", 1<<20+1), "larger than the limit of 1 MiB"},
	} {
		_, err := schema.Parse(test.name, []byte(test.text))
		if got := problemsOf(t, err).Error(); !strings.Contains(got, test.want) {
			t.Errorf("%s %.60q:\ngot  %.300s\nwant %s", test.name, test.text, got, test.want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, text := range inFormats(t, fullSource(t)) {
		want := plain(t, parse(t, name, text))
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		saved := []string{"\ufeff" + text, crlf}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
			if err != nil {
				t.Fatal(err)
			}
			saved = append(saved, wide)
		}
		for _, text := range saved {
			if diff := cmp.Diff(want, plain(t, parse(t, strings.ToUpper(name), text))); diff != "" {
				t.Errorf("%s:\n%s", name, diff)
			}
		}
	}
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	for _, step := range []struct{ add, want string }{
		{"other.cue", "cutoff init"},
		{"charter.yml", filepath.Join(dir, "charter.yml") + "<nil>"},
		{"charter.json", "more than one charter"},
	} {
		if err := os.WriteFile(filepath.Join(dir, step.add), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(schema.Find(dir)); !strings.Contains(got, step.want) {
			t.Errorf("with %s: got %s, want %s", step.add, got, step.want)
		}
	}
}

func TestEnvelope(t *testing.T) {
	full := parse(t, "c.cue", fullSource(t))
	got := full.Envelope()
	if got.Route.Model != full.Route.Profile || got.Fallback.Model != full.Route.Fallback.Profile || !got.Accept.NeedsCheck {
		t.Errorf("got %+v, want the profiles on the wire, and NeedsCheck", got)
	}
	if set(t, full, "objective.onTime=0.5").Envelope().Revision != got.Revision {
		t.Error("the revision changed with a field that the envelope does not use")
	}
	if set(t, full, "retry.app.backoff=3s").Envelope().Revision == got.Revision {
		t.Error("the revision did not change with the backoff")
	}

	least := set(t, full, "task.deadline=1ns", "allocation.units=0", "route.maxTokens=1")
	most := set(t, full, "task.allowance=8760h", "task.calls=1000", "route.maxTokens=10000000", "route.burndown=1000")
	for _, c := range []*schema.Charter{parse(t, "c.cue", minimal), full, least, most} {
		text, err := json.Marshal(c.Envelope())
		if err != nil {
			t.Fatal(err)
		}
		read, err := envelope.ParseConfig(text)
		if diff := cmp.Diff(c.Envelope(), read); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	for name, src := range map[string]string{"minimal": minimal, "full": fullSource(b)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				parse(b, "c.cue", src)
			}
		})
	}
}
