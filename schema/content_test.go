package schema_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestCheckText(t *testing.T) {
	base := parse(t, "c.cue", minimal)
	for _, test := range []struct{ rule, text, want string }{
		{`contains=["a","b"]`, "b a", ""},
		{`contains=["a","b"]`, "a SECRET", `does not contain "b"`},
		{`pattern=^\d+$`, "12", ""},
		{`pattern=^\d+$`, "SECRET", "does not match"},
		{`shape={a: string}`, `{"a": "x", "more": {"n": -1.5e3}}`, ""},
		{`shape={a: string}`, `SECRET`, "not JSON"},
		{`shape={a: string}`, `{"a": "x"} SECRET`, "not JSON"},
		{`shape={a: int}`, `{"a": "SECRET"}`, "shape at a"},
		{`shape={a: string}`, `{}`, "shape at a"},
		{`shape={a: "ok"}`, `{}`, "shape at a"},
		{`shape={a: *1 | int}`, `{}`, "shape at a"},
		{`shape={a: [...string]}`, `{}`, "shape at a"},
		{`shape={a: {}}`, `{}`, "shape at a"},
		{`shape={a: _}`, `{}`, "shape at a"},
		{`shape={a!: int}`, `{}`, "shape at a"},
		{`shape={a: 1, ...}`, `{}`, "shape at a"},
		{`shape={a!: 1} | {b!: 2}`, `{}`, "shape"},
		{`shape={a: int, if b > 1 {a: 2}, b?: int}`, `{"a": 1}`, "shape"},
		{`shape={a: [...{x?: 1} | {y?: 2}]}`, `{"a": [{}]}`, ""},
		{`shape={a: *1 | int, b: *"x" | string}`, `{"a": 2, "b": "x"}`, ""},
		{`shape={a: *[] | [...int], b: *{} | {c?: 1}}`, `{"a": [], "b": {}}`, ""},
		{`shape={a?: int}`, `{}`, ""},
		{`shape={a?: int}`, `{"a": null}`, "shape at a"},
		{`shape=[...{ok: true}]`, `[{"ok": true}, {}]`, "shape at 1.ok"},
		{`shape={a: 1} | {b: 2}`, `{"b": 2}`, ""},
		{`shape={a: 1} | {b: 2}`, `{"a": 1, "b": 2}`, ""},
		{`shape={a?: 1} | {b?: 2}`, `{"c": 1}`, ""},
		{`shape=*{a: 1} | {b: 2}`, `{}`, "shape"},
		{`shape={a: int, if a > 1 {b: "x"}}`, `{"a": 2}`, "shape at b"},
		{`shape={a: int, if a > 1 {b: "x"}}`, `{"a": 1}`, ""},
		{`shape={#I: {n: 1}, a: #I}`, `{"a": {}}`, "shape at a.n"},
		{`shape={#I: {n: 1}, a: #I}`, `{"a": {"n": 1}}`, ""},
		{`shape={{a: 1}, {b: 2}}`, `{"a": 1}`, "shape at b"},
		{`shape={a: strings.MinRunes(2)}`, `{"a": "x"}`, "shape at a"},
		{`shape=close({a: 1})`, `{"a": 1, "SECRET": 1}`, "shape at *"},
		{`shape={[string]: int}`, `{"123456": "x"}`, "shape at *"},
		{`shape={a: 1}`, `{"close": 1, "a": 1, "b": {}}`, ""},
		{`shape=_`, strings.Repeat("[", 99) + strings.Repeat("]", 99), "nested"},
	} {
		c := set(t, base, "task.accept."+test.rule)
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				err := c.CheckText(test.text)
				if got := fmt.Sprint(err); (err == nil) != (test.want == "") || !strings.Contains(got, test.want) || strings.Contains(got, "SECRET") {
					t.Errorf("%s on %.40s: got %v, want %q", test.rule, test.text, err, test.want)
				}
			})
		}
		wg.Wait()
	}
}

func TestAnswerText(t *testing.T) {
	base := parse(t, "c.cue", minimal)
	for answer, want := range map[string]string{
		`null`:                           "",
		`Done.`:                          "Done.",
		`{text: "Done."}`:                "Done.",
		`{tool: "t"}`:                    "{}",
		`{tool: "t", input: a: "<b> &"}`: `{"a":"<b> &"}`,
	} {
		if got := set(t, base, "service.answer="+answer).AnswerText(); got != want {
			t.Errorf("%s: got %q, want %q", answer, got, want)
		}
	}
}

func BenchmarkCheckText(b *testing.B) {
	base := parse(b, "c.cue", minimal)
	shaped := set(b, base, "task.accept.shape={title: string, n: int}")
	b.Run("repeated", func(b *testing.B) {
		for b.Loop() {
			_ = shaped.CheckText(`{"title": "A summary", "n": 1}`)
		}
	})
	b.Run("new", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			_ = shaped.CheckText(fmt.Sprintf(`{"title": "A summary", "n": %d}`, i))
		}
	})
}
