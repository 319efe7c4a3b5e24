package schema_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cuelang.org/go/cue/cuecontext"
	cueyaml "cuelang.org/go/encoding/yaml"

	"github.com/cutoff/cutoff/schema"
)

// minimal has three lines, so that what a test appends is on line 4.
const minimal = `charter: task: {deadline: "15s", allowance: "6s"}
charter: route: {region: "us-east-1", model: "us.a.b-v1:0"}
charter: route: {maxTokens: 1000, burndown: 5}
`

func parse(t testing.TB, name, text string) *schema.Charter {
	t.Helper()
	c, err := schema.Parse(name, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func problemsOf(t *testing.T, err error) schema.Problems {
	t.Helper()
	var problems schema.Problems
	if !errors.As(err, &problems) {
		t.Fatalf("got error %v, want Problems", err)
	}
	return problems
}

func sized(size string) string {
	return `workload: mix: [{name: "a", output: 1, input: ` + size + `}]`
}

const grant = `{approver: "a", account: "012345678901", caller: "c", region: "r", models: ["m"]}`

// refusals has one fault each, to add to the minimal charter.
var refusals = []struct{ add, field, says string }{
	{`retyr: {}`, "retyr", "did you mean retry?"},
	{`deadline: "1s"`, "deadline", "did you mean task.deadline?"},
	{`route: zzz: 1`, "route.zzz", "here the fields are region, model"},
	{`retry: app: backof: "1s"`, "retry.app.backof", "did you mean backoff?"},
	{`retry: 3`, "retry", "want a struct of fields, got 3"},
	{`retry: null`, "retry", "want a struct of fields, got null"},
	{`task: name: " "`, "task.name", "want a string that is not blank"},
	{`task: offline: deadline: "14s"`, "task.offline", "needs a deadline of at least task.deadline"},
	{`challenges: "none"`, "challenges", "want a list of {by, text, response}"},
	{`task: margin: "-1s"`, "task.margin", `want a duration from "0s" to "8760h", such as "1.5s"`},
	{`task: margin: "8761h"`, "task.margin", "want a duration"},
	{`task: margin: "9999999999h"`, "task.margin", "want a duration"},
	{`task: margin: 5`, "task.margin", "add a unit"},
	{`task: calls: 0`, "task.calls", "want a whole number from 1 to 1,000"},
	{`task: calls: 1.5`, "task.calls", "want a whole number"},
	{`task: calls: "2"`, "task.calls", "remove the quotes"},
	{`task: accept: stopReasons: []`, "task.accept.stopReasons", "want a list of at least one stop reason"},
	{`task: accept: stopReasons: ["end_turn", "done"]`, "task.accept.stopReasons.1", "want end_turn, stop_sequence, tool_use, max_tokens, guardrail_intervened, content_filtered, malformed_model_output, malformed_tool_use or model_context_window_exceeded"},
	{`task: accept: contains: 3`, "task.accept.contains", "want a string or a list of strings, none empty"},
	{`task: accept: contains: [""]`, "task.accept.contains.0", "want a string that is not empty"},
	{`task: accept: pattern: "("`, "task.accept.pattern", "want a regular expression in RE2 syntax"},
	{`task: accept: shape: {a: 1}`, "task.accept.shape", `want CUE source in a string, such as "{title: string}"`},
	{`route: profile: "a b"`, "route.profile", "want a model's or profile's ID or ARN"},
	{`route: tier: "gold"`, "route.tier", `want "default", "priority", "flex" or "reserved"`},
	{`route: caching: "yes"`, "route.caching", "want true or false"},
	{`route: account: 123456789012`, "route.account", "want a string of 12 digits, got 123456789012; put it in quotes"},
	{`route: fallback: {region: "Virginia", model: "m", maxTokens: 1, burndown: 1}`, "route.fallback.region", `want a Region such as "us-east-1"`},
	{`route: fallback: {region: "us-west-2", model: "m", maxTokens: 1}`, "route.fallback.burndown", "is required"},
	{`subject: kind: "lambda"`, "subject.kind", `want "envelope", "go", "process" or "http"`},
	{`subject: kind: "process"`, "subject.command", `is required when kind is "process" or "http"`},
	{`subject: {kind: "process", command: []}`, "subject.command", "want a command line, or a list of its words"},
	{`subject: {kind: "process", comand: "x"}`, "subject.comand", "did you mean command?"},
	{`subject: {kind: "envelope", command: "x"}`, "subject.command", `would never run unless kind is "process" or "http"`},
	{`subject: {kind: "http", command: "x"}`, "subject.http", `is required when kind is "http"`},
	{`subject: {kind: "process", command: "x", http: {}}`, "subject.http", `has no use unless kind is "http" or "go"`},
	{`subject: {kind: "go", http: resume: "/r"}`, "subject.http.resume", "needs stop"},
	{`subject: {kind: "go", http: ready: "health"}`, "subject.http.ready", "want a path that starts with / and has no spaces"},
	{`subject: {kind: "go", http: method: "post"}`, "subject.http.method", `want "POST", "PUT", "PATCH" or "GET"`},
	{`subject: {kind: "go", http: result: "a..b"}`, "subject.http.result", `want a dotted path such as "choices.0.text"`},
	{`subject: {kind: "go", http: headers: "a b": "c"}`, "subject.http.headers.a b", "want a header name"},
	{`subject: {kind: "go", http: headers: a: "b\nc"}`, "subject.http.headers.a", "want a string on one line"},
	{`subject: {kind: "go", env: AWS_PROFILE: "x"}`, "subject.env.AWS_PROFILE", "want a variable other than the endpoint, proxy, credential and profile settings, which cutoff sets to keep the run offline"},
	{`subject: {kind: "go", env: AWS_ENDPOINT_URL_STS: "x"}`, "subject.env.AWS_ENDPOINT_URL_STS", "not allowed"},
	{`subject: {kind: "go", env: aws_secret_access_key: "x"}`, "subject.env.aws_secret_access_key", "not allowed"},
	{`subject: {kind: "go", cores: 0}`, "subject.cores", "want a number of cores above 0"},
	{`subject: {kind: "go", timeless: ["cache:6379"]}`, "subject.timeless.0", "want 127.0.0.1:PORT, or a socket's absolute path"},
	{`subject: {kind: "go", env: WORKERS: 4}`, "subject.env.WORKERS", "put it in quotes"},
	{`retry: sdk: mode: "legacy"`, "retry.sdk.mode", `want "standard" or "adaptive"`},
	{`retry: worker: jitter: "equal"`, "retry.worker.jitter", `want "full" or "none"`},
	{`retry: attemptTimeout: "0.1ns"`, "retry.attemptTimeout", `want a duration above "0s" and at most "8760h", such as "15s"`},
	{`allocation: units: -1`, "allocation.units", "want a whole number from 0 to 10^15"},
	{`allocation: concurrency: 0`, "allocation.concurrency", "want a whole number from 1 to 10,000,000"},
	{`allocation: queue: -1`, "allocation.queue", "want a whole number from 0 to 10,000,000"},
	{`allocation: window: "1m"`, "allocation.window", "needs units, the amount allowed in each window"},
	{`allocation: {window: "1m", units: "lots"}`, "allocation.units", "want a whole number"},
	{`allocation: queue: 1`, "allocation.queue", "needs concurrency, since a queue waits for a slot"},
	{`quotas: tpm: 1000`, "quotas.tpm", `want "UNKNOWN", "none" or {value, source}`},
	{`quotas: tpm: value: 1`, "quotas.tpm.source", `want "applied", "default" or "assumed"`},
	{`quotas: tpm: {value: 1, source: "applied", code: "x"}`, "quotas.tpm.code", `want a quota code such as "L-F4DDD3EB"`},
	{`quotas: tpm: {value: 1, source: "applied", collected: "2026-13-01"}`, "quotas.tpm.collected", `want a date such as "2026-11-30", or an RFC 3339 time`},
	{`service: refill: "best"`, "service.refill", `want "worst", "fixed", "sliding" or "bucket"`},
	{`service: latency: {base: "1s", perInputToken: "11s"}`, "service.latency.perInputToken", `want a duration from "0s" to "10s", such as "22ms"`},
	{`service: latency: {base: "1s", spread: 4}`, "service.latency.spread", "want a number from 0 to 3"},
	{`service: latency: {base: "1s", source: "guess"}`, "service.latency.source", `want "assumed" or "measured"`},
	{`service: answer: {}`, "service.answer", "want a string, {text} or {tool, input}"},
	{`service: answer: tool: "a b"`, "service.answer.tool", "want a tool name of up to 64 letters, digits, _ and -"},
	{`service: answer: {text: "a", tool: "b"}`, "service.answer.text", "cannot go with tool"},
	{`service: answer: {text: "a", input: {}}`, "service.answer.input", "needs tool"},
	{`workload: rate: 0`, "workload.rate", "want a number from 0.000001 to 10,000,000"},
	{`workload: mix: []`, "workload.mix", "want a list of at least one {name, input, output}"},
	{`workload: phases: []`, "workload.phases", "want a list of at least one {name, duration}"},
	{`workload: mix: [{name: "a", input: 1, output: 1}, {name: "a", input: 2, output: 2}]`, "workload.mix", "needs a different name for each entry"},
	{`workload: phases: [{name: "a", duration: "1s"}, {name: "a", duration: "2s"}]`, "workload.phases", "needs a different name for each entry"},
	{`workload: {duration: "1s", phases: [{name: "a", duration: "1s"}]}`, "workload.duration", "cannot go with phases, which have their own"},
	{`workload: {rate: 1, trace: file: "t.csv"}`, "workload.rate", "cannot go with trace, which has its own arrivals; use trace.scale"},
	{`workload: trace: {file: "t.csv", scale: 0}`, "workload.trace.scale", "want a number from 0.000001 to 1,000,000"},
	{`workload: trace: {file: "t.csv", timeUnit: "w"}`, "workload.trace.timeUnit", `want "d", "h", "m", "s", "ms", "us" or "ns"`},
	{`workload: trace: decimal: ";"`, "workload.trace.decimal", `want "." or ","`},
	{`workload: trace: cached: "yes"`, "workload.trace.cached", `want "inside", "beside" or "reads-inside"`},
	{`workload: trace: failed: "keep"`, "workload.trace.failed", `want "skip" or "replay"`},
	{sized(`1, class: "batch"`), "workload.mix.0.class", `want "interactive" or "offline"`},
	{sized(`1, invalid: 2`), "workload.mix.0.invalid", "want a share from 0 to 1"},
	{sized(`-1`), "workload.mix.0.input", "want a whole number from 0 to 10,000,000, or a distribution"},
	{sized(`{kind: "normal"}`), "workload.mix.0.input.kind", `want "uniform", "lognormal" or "empirical"`},
	{sized(`{kind: "uniform", min: 1}`), "workload.mix.0.input.kind", `"uniform" needs max, and takes only min besides`},
	{sized(`{kind: "lognormal", median: 1}`), "workload.mix.0.input.kind", `"lognormal" needs median and p95, and takes no values`},
	{sized(`{kind: "empirical", values: [1], max: 1}`), "workload.mix.0.input.kind", `"empirical" needs values, and takes nothing else`},
	{sized(`{kind: "empirical", values: []}`), "workload.mix.0.input.values", "want a list of at least one size"},
	{sized(`{kind: "uniform", min: 2, max: 1}`), "workload.mix.0.input.max", "must be at least min"},
	{sized(`{kind: "lognormal", median: 2, p95: 1}`), "workload.mix.0.input.p95", "must be at least median"},
	{`objective: onTime: 99`, "objective.onTime", "want a share above 0 and at most 1, such as 0.99"},
	{`waive: healthy: "x"`, "waive.healthy", "want throttle, not-ready, unknown-usage, output-limit, last-slot, stop-retry, late-reply, recovers, broken-stream or slow-stream; healthy cannot be waived"},
	{`task: firstToken: "16s"`, "task.firstToken", "cannot be longer than task.deadline"},
	{`route: operation: "Invoke"`, "route.operation", `want "Converse", "ConverseStream", "InvokeModel" or "InvokeModelWithResponseStream"`},
	{`service: headers: "soon"`, "service.headers", `want "early" or "late"`},
	{`waive: throttle: ""`, "waive.throttle", "not blank"},
	{`exercise: expires: "soon"`, "exercise.expires", `want an RFC 3339 time such as "2026-11-30T17:00:00Z"`},
	{`exercise: endpoint: "localhost"`, "exercise.endpoint", "want an http or https URL with no password or query"},
	{`exercise: stsEndpoint: "https://me:secret@host"`, "exercise.stsEndpoint", "want an http or https URL with no password or query"},
	{`exercise: prices: {input: -1, output: 1}`, "exercise.prices.input", "want a number from 0 to 1,000,000"},
	{`exercise: quotaShare: 1`, "exercise.quotaShare", "want a share above 0 and at most 0.8"},
	{`exercise: phases: []`, "exercise.phases", "want a list of at least one {name, duration}"},
	{`exercise: caps: {calls: 1, tokens: 1, spend: -1, duration: "1s"}`, "exercise.caps.spend", "want a number from 0 to 1,000,000,000"},
	{`exercise: read: ` + grant, "exercise.expires", "is required with read or invoke"},
	{`exercise: read: ` + strings.Replace(grant, `["m"]`, "[]", 1), "exercise.read.models", "want a list of at least one model"},
	{`exercise: {expires: "2026-11-30T17:00:00Z", invoke: ` + grant + `}`, "exercise.invoke", "needs stopOwner, isolation and caps"},
}

// inFormats spells concrete CUE in each format.
func inFormats(t *testing.T, src string) map[string]string {
	t.Helper()
	v := cuecontext.New().CompileString(src)
	asJSON, err := json.MarshalIndent(v, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	asYAML, err := cueyaml.Encode(v)
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{"c.cue": src, "c.json": string(asJSON), "c.yaml": string(asYAML)}
}

func TestEachRuleRejects(t *testing.T) {
	base := parse(t, "c.cue", minimal)
	for _, r := range refusals {
		t.Run(r.add, func(t *testing.T) {
			src := minimal + "charter: " + r.add + "\n"
			files := inFormats(t, src)
			files["typed.cue"] = minimal + "charter: #Charter & {" + r.add + "}\n"
			for name, text := range files {
				_, err := schema.Parse(name, []byte(text))
				got := problemsOf(t, err)
				if len(got) != 1 || got[0].File != name || got[0].Field != r.field || !strings.Contains(got[0].Message, r.says) {
					t.Errorf("got %v\nwant only %s: %s", err, r.field, r.says)
				} else if filepath.Ext(name) == ".cue" && got[0].Line != 4 {
					t.Errorf("got %v, want line 4", err)
				}
			}

			var whole struct{ Charter map[string]json.RawMessage }
			if err := json.Unmarshal([]byte(files["c.json"]), &whole); err != nil {
				t.Fatal(err)
			}
			section, _, _ := strings.Cut(r.add, ":")
			if value := string(whole.Charter[section]); value != "null" {
				_, err := base.Set(section + "=" + value)
				if got := problemsOf(t, err); len(got) != 1 || got[0].Field != r.field || !strings.Contains(got[0].Message, r.says) {
					t.Errorf("Set: got %v\nwant only %s: %s", err, r.field, r.says)
				}
			}
		})
	}
}

func TestNoRuleLacksARefusal(t *testing.T) {
	// These are about the top level and #Outcome, and have tests of their own.
	elsewhere := regexp.MustCompile(`^(the only top|want accepted|want time|want a duration such|want a (whole )?number(, 0 or more)?$)`)
	for _, m := range regexp.MustCompile(`error\("(.*?[^\\])"\)`).FindAllStringSubmatch(schema.Source, -1) {
		message := strings.ReplaceAll(m[1], `\"`, `"`)
		if !elsewhere.MatchString(message) && !slices.ContainsFunc(refusals, func(r struct{ add, field, says string }) bool {
			return strings.Contains(r.says, message)
		}) {
			t.Errorf("no test provokes %q", message)
		}
	}
}

func TestStockCUEAgrees(t *testing.T) {
	stock, err := exec.LookPath("cue")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("cue is not on PATH")
	} else if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("schema.cue", schema.Source)
	agree := func(name, text string, valid bool) {
		t.Helper()
		write(name, text)
		cmd := exec.CommandContext(t.Context(), stock, "vet", "-c", "schema.cue", name)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CUE_REGISTRY=none")
		output, stockErr := cmd.CombinedOutput()
		_, err := schema.Load(filepath.Join(dir, name))
		if (stockErr == nil) != valid || (err == nil) != valid {
			t.Errorf("%s, want valid=%v:\n%s\ncue vet: %v %s\nLoad: %v", name, valid, text, stockErr, output, err)
		}
	}

	for src, valid := range map[string]bool{minimal: true, fullSource(t): true, minimal + "extra: 1\n": false, "task: {}\n": false, "charter: {}\n": false} {
		for name, text := range inFormats(t, src) {
			agree(name, text, valid)
		}
	}
	for i, r := range refusals {
		name := []string{"c.cue", "c.yaml", "c.json"}[i%3]
		agree(name, inFormats(t, fmt.Sprintln(minimal+"charter:", r.add))[name], false)
	}
	for src, valid := range map[string]bool{
		minimal + "charter: #Charter & {}":                                       true,
		minimal + "charter: route: #Route":                                       true,
		minimal + "charter: #Charter & {retyr: {}}":                              false,
		"package schema\n" + minimal:                                             true,
		"package mine\n" + minimal:                                               false,
		minimal + "_n: 2\n#N: 3\ncharter: task: calls: _n + #N":                  true,
		minimal + "charter: task: overhead: charter.task.margin":                 true,
		minimal + "charter: task: name: string":                                  false,
		minimal + "charter: task: calls: missing":                                false,
		minimal + "charter: task: deadline: \"16s\"":                             false,
		"import \"list\"\n" + minimal + "charter: task: calls: list.Sum([1, 2])": true,
		"": false,
	} {
		agree("c.cue", src, valid)
	}
}
