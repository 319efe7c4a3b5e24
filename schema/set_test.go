package schema_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/schema"
)

func set(t testing.TB, c *schema.Charter, assignments ...string) *schema.Charter {
	t.Helper()
	changed, err := c.Set(assignments...)
	if err != nil {
		t.Fatal(err)
	}
	return changed
}

func TestSetEqualsWritingIt(t *testing.T) {
	base := parse(t, "c.cue", minimal)
	for _, test := range []struct{ assignments, written string }{
		{`retry.attemptTimeout=3s retry.linger=0s`, `retry: {attemptTimeout: "3s", linger: "0s"}`},
		{`charter.route.caching=true`, `route: caching: true`},
		{`allocation.window=1m allocation.units=100000`, `allocation: {window: "1m", units: 100000}`},
		{`quotas.tpm=none quotas.rpm=UNKNOWN`, `quotas: tpm: "none"`},
		{`quotas.tpm.value=0 quotas.tpm.source=applied`, `quotas: tpm: {value: 0, source: "applied"}`},
		{`quotas.tpm={value:1M,source:"assumed"}`, `quotas: tpm: {value: 1000000, source: "assumed"}`},
		{`route.account=123456789012 task.name=true`, `route: account: "123456789012", task: name: "true"`},
		{`route.account=012345678901 task.name="null"`, `route: account: "012345678901", task: name: "null"`},
		{`task.accept.shape={a:string}`, `task: accept: shape: "{a:string}"`},
		{`task.accept.shape={"a":1} task.accept.pattern=[a-z]=`, `task: accept: {shape: #"{"a":1}"#, pattern: "[a-z]="}`},
		{`task.accept.contains=42`, `task: accept: contains: "42"`},
		{`task.accept.contains=["a","b"] task.accept.contains.0=null`, `task: accept: contains: "b"`},
		{`task.accept.stopReasons.2=tool_use`, `task: accept: stopReasons: ["end_turn", "stop_sequence", "tool_use"]`},
		{`service.answer={"title":"x"}`, `service: answer: #"{"title":"x"}"#`},
		{`service.answer={tool:"t"} service.answer.input.a.b=1`, `service: answer: {tool: "t", input: a: b: 1}`},
		{`workload.mix=[{name:"a",input:1,output:1}] workload.mix.0.input=7`, sized("7")},
		{`workload.mix.0.name=a workload.mix.0.input=7 workload.mix.0.output=1`, sized("7")},
		{`subject.kind=go subject.env.N=4 subject.http.body.n=4`, `subject: {kind: "go", env: N: "4", http: body: n: 4}`},
		{`retry.app.attempts=9 retry.app.attempts=null`, ``},
		{`retry.linger=1s retry=null objective.onTime=1 objective=null`, ``},
		{`route.fallback.after=null workload.mix.0.input=null waive.throttle=null`, ``},
	} {
		got, err := base.Set(strings.Fields(test.assignments)...)
		if err != nil {
			t.Errorf("%s: %v", test.assignments, err)
			continue
		}
		want := parse(t, "c.cue", minimal+"charter: {"+test.written+"}")
		if diff := cmp.Diff(plain(t, want), plain(t, got)); diff != "" {
			t.Errorf("%s:\n%s", test.assignments, diff)
		}
	}
}

func TestSetRefuses(t *testing.T) {
	base := parse(t, "c.cue", minimal)
	for assignments, want := range map[string]string{
		`task.deadline`:                  "want PATH=VALUE",
		`task..deadline=1s`:              "want PATH=VALUE",
		`task.dedline=null`:              "task.dedline: unknown field; did you mean deadline?",
		`task.deadline=null`:             "task.deadline: is required",
		`task=null`:                      "task: is required, with deadline",
		`task.deadline.x=1`:              "deadline has no fields",
		`task.deadline=`:                 `got ""`,
		`task.accept.stopReasons.5=x`:    "want a list index from 0 to 2",
		`task.accept.shape={a:`:          "is not valid CUE",
		`quotas.tpm={value:`:             "is not JSON or CUE data",
		`service.answer={tool:1}`:        "service.answer.tool: want a tool name",
		`task.accept.contains=["a",b]`:   "is not JSON or CUE data",
		`task.calls=0 retry.linger=soon`: "\ntask.calls: want a whole number",
	} {
		_, err := base.Set(strings.Fields(assignments)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", assignments, err, want)
		}
	}
}

func TestSetLeavesTheOriginalAlone(t *testing.T) {
	base := parse(t, "c.cue", fullSource(t))
	before := plain(t, base)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			c, err := base.Set(fmt.Sprint("workload.mix.0.input=", i), fmt.Sprint("route.account=12345678901", i))
			if err == nil {
				c, err = c.Set(fmt.Sprint("subject.http.body.id=", i))
			}
			if err != nil || c.Workload.Mix[0].Input.Fixed != int64(i) || c.File != "c.cue" ||
				c.Subject.HTTP.Body.(map[string]any)["id"] != json.Number(fmt.Sprint(i)) {
				t.Errorf("copy %d: got %+v, %v", i, c, err)
			}
		})
	}
	wg.Wait()
	if diff := cmp.Diff(before, plain(t, base)); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkSet(b *testing.B) {
	base := parse(b, "c.cue", minimal)
	b.Run("repeated", func(b *testing.B) {
		for b.Loop() {
			set(b, base, "retry.sdk.attempts=3", "allocation.units=100000")
		}
	})
	b.Run("new", func(b *testing.B) {
		for i := 1; b.Loop(); i++ {
			set(b, base, fmt.Sprintf("retry.linger=%dms", i), fmt.Sprint("allocation.units=", i))
		}
	})
}
