package runner_test

import (
	"bytes"
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cutoff/cutoff/runner"
)

func TestScriptsThatMustNotPass(t *testing.T) {
	const ok = "submit t1\ndrain\n"
	for _, c := range []struct{ script, verdict, told string }{
		{"", "invalid", "no expectation"},
		{ok + "skip\nexpect total tasks=9", "invalid", ":3: skip"},
		{ok + "'stop'\nexpect total tasks=9", "invalid", ":3: unknown command"},
		{ok + "env X=stop\n$X\nexpect total tasks=9", "invalid", ":4: unknown command"},
		{ok + "[units] stop", "invalid", ":3: .*guard stop"},
		{ok + "[!units] expect total tasks=9", "invalid", "no expectation"},
		{ok + "[linux] expect total tasks=1", "invalid", ":3: unknown condition"},
		{ok + "[line:1] expect total tasks=1", "invalid", ":3: unknown condition"},
		{ok + "! expect total tasks=9", "invalid", ":3: ! does not apply"},
		{ok + "exec /bin/true\nexpect total tasks=1", "invalid", ":3: exec is not allowed"},
		{ok + "rm /tmp/x\nexpect total tasks=1", "invalid", ":3: rm is not allowed"},
		{ok + "! stdout anything", "invalid", ":3: .*no output"},
		{ok + "timeline\ncmp stdout /etc/hostname", "invalid", ":4: unknown archive file"},
		{ok + "expect total tasks=1\n-- ../x --\n", "invalid", ":4: .*outside the work folder"},
		{ok + "expect total tasks=1\n-- a --\n-- ./a --\n", "invalid", ":5: .*twice"},
		{ok + "expect total tasks=1\n-- want.txt --\nx\nexpect total tasks=9\n", "invalid", ":6: .*never run"},
		{ok + "expect task t1#2 attempts=1", "invalid", ":3: a # inside a word"},
		{ok + "expect task t1 text!=$5.00", "invalid", `:3: \$5 is not set`},
		{ok + "expect task t1 'text=a", "invalid", ":3: a quote is not closed"},
		{ok + "expect task t2 attempts=0", "invalid", `:3: unknown task "t2"`},
		{ok + "expect task t1 atempts=1", "invalid", ":3: .*did you mean attempts"},
		{ok + "expect task t1 disposition!=acepted", "invalid", ":3: .*did you mean accepted"},
		{ok + "expect task t1 errors!=ThrottlingExeption", "invalid", ":3: .*did you mean ThrottlingException"},
		{ok + "expect task t1 attempts>=0", "invalid", ":3: .*cannot fail"},
		{ok + "expect task t1 attempts = 1", "invalid", ":3: want a comparison"},
		{ok + "expect task t1 disposition<late", "invalid", ":3: .*only be compared"},
		{ok + "expect task t1", "invalid", ":3: usage"},
		{ok + "expect tusk t1 attempts=1", "invalid", ":3: .*did you mean task"},
		{ok + "expect violation deadlin", "invalid", ":3: .*did you mean deadline"},
		{ok + "require nothing", "invalid", ":3: unknown situation"},
		{ok + "set retry.maxAttempts=9\nexpect total tasks=1", "invalid", ":3: set must come before"},
		{"set retry.maxAtempts=9\n" + ok, "invalid", ":1: .*maxAttempts"},
		{"set subject.command=/bin/true\n" + ok, "invalid", ":1: .*cannot choose the subject"},
		{"reply t1 Throttling\n" + ok, "invalid", ":1: unknown kind of reply"},
		{"reply t1 silence after=1s\n" + ok, "invalid", ":1: after= does not apply"},
		{"reply t1 ok after=3\n" + ok, "invalid", ":1: after: want a duration"},
		{"submit t1 input=5 input=6", "invalid", ":1: .*twice"},
		{"submit t count=100001", "invalid", ":1: count"},
		{"submit t1\nadvance -1s", "invalid", ":2: want a duration"},
		{"submit t1\nguard resume", "invalid", ":2: .*not stopped"},
		{ok + "expect outcome w.cue\n-- w.cue --\n", "invalid", "constrains nothing"},
		{ok + "expect total tasks=1\n-- charter.cue --\ncharter: {\n\ttask: dedline: \"1s\"\n}\n", "invalid", ":6: .*dedline"},

		{"reply t1 ok after=16s\nsubmit t1\nexpect total late=0", "invalid", ":3: late=0 held only .* ended as 1"},
		{"reply t1 503\nsubmit t1\nexpect task t1 attempts<=1", "invalid", ":3: attempts<=1 held only"},
		{"reply tl 503 optional=true\n" + ok + "expect total tasks=1", "invalid", ":1: .*did you mean t1"},
		{ok + "expect total tasks=1\n-- want.cue --\ntotal: accepted: 9\n", "invalid", ":4: no command uses"},

		{"set task.allowance=20s\n" + ok + "expect total late=0", "unverified", "nothing reached the endpoint"},
		{"expect total tasks=0", "unverified", "nothing was observed"},
		{"require allocation-limit", "unverified", "nothing was observed"},
		{ok + "require retry-pending", "unverified", "not met"},

		{ok + "require retry-pending\nexpect total tasks=9", "fail", "seen 1"},
		{"submit t1\nexpect task t1 disposition!=accepted", "fail", "not been answered"},
		{"submit t1\nexpect task t1 elapsed<1h", "fail", "not been answered"},
		{"submit t1\nexpect attempt t1.1 usage!=0", "fail", "seen UNKNOWN"},
		{"submit t1\nexpect attempt t1.1 usage<99999", "fail", "seen UNKNOWN"},
		{ok + "expect attempt t1.1 usage=UNKNOWN", "fail", "seen 1500"},
		{ok + "expect attempt t1.2 layer!=sdk", "fail", "no such attempt"},
		{ok + "expect task t1 reason!=time", "fail", "accepted"},
		{ok + "expect guard inflight=0", "fail", "no Stop"},
		{"set allocation.units=null\n" + ok + "expect allocation free>0", "fail", "no limit on units"},
		{ok + "expect violation stop", "fail", ":3: .*seen it hold"},
		{"reply t11 ok\n" + ok + "expect total tasks=1", "fail", ":1: .*did you mean t1"},
		{"reply * ok times=2\n" + ok + "expect total tasks=1", "fail", "served 1 of 2"},
		{ok + "timeline\nstdout declined", "fail", ":4: .*no match"},
		{"reply t1 ok text=" + strings.Repeat("long", 30) + "\n" + ok + "expect task t1 text=" + strings.Repeat("long", 29), "fail", `-wanted \+seen`},
		// One expected violation excuses no other.
		{"set retry.gateway.attempts=2 retry.gateway.jitter=none\nreply t1 503\nsubmit t1\nguard stop\nexpect violation stop", "fail", "rule accounting"},
	} {
		wantResult(t, evaluateText(t, runner.Params{}, c.script), c.verdict, c.told)
	}
}

func TestScriptAsSaved(t *testing.T) {
	const clean = "# Größe.\nsubmit t1\ndrain\ntimeline t1\nstdout released\ncmp stdout want.txt\nexpect outcome w.cue\n-- w.cue --\ntotal: accepted: 1\n-- want.txt --\n" +
		"0s  t1  intake\n0s  t1  send 1 (first), reserves 6000\n1s  t1  reply 1: end_turn, uses 1500\n1s  t1  released\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{clean, crlf, strings.ReplaceAll(clean, "\n", "\r"), "\uFEFF" + clean, utf16, strings.TrimSuffix(clean, "\n"), strings.Replace(clean, "submit ", "\t submit\t", 1)} {
		wantResult(t, evaluateText(t, runner.Params{}, text), "pass", "")
	}
	wantResult(t, evaluateText(t, runner.Params{}, utf16[2:]), "invalid", "save it as UTF-8")
}

func TestExecWhenAllowed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs echo")
	}
	wantResult(t, evaluateText(t, runner.Params{AllowExec: true}, "submit t1\nexec echo hello\nstdout hello\n"), "pass", "")
}

// crowded has jitter in two layers, ties at nearly every instant, a queue, a dry retry bucket and a Stop.
const crowded = `set retry.sdk.attempts=2 retry.app.jitter=full retry.maxAttempts=4 retry.attemptTimeout=2s task.allowance=2s
set allocation.units=900000 allocation.concurrency=45 allocation.queue=10 service.latency.base=1s service.latency.spread=0.5
reply * silence times=45
reply * ThrottlingException after=1s retryAfter=1s times=20
reply * ok after=2s times=10
reply * 503 after=1s times=10
submit a count=50 check=1s
submit b count=10 queued=2s
advance 6s
guard stop
guard resume
submit a count=20
drain
require late-reply
`

func TestSameSeedSameLogs(t *testing.T) {
	logs := func(seed uint64) []byte {
		result := evaluateText(t, runner.Params{Seed: seed}, crowded)
		wantResult(t, result, "pass", "")
		data, err := json.Marshal(result.Logs)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	first := logs(7)
	if !bytes.Contains(first, []byte("sdk-retry-quota")) || bytes.Equal(first, logs(8)) {
		t.Fatal("the script must run the retry bucket dry, and depend on its seed")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for run := range 100 {
		runtime.GOMAXPROCS(1 + run%2)
		if !bytes.Equal(logs(7), first) {
			t.Fatalf("run %d differs from the first", run)
		}
	}
}
