package schema_test

import (
	"strings"
	"testing"
)

func TestFindings(t *testing.T) {
	const (
		mix      = `workload.mix=[{name:"a",input:2000,output:600}] `
		twoSizes = `workload.mix=[{name:"a",input:10,output:10},{name:"b",input:9000,output:2000}] `
		fallback = `route.fallback={region:"us-west-2",model:"m",maxTokens:1,burndown:1} `
	)
	quota := func(name, value string) string { return "quotas." + name + `={source:"applied",value:` + value + "} " }

	base := parse(t, "c.cue", minimal)
	for _, test := range []struct {
		assignments string
		// want has a part of each finding, in order, and "!" for a fatal one.
		want []string
	}{
		{"", nil},
		{"task.validation=8s task.margin=999ms", nil},
		{"task.validation=8s task.margin=1s", []string{"!c.cue:1: task.deadline: leaves no room for an attempt: allowance 6s + validation 8s + margin 1s = 15s"}},
		{"task.deadline=6s", []string{"!c.cue: task.deadline: leaves no room"}},
		{"task.overhead=15s", []string{"!task.overhead"}},
		{"task.calls=3", []string{"3 calls × allowance 6s + validation 0s + margin 0s = 18s"}},
		{"task.calls=1000 task.allowance=8759h task.deadline=8760h", []string{"no room for the whole task"}},

		{"allocation.units=5000", nil},
		{"allocation.units=0", []string{"!no reservation can ever fit"}},
		{mix + "allocation.units=6999", []string{"!input 2000 + maxTokens 1000 × burndown 5 = 7000 units, more than the 6999"}},
		{mix + "allocation.units=20000 workload.rate=2", []string{"fixed batch, which never refills: 20000 units ÷ 5000 a task = 4 tasks, or 2.0 minutes"}},
		{mix + "allocation.units=20000 workload.rate=4 allocation.window=1m", nil},
		{mix + "allocation.units=20000 workload.rate=5 allocation.window=1m", []string{"5 tasks a minute × 5000 a task = 25000, more than the 20000"}},
		{twoSizes + "allocation.units=6000 allocation.window=1m", []string{`"b" task can never be reserved`, `"b" answer is cut`}},
		{mix + "route.maxTokens=599", []string{"!600 tokens is more than route.maxTokens 599"}},
		{mix + "workload.mix.0.cache.read=1", []string{"route.caching is false"}},

		{"retry.sdk.attempts=3", []string{"sdk 3 × app 3 × gateway 1 × worker 1 = 9 sends, more than the budget of 3"}},
		{"retry.maxAttempts=6 retry.gateway.attempts=2", []string{"3 guarded sends × 2 = up to 6"}},
		{"retry.maxAttempts=6 retry.gateway.attempts=2 retry.gateway.guarded=true", nil},
		{"retry.attemptTimeout=15s", []string{"never fires"}},
		{"retry.attemptTimeout=7s retry.app.attempts=2", nil},
		{"retry.attemptTimeout=7s", []string{"3 attempts × 7s = 21s"}},
		{"retry.attemptTimeout=5s retry.linger=0s retry.sdk.attempts=3 retry.app.attempts=5 retry.maxAttempts=15 service.latency.base=6s",
			[]string{"!takes base 6s, and is abandoned at the timeout of 5s", "usage stays unknown", "15 attempts × 5s = 1m15s"}},

		{"service.latency.base=6s", nil},
		{"service.latency.base=7s", []string{"more than the 6s set aside"}},
		{"service.latency.base=15s", []string{"!not before the deadline"}},
		{"service.latency.base=15s service.latency.spread=0.5", []string{"not before the deadline"}},
		{"service.latency.base=8s task.calls=2", []string{"!2 calls × 8s = 16s"}},
		{mix + "service.latency.base=3s service.latency.perOutputToken=20ms", []string{"!base 3s + 600 output tokens × 20ms = 15s"}},
		{mix + "service.latency.base=3s service.latency.perOutputToken=10ms", []string{"= 9s, more than the 6s set aside"}},
		{twoSizes + "route.maxTokens=2000 service.latency.base=1s service.latency.perOutputToken=10ms", []string{`a typical "b" reply takes`}},

		{quota("tpm", "0") + quota("rpm", "0") + quota("daily", "0") + quota("otherConsumers", "0"), []string{"!tpm: the quota is 0", "!rpm: the quota is 0", "!daily: the quota is 0"}},
		{quota("tpm", "1000") + quota("rpm", "1"), nil},
		{quota("tpm", "999"), []string{"!input 0 + maxTokens 1000 = 1000 tokens, more than the quota of 999"}},
		{quota("tpm", "5000") + quota("otherConsumers", "5000"), []string{"!5000 − 5000 = 0"}},
		{mix + quota("tpm", "9000") + quota("rpm", "1") + "workload.rate=2", []string{"of quotas.tpm", "of quotas.rpm"}},
		{fallback + quota("tpm", "0"), []string{"the quota is 0"}},
		{fallback + quota("tpm", "0") + "route.fallback.after=3", []string{"!the quota is 0", "the fallback is never used"}},
		{"route.model=arn:aws:bedrock:us-east-1:012345678901:provisioned-model/abcdefabcdef", []string{"Provisioned Throughput"}},
		{"route.profile=arn:aws:bedrock:us-east-1:012345678901:default-prompt-router/a", []string{"route.profile: is outside on-demand Converse"}},
		{"route.profile=arn:aws:bedrock:us-east-1:012345678901:application-inference-profile/a", nil},
		{"route.tier=reserved", []string{"reserved tier"}},

		{"task.accept.contains=x", nil},
		{"task.accept.contains=x service.answer=y", []string{`!fails task.accept: the answer does not contain "x"`}},
		{"task.accept.pattern=x", []string{"set service.answer"}},
		{"task.accept.shape={}", []string{"set service.answer"}},
		{"service.answer.tool=t", []string{"!is a tool call"}},
		{`service.answer.tool=t task.accept.stopReasons=["tool_use"]`, nil},
		{`service.answer=y task.accept.stopReasons=["tool_use"]`, []string{"!text is rejected"}},
		{"task.accept.stopReasons.2=max_tokens", []string{"allows max_tokens"}},
	} {
		got := set(t, base, strings.Fields(test.assignments)...).Findings()
		ok := len(got) == len(test.want)
		for i := 0; ok && i < len(got); i++ {
			part, isFatal := strings.CutPrefix(test.want[i], "!")
			ok = got[i].Fatal == isFatal && strings.Contains(got[i].String(), part)
		}
		if !ok {
			t.Errorf("%s:\ngot  %v\nwant %q", test.assignments, got, test.want)
		}
	}
}
