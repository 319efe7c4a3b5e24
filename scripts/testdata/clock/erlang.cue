// Ten slots and no queue, so Erlang's loss formula gives the answer. All figures are constructed.
charter: {
	task: deadline: "15s"
	route: {
		region:    "us-east-1"
		model:     "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
		maxTokens: 1000
		burndown:  5
	}
	allocation: {concurrency: 10, queue: 0}
	quotas: {tpm: "none", rpm: "none", daily: "none", otherConsumers: "none"}
	service: latency: {base: "6s", perOutputToken: "0s"}
	workload: {rate: 70, duration: "1h", mix: [{name: "note", input: 100, output: 10}]}
	objective: onTime: 0.99
	subject: {kind: "process", command: "python3 -B slots.py"}
}
