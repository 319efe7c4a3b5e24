// The quota carries 80 tasks a minute: 400,000 ÷ (3,000 + 400 × 5). All figures are constructed.
charter: {
	task: {deadline: "20s", allowance: "8s", validation: "2s", margin: "1s"}
	route: {region: "us-east-1", model: "us.anthropic.claude-sonnet-4-5-20250929-v1:0", maxTokens: 1000, burndown: 5}
	subject: kind: "envelope"
	allocation: {units: 8000000, window: "60s"}
	quotas: {tpm: {value: 400000, source: "assumed"}, rpm: "none", daily: "none", otherConsumers: "none"}
	service: latency: {base: "800ms", perOutputToken: "12ms", spread: 0.2}
	workload: {rate: 40, duration: "10m", mix: [{name: "t", input: 3000, output: 400}]}
	objective: onTime: 0.95
	acceptAssumptions: "Constructed."
}
