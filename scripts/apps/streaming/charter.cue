// The numbers that the streaming examples are written to. All are constructed.
charter: {
	task: {deadline: "15s", firstToken: "3s", allowance: "6s", margin: "1s"}
	route: {
		region:    "us-east-1"
		model:     "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
		maxTokens: 1000
		burndown:  5
	}
	retry: {maxAttempts: 3, sdk: attempts: 1, app: attempts: 3}
	allocation: concurrency: 8

	quotas: {
		tpm: {value: 200000, source: "assumed"}
		rpm: {value: 100, source: "assumed"}
		daily:          "none"
		otherConsumers: "none"
	}
	service: latency: {base: "800ms", perOutputToken: "12ms"}
	workload: {rate: 18, duration: "1h", mix: [{name: "question", input: 500, output: 100}]}
	objective: onTime: 0.99
	acceptAssumptions: "An example: the quotas and the latency are made up, and no release depends on them."

	// The others run with --app, such as --app 'node vercel_corrected.mjs'.
	subject: {
		kind:    "http"
		command: "python3 boto_corrected.py"
		http: {
			path: "/chat"
			body: {prompt: "{prompt}", deadlineMs: "{deadlineMs}"}
			stop: "/stop"
		}
	}
}
