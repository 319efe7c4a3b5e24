package schema_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/schema"
)

// observed has no Stop and no limit on units, and t1 has no reason.
var observed = schema.Outcome{
	Total: map[string]int{"tasks": 2, "attempts": 2, "accepted": 1, "declined": 1, "late": 0, "rejected": 0},
	Tasks: map[string]schema.TaskOutcome{
		"t1": {Disposition: "accepted", Attempts: 2, Releases: 1, Errors: []string{"ThrottlingException"},
			Elapsed: &schema.Duration{Duration: 10500 * time.Millisecond}, ElapsedMs: new(10500.0), Text: new("5s")},
		"t2": {Disposition: "declined", Reason: "time", Elapsed: &schema.Duration{}, ElapsedMs: new(0.0)},
	},
	Allocation: map[string]int64{"reserved": 0, "unknown": 0, "spent": 5000},
}

func TestOutcomeHolds(t *testing.T) {
	for _, src := range []string{
		"total: {tasks: 2, accepted: 1}\ntasks: [string]: attempts: <=2\ntasks: t2: {disposition: \"declined\", reason: \"time\"}",
		"\ufefftotal: tasks: 2\r\n",
		`#Outcome & {total: tasks: 2}`,
		`total: tasks: !=7`,
		`total: tasks: <1000`,
		`total: tasks: *1 | 2`,
		`total: {tasks: _, attempts: tasks}`,
		`total: {tasks: _, accepted: _, declined: tasks - accepted}`,
		`total: [=~"^(late|rejected)$"]: 0`,
		`{total: tasks: 2} | {total: accepted: 1}`,
		`tasks: [string]: [=~"^(attempts|releases)$"]: <=2`,
		`tasks: t1: elapsed: "10500ms"`,
		`tasks: t1: elapsed: >"9s" & <"1m"`,
		`_limit: "11s", tasks: [string]: elapsed: <_limit`,
		`tasks: {t2: elapsed: _, t1: elapsed: >t2.elapsed}`,
		`tasks: t1: {elapsedMs: 10500.0, text: "5s"}`,
		`tasks: t1: text: =~"^5"`,
		`tasks: t1: errors: ["ThrottlingException"], tasks: t2: errors: []`,
		`tasks: [string]: errors: [..."ThrottlingException"]`,
		`tasks: t2: reason: !="stop"`,
		`tasks: [string]: {disposition: "accepted"} | {disposition: "declined", reason: "time"}`,
		`tasks: [ID=string]: {if ID == "t2" {attempts: 0}}`,
		`for id in ["t1", "t2"] {tasks: (id): releases: <=1}`,
		`_ok: {attempts: int, releases: <=attempts}, tasks: [string]: _ok`,
		"import \"list\"\ntasks: t1: errors: list.MinItems(1)",
	} {
		if mismatches, err := schema.CheckOutcome("w.cue", []byte(src), observed); mismatches != nil || err != nil {
			t.Errorf("%s: got %v, %v", src, mismatches, err)
		}
	}
}

func TestOutcomeMismatches(t *testing.T) {
	for src, want := range map[string]string{
		"total: tasks: 3\ntotal: late: >0":                              `[{1 total.tasks 3 2} {2 total.late >0 0}]`,
		"tasks: t1: attempts: >0\ntasks: [_]: attempts: <2":             `[{2 tasks.t1.attempts <2 2}]`,
		`total: {accepted: _, attempts: accepted}`:                      `[{1 total.attempts accepted 2}]`,
		`tasks: t1: elapsed: <"5s"`:                                     `[{1 tasks.t1.elapsed <"5s" "10.5s"}]`,
		`tasks: t1: elapsed: !="10500ms"`:                               `[{1 tasks.t1.elapsed !="10500ms" "10.5s"}]`,
		`_l: "5s", tasks: t1: elapsed: <_l`:                             `"10.5s"}]`,
		`tasks: t1: errors: []`:                                         `[{1 tasks.t1.errors [] ["ThrottlingException"]}]`,
		`tasks: t1: text: "5000ms"`:                                     `"5000ms" "5s"}]`,
		`tasks: t1: reason: "time"`:                                     `[{1 tasks.t1.reason "time" not observed}]`,
		`tasks: t1: reason?: "time"`:                                    `not observed`,
		`tasks: t1: reason!: "time"`:                                    `not observed`,
		`tasks: t1: reason: *"time" | "stop"`:                           `not observed`,
		`tasks: t1: {reason: _, attempts: 2}`:                           `[{1 tasks.t1.reason _ not observed}]`,
		`tasks: [string]: reason: "time"`:                               `[{1 tasks.t1.reason "time" not observed}]`,
		`tasks: t1: [=~"reason"]: "time"`:                               `not observed`,
		`tasks: t1: {reason: "time"} | {reason: "stop"}`:                `[{1 tasks.t1.reason "time" | "stop" not observed}]`,
		`tasks: t1: *{reason: "time"} | {attempts: 9}`:                  `not observed`,
		`{guard: after: 0} | {guard: after: 1}`:                         `not observed`,
		`total: {tasks: 3} | {tasks: 4}`:                                `[{1 total.tasks 3 | 4 2}]`,
		`for id in ["t1"] {tasks: (id): reason: "time"}`:                `[{1 tasks.t1.reason "time" not observed}]`,
		`tasks: t1: {reason: _, if reason == "time" {attempts: 9}}`:     `not observed`,
		`tasks: t1: {}, if tasks.t1.reason == "time" {total: tasks: 9}`: `reason`,
		`tasks: t1: {}, _ok: true & (tasks.t1.reason == "time")`:        `reason`,
		`total: tasks: 2, guard: {}`:                                    `[{1 guard {} not observed}]`,
		`tasks: t1: {reason: "time", ...}, ...`:                         `not observed`,
		`tasks: t1: {{reason: "time"}, {...}}`:                          `not observed`,
		`#T: {reason: "time", ...}, tasks: t1: #T`:                      `not observed`,
		`let R = {reason: "time"}, tasks: t1: R`:                        `not observed`,
		`tasks: [string]: {attempts: 9} | {reason: "time"}`:             `tasks.t1.reason "time" not observed`,
		`total: {tasks: _, attempts: <tasks}`:                           `[{1 total.attempts <tasks 2}]`,
		`total: {attempts: <=total.degraded}`:                           `total.attempts`,
		`guard: [string]: 0`:                                            `guard.after 0 not observed`,
		`allocation: free: >=0`:                                         `[{1 allocation.free >=0 not observed}]`,
	} {
		mismatches, err := schema.CheckOutcome("w.cue", []byte(src), observed)
		if err != nil || !strings.Contains(fmt.Sprint(mismatches), want) {
			t.Errorf("%s:\ngot  %v, %v\nwant %s", src, mismatches, err, want)
		}
	}
}

func TestOutcomeBadInput(t *testing.T) {
	const nothing = "constrains nothing"
	for src, want := range map[string]string{
		"\ntotal: atempts: 99":                        "w.cue:2: total.atempts: unknown field; did you mean attempts?",
		`total: {atempts: 1} | {attempts: 2}`:         "did you mean attempts?",
		`if false {totl: tasks: 1}, total: tasks: 2`:  "did you mean total?",
		`_t: {atempts: 1}, tasks: t1: _t`:             "did you mean attempts?",
		`total: ("atempts"): 1`:                       "did you mean attempts?",
		`tasks: t9: attempts: 0`:                      "tasks.t9: unknown task; those submitted are t1, t2",
		`for id in ["t9"] {tasks: (id): attempts: 0}`: "unknown task",
		`tasks: t1: disposition: !="acepted"`:         "want accepted, declined",
		`tasks: t2: reason: "time" | "tyme"`:          "want time, allocation",
		`tasks: t1: elapsed: "soon"`:                  "want a duration such as",
		`tasks: t1: elapsed: >5`:                      "want a duration such as",
		`tasks: t1: elapsed: <"\(5)s"`:                "only plain durations",
		`_l: "\(5)s", tasks: t1: elapsed: <_l`:        "only plain durations",
		`tasks: t1: elapsed: !~"^10"`:                 "only plain durations",
		`tasks: t1: elapsedMs: -1`:                    "want a number, 0 or more",
		`total: tasks: -1`:                            "want a whole number, 0 or more",
		`allocation: free: 1.5`:                       "want a whole number",
		`total: 3`:                                    "total: want a struct",
		`total: tasks: 1, total: tasks: 2`:            "conflicting values",
		`total: tasks: missing`:                       "not found",
		"total: {\n":                                  "w.cue:1: ",
		`3`:                                           "want a struct",
		``:                                            nothing,
		`_`:                                           nothing,
		`// later`:                                    nothing,
		`total: {}, tasks: t1: {}`:                    nothing,
		`total: tasks: _`:                             nothing,
		`total: tasks: int & >=0`:                     nothing,
		`total: tasks: *2 | int`:                      nothing,
		`total: tasks: <5 | >=5`:                      nothing,
		`total: {tasks: 2} | {}`:                      nothing,
		`tasks: t1: {reason: string, errors: [...string], elapsed: string}`: nothing,
		`_total: tasks: 9, #T: tasks: 9`:                                    nothing,
		`for id in [] {tasks: (id): attempts: 9}`:                           nothing,
		`total: tasks: 2, tasks: [=~"^x"]: attempts: 9`:                     "matches none of [t1 t2]",
		`total: [=~"^atem"]: 9`:                                             "matches none of [tasks",
		`_a: b: [=~"reason"]: "time", tasks: t1: _a.b`:                      "cannot tell which fields",
	} {
		mismatches, err := schema.CheckOutcome("w.cue", []byte(src), observed)
		if err == nil || mismatches != nil || !strings.Contains(problemsOf(t, err).Error(), want) {
			t.Errorf("%s:\ngot  %v, %v\nwant %s", src, mismatches, err, want)
		}
	}
}

func BenchmarkCheckOutcome(b *testing.B) {
	for b.Loop() {
		if mismatches, err := schema.CheckOutcome("w.cue", []byte("total: tasks: 2\ntasks: [string]: attempts: <=2"), observed); mismatches != nil || err != nil {
			b.Fatal(mismatches, err)
		}
	}
}
