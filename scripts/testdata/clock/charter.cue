// All figures are constructed.
charter: {
	task: deadline: "5s"
	route: {
		region:    "us-east-1"
		model:     "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
		maxTokens: 1000
		burndown:  5
	}
	retry: linger: "0s"
	quotas: {tpm: "none", rpm: "none", daily: "none", otherConsumers: "none"}
	service: latency: {base: "100ms", perOutputToken: "0s"}
	workload: {rate: 120, duration: "5s", mix: [{name: "note", input: 100, output: 10}]}
	objective: onTime: 0.5
	subject: {kind: "process", command: "python3 app.py"}
}
