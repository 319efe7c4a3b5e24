// The corrected side of every fault in this folder. All numbers are constructed.
charter: {
	task: {deadline: "15s", allowance: "6s", validation: "2s", margin: "1s"}
	route: {
		region:    "us-east-1"
		model:     "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
		maxTokens: 1000
		burndown:  5
	}
	retry: {maxAttempts: 3, sdk: attempts: 1, app: attempts: 3}
	quotas: tpm: {value: 200000, source: "assumed"}
}
