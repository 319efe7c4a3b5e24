// Every field that can stand beside the others, each away from its default.
charter: {
	task: {
		name:       "summary"
		deadline:   "1m0s"
		allowance:  "6s"
		validation: "2s"
		margin:     "1s"
		calls:      2
		overhead:   "300ms"
		offline: deadline: "10m0s"
		accept: {
			stopReasons: ["tool_use"]
			contains: ["title"]
			pattern: "^\\{"
			shape:   "{title: string}"
			derived: true
		}
	}
	route: {
		region:    "us-east-1"
		model:     "anthropic.claude-sonnet-4-5-20250929-v1:0"
		profile:   "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
		maxTokens: 1000
		burndown:  5
		tier:      "priority"
		caching:   true
		account:   "012345678901"
		caller:    "arn:aws:iam::012345678901:role/summary"
		revisions: prompt: "v3"
		fallback: {
			region:    "us-west-2"
			model:     "amazon.nova-lite-v1:0"
			profile:   "us.amazon.nova-lite-v1:0"
			maxTokens: 900
			burndown:  1
			tier:      "flex"
			caching:   true
			after:     2
			quotas: {tpm: "none", rpm: "UNKNOWN", daily: "none", otherConsumers: "none"}
			latency: {base: "1s", perOutputToken: "5ms", perInputToken: "1µs", spread: 0.1, source: "measured"}
		}
	}
	subject: {
		kind: "http"
		command: ["python3", "app.py"]
		http: {
			ready:  "/health"
			path:   "/summaries/{task}"
			method: "PUT"
			headers: "X-Deadline": "{deadlineMs}"
			body: {text: "<{prompt}>", id: 9007199254740993, tags: [true, null, -1.5]}
			result:   "choices.0.text"
			degraded: "degraded"
			stop:     "/stop"
			resume:   "/resume"
		}
		env: LOG_LEVEL: "debug"
		sources: ["*.py"]
		ignore: ["*.log"]
		config: ["envelope.json"]
		deduplicates: true
		startup:      "10s"
	}
	retry: {
		maxAttempts: 48
		sdk: {mode: "adaptive", attempts: 2}
		app: {attempts: 4, backoff: "2s", jitter: "none"}
		gateway: {attempts: 2, backoff: "3s", jitter: "none", guarded: true}
		worker: {attempts: 3, backoff: "4s", jitter: "none"}
		attemptTimeout: "8s"
		linger:         "0s"
	}
	allocation: {units: 900000, window: "1m0s", concurrency: 10, queue: 5}
	quotas: {
		tpm: {value: 1000000, source: "applied", code: "L-F4DDD3EB", name: "Tokens per minute", collected: "2026-11-30"}
		rpm: {value: 0, source: "default"}
		daily:          "none"
		otherConsumers: "UNKNOWN"
	}
	service: {
		refill: "bucket"
		latency: {base: "1.8s", perOutputToken: "2ms", perInputToken: "10µs", spread: 0.25, source: "measured"}
		answer: {tool: "save", input: title: "A & B"}
		defaultMaxTokens: 8192
	}
	workload: {
		rate:       70.5
		runsPerDay: 2
		mix: [{
			name:   "short"
			weight: 3
			input:  2000
			output: {kind: "uniform", min: 100, max: 500}
			class: "offline"
			cache: {read: 100, write: 50}
			invalid: 0.01
		}, {
			name:   "long"
			weight: 0.5
			input: {kind: "lognormal", median: 4000, p95: 9000, max: 20000}
			output: {kind: "empirical", values: [900, 100, 300]}
			class:   "interactive"
			invalid: 0
		}]
		phases: [{name: "peak", duration: "5m0s", rate: 100, rampTo: 200, burst: 10, slowdown: 2, capacityErrors: 0.1, outage: true}]
	}
	objective: {onTime: 0.99, offline: onTime: 0.9, queueAge: "2s", recovery: "1m0s"}
	waive: "stop-retry": "The service has no Stop yet."
	acceptAssumptions: "The quota request is approved."
	challenges: [{by: "audit", text: "The peak is too low.", response: "It is last year's highest."}]
	exercise: {
		owner:     "platform"
		stopOwner: "on-call"
		isolation: "staging"
		read: {approver: "security", account: "012345678901", caller: "reader", region: "us-east-1", models: ["a.b"]}
		invoke: {approver: "security", account: "012345678901", caller: "invoker", region: "us-east-1", models: ["a.b"]}
		caps: {calls: 100, tokens: 700000, spend: 12.5, duration: "10m0s"}
		expires:  "2026-12-01T17:00:00Z"
		endpoint: "http://127.0.0.1:8080"
		corpus: ["corpus/*.txt"]

		stsEndpoint:     "http://127.0.0.1:8081"
		quotasEndpoint:  "http://127.0.0.1:8082"
		metricsEndpoint: "http://127.0.0.1:8083"
		prices: {input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75}
		quotaShare: 0.25
		stopAfter: {capacityErrors: 2, misses: 3}
		phases: [{name: "baseline", duration: "1m0s", rate: 6, input: 500, maxTokens: 200, concurrency: 2}]
	}
}
