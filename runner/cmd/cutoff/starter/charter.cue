// What one task promises, on one Bedrock Converse route. Every number here is
// constructed: replace it with your own. `cutoff schema` documents each field.
charter: {
	task: {
		name: "document-summary"
		// From intake to the cutoff. Nothing resets it.
		deadline: "15s"
		// An attempt goes only if these three, from now, end before the cutoff.
		allowance:  "6s" // for the model to reply
		validation: "2s" // for your content check
		margin:     "1s" // to spare
	}

	route: {
		region:    "us-east-1"
		model:     "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
		maxTokens: 1000
		// Quota units that one output token costs. AWS lists it for each model.
		burndown: 5
	}

	retry: {
		// Sends for one task, the first included, from all layers together.
		maxAttempts: 3
		// Leave retries to one layer, since layers multiply.
		sdk: attempts: 1
		app: {attempts: 3, backoff: "1s", jitter: "full"}
	}

	// The share of the quota that this application allows itself. An attempt
	// reserves input + maxTokens × burndown until its usage is known.
	allocation: {units: 200000, window: "60s"}

	// UNKNOWN is never taken for zero or for unlimited. A known quota looks like
	// {value: 200000, source: "applied"}, and one that does not apply is "none".
	quotas: {tpm: "UNKNOWN", rpm: "UNKNOWN", daily: "UNKNOWN", otherConsumers: "UNKNOWN"}

	// With no subject, cutoff's own envelope library stands in for your application.
	// To test the application itself, declare it:
	//
	// subject: {
	//     kind:    "http"
	//     command: "python3 app.py" // listens on $PORT
	//     http: {path: "/summarise", body: {document: "{prompt}"}, result: "summary"}
	//     sources: ["app.py"]
	// }
}
