// The schema of a cutoff charter. To check one with stock CUE:
//
//	cue vet -c schema.cue charter.cue   (or charter.yaml, charter.json)
//
// A hidden field such as _window is a rule that ties the field of that name to others.
package schema

import (
	"list"
	"regexp"
	"strings"
	"time"
)

charter!: #Charter

[!="charter"]: error("the only top-level field is charter")

#Charter: {
	// When one task is done, and by when.
	task!: #Task
	// The route under test. All four operations draw on it.
	route!: #Route
	// The application under test. Without it, cutoff's own envelope stands in.
	subject?: #Subject
	// Every layer that may send a task again. All counts include the first attempt.
	retry: #Retry
	// The share of the quota that the application allows itself. An absent limit is no local limit.
	allocation: #Allocation
	// The service's limits on the route.
	quotas: #Quotas
	// What the inert Bedrock assumes.
	service: #Service
	// The traffic that is offered under load.
	workload?: #Workload
	// What the workload must achieve.
	objective?: #Objective
	// Fixtures that may stay unverified, each with its reason. A waiver never clears a failure.
	waive?: #Waivers
	// Why assumed or default quotas and latency are good enough for a release.
	acceptAssumptions?: #Text
	// What reviewers have put against the evidence. The record shows it, and no verdict depends on its words.
	challenges?: [...#Challenge] | error("want a list of {by, text, response}")
	// Authority for a live exercise. Nothing offline needs it.
	exercise?: #Exercise
}

#Task: {
	// A label for reports.
	name?: #Text
	// From intake to the cutoff. Nothing ever resets it.
	deadline!: #PositiveSpan
	// From intake until the caller has the first text. An interactive task that misses it is late, and counts against objective.onTime.
	firstToken?: #PositiveSpan
	// The time set aside for one attempt. A planning figure, not a timeout. With it, no send may start
	// unless allowance, validation and margin end before the cutoff. Without it, any send before the cutoff may.
	allowance?: #PositiveSpan
	// The time that the content check takes.
	validation: *"0s" | #Span
	// Spare time before the cutoff.
	margin: *"0s" | #Span
	// Usable replies that one task needs. Each has its own attempt budget.
	calls: *1 | #Attempts
	// Time that a task spends outside the model under load, such as retrieval or computing.
	overhead: *"0s" | #Span
	// The content rule that an answer must pass to be released.
	accept: #Accept
	// What differs for the workload's offline tasks.
	offline?: {
		// Their deadline, which is no shorter than that of other tasks.
		deadline!: #PositiveSpan
	}

	_firstToken: {if firstToken != _|_ if time.ParseDuration(firstToken) > time.ParseDuration(deadline) {error("cannot be longer than task.deadline")}}
	_offline: {if offline != _|_ if time.ParseDuration(offline.deadline) < time.ParseDuration(deadline) {error("needs a deadline of at least task.deadline")}}
}

#Accept: {
	// The stop reasons that may be released.
	stopReasons: *["end_turn", "stop_sequence"] | [#StopReason, ...#StopReason] | error("want a list of at least one stop reason")
	// Text that the answer must contain, all of it.
	contains?: #Filled | [...#Filled] | error("want a string or a list of strings, none empty")
	// A regular expression that must match somewhere in the answer.
	pattern?: #Filled & regexp.Valid | error("want a regular expression in RE2 syntax")
	// The answer must be JSON that satisfies this, and has every regular field that it names.
	shape?: #Text | error("want CUE source in a string, such as \"{title: string}\"")
	// Whether the application releases something that it derives from the answer, such as a label,
	// and not the answer's own words.
	derived: *false | #Bool
}

#Target: {
	// The Region that requests are sent to.
	region!: =~"^[a-z]{2,4}(-[a-z]+)+-[0-9]+$" | error("want a Region such as \"us-east-1\"")
	// The model. It goes on the wire unless there is a profile.
	model!: #ModelID
	// The inference profile that goes on the wire in the model's place.
	profile?: #ModelID
	// The highest ceiling on output tokens that a request carries.
	maxTokens!: #PositiveTokens
	// Quota units that one output token costs. See the model's card; no default is safe.
	burndown!: #Attempts
	// The service tier.
	tier: *"default" | "priority" | "flex" | "reserved" | error("want \"default\", \"priority\", \"flex\" or \"reserved\"")
	// Whether requests may carry cache points.
	caching: *false | #Bool
	// Input tokens that cutoff cannot work out from a request, or that differ from its table of models. Take them from a reply's usage.
	tokens?: {
		// What the model's template adds to any request.
		request?: #Tokens
		// What the model's instructions for tools add to a request that has any.
		tools?: #Tokens
		// One image. Without it, an inline image is counted by its dimensions.
		image?: #Tokens
		// One document that is not plain text, such as a PDF. Write 0 if the workload's input includes it.
		document?: #Tokens
		// One video.
		video?: #Tokens
		// One audio clip.
		audio?: #Tokens
	}
}

#Route: {
	#Target

	// What cutoff's own envelope calls, where it stands in and in a live exercise. Your application may call any of them.
	// Without it, Converse, or ConverseStream if there is a task.firstToken.
	operation?: "Converse" | "ConverseStream" | "InvokeModel" | "InvokeModelWithResponseStream" |
		error("want \"Converse\", \"ConverseStream\", \"InvokeModel\" or \"InvokeModelWithResponseStream\"")
	// The AWS account.
	account?: #Account
	// The principal that calls, such as a role's ARN.
	caller?: #Text
	// Revisions of whatever else shapes the result, such as prompt, corpus or rubric.
	revisions?: {[#Text]: #Text}
	// An approved second route, which application and worker retries move to.
	fallback?: #Fallback
}

#Fallback: {
	#Target

	// Failed attempts before retries move to the fallback.
	after: *1 | #Attempts
	// The fallback's own limits.
	quotas: #Quotas
	// The fallback's own latency.
	latency?: #Latency
}

#Subject: {
	// What runs: cutoff's envelope, your Go code, a program that talks JSON lines, or an HTTP service.
	kind!: "envelope" | "go" | "process" | "http" | error("want \"envelope\", \"go\", \"process\" or \"http\"")
	// How to start it.
	command?: #Text | [#Text, ...string] | error("want a command line, or a list of its words")
	// How to give it a task over HTTP.
	http?: #HTTP
	// Extra environment variables.
	env?: {[#EnvName]: string}
	// Files, folders or globs that belong to the application's revision, beside its project or module.
	sources?: [...#Text]
	// Files, folders or globs to leave out of the revision, beside those that git ignores.
	ignore?: [...#Text]
	// The files that hold this charter's `cutoff export`. Without it, every export in the project does.
	config?: [...#Text]
	// Whether it knows task IDs, and so releases a task once however often that is delivered.
	deduplicates: *false | #Bool
	// The time that it may take to get ready.
	startup: *"30s" | #PositiveSpan
	// The processor cores that it has in production, over all its copies. Without it, one.
	cores?: number & >0 & <=100_000 | error("want a number of cores above 0")
	// Servers on this machine, each as `127.0.0.1:PORT` or a Unix socket's absolute path, that only answer when
	// asked and in which nothing expires. A process that connects to any other runs in real time.
	timeless?: [...#LocalServer]

	_command: {
		if kind == "process" || kind == "http" if command == _|_ {error("is required when kind is \"process\" or \"http\"")}
		if kind == "envelope" || kind == "go" if command != _|_ {error("would never run unless kind is \"process\" or \"http\"")}
	}
	_http: {
		if kind == "http" if http == _|_ {error("is required when kind is \"http\"")}
		if kind == "envelope" || kind == "process" if http != _|_ {error("has no use unless kind is \"http\" or \"go\"")}
	}
}

#HTTP: {
	// A GET path that answers 2xx once the service is ready. Without it, an open port is ready.
	ready?: #URLPath
	// Where a task is sent. It may hold the same placeholders as body.
	path: *"/" | #URLPath
	// The method that sends a task.
	method: *"POST" | "PUT" | "PATCH" | "GET" | error("want \"POST\", \"PUT\", \"PATCH\" or \"GET\"")
	// Request headers. Values may hold the same placeholders as body.
	headers?: {[#HeaderName]: #Line}
	// The request's JSON. Its strings may hold `{task}`, `{prompt}`, `{input}`, `{deadlineMs}`,
	// `{model}` and `{maxTokens}`. Without it, the body is an object with those six fields.
	body?: _
	// Where the answer is in a JSON response. Without it, the whole body is the answer.
	result?: #DottedPath
	// A field of the response that is true when the answer is the application's own fallback.
	degraded?: #DottedPath
	// How to read server-sent events or JSON lines that are in no format that cutoff knows.
	stream?: {
		// Where an event has its piece of text.
		text?: #DottedPath
		// What marks an event of failure: its name or type, the start of its data, a field that is set, or `PATH=VALUE`.
		failure?: #Text
		// The event without which your client takes the answer for a failure: its name, type or whole data, a field that is set, or `PATH=VALUE`.
		done?: #Text
	}
	// A POST path that stops the service's work.
	stop?: #URLPath
	// A POST path that resumes it.
	resume?: #URLPath

	_resume: {if resume != _|_ if stop == _|_ {error("needs stop")}}
}

#Retry: {
	// Sends per call, all layers together.
	maxAttempts: *3 | #Attempts
	// The AWS SDK's own retryer.
	sdk: {
		// The retry mode.
		mode: *"standard" | "adaptive" | error("want \"standard\" or \"adaptive\"")
		// Attempts per SDK call.
		attempts: *1 | #Attempts
	}
	// The application's loop around the SDK.
	app: {
		// Tries of the SDK call.
		attempts: *3 | #Attempts
		#Backoff
	}
	// A resending hop after the client.
	gateway: {
		// Sends per request that it receives.
		attempts: *1 | #Attempts
		#Backoff

		// Whether the guard sees its resends.
		guarded: *false | #Bool
	}
	// A worker that delivers the whole task again.
	worker: {
		// Deliveries of the task.
		attempts: *1 | #Attempts
		#Backoff
	}
	// When the task stops waiting for one attempt, to the end of any stream. Without it, at the cutoff.
	attemptTimeout?: #PositiveSpan
	// The silence after which the task hangs up on a stream, as with boto3's read_timeout. Without it, any pause is waited out.
	idleTimeout?: #PositiveSpan
	// How long an attempt is still listened to after that. 0s closes the connection.
	linger: *"60s" | #Span
}

#Backoff: {
	// The first wait. It doubles, up to 20s.
	backoff: *"1s" | #Span
	// With "full", each wait is drawn between 0 and its nominal length.
	jitter: *"full" | "none" | error("want \"full\" or \"none\"")
}

#Allocation: {
	// Quota units: a fixed batch, or the amount per window.
	units?: #Units
	// The sliding window in which an attempt counts against units.
	window?: #PositiveSpan
	// Attempts being waited for at once.
	concurrency?: #PositiveCount
	// Attempts that may wait for a slot. Nothing waits for units. With 0, work is declined at once.
	queue: *0 | #Count

	_window: {if window != _|_ if units == _|_ {error("needs units, the amount allowed in each window")}}
	_queue: {if queue > 0 if concurrency == _|_ {error("needs concurrency, since a queue waits for a slot")}}
}

#Quotas: {
	// Tokens a minute.
	tpm: #Quota
	// Requests a minute.
	rpm: #Quota
	// Tokens a day.
	daily: #Quota
	// Tokens a minute that others draw from the same quota.
	otherConsumers: #Quota
}

#Quota: *"UNKNOWN" | "none" | #Figure | error("want \"UNKNOWN\", \"none\" or {value, source}")

#Figure: {
	// The figure. 0 is a real value.
	value!: #Units
	// Whether it is the account's applied value, AWS's default, or an assumption.
	source!: "applied" | "default" | "assumed" | error("want \"applied\", \"default\" or \"assumed\"")
	// The Service Quotas code.
	code?: =~"^L-[0-9A-Z]{8}$" | error("want a quota code such as \"L-F4DDD3EB\"")
	// The quota's name in Service Quotas.
	name?: #Text
	// When it was read.
	collected?: string & time.Format("2006-01-02") | #Instant | error("want a date such as \"2026-11-30\", or an RFC 3339 time")
}

#Service: {
	// How quota refills, which AWS does not publish. Under load, "worst" tries the other three;
	// scripts take "sliding" for it.
	refill: *"worst" | "fixed" | "sliding" | "bucket" | error("want \"worst\", \"fixed\", \"sliding\" or \"bucket\"")
	// How long a reply takes. Without it, scripts take 1s.
	latency?: #Latency
	// Whether a stream's headers come at once or with its first text, which AWS does not publish. Without it, sends take turns.
	headers?: "early" | "late" | error("want \"early\" or \"late\"")
	// What the model replies. Without it, a sentence and each string of task.accept.contains.
	answer?: #Filled | #Answer | error("want a string, {text} or {tool, input}")
	// A second reply, from which the application releases something else. For a tool call, it is the input as JSON. task.accept.derived needs it.
	otherAnswer?: #Filled
	// The ceiling that is assumed for a request that sends none.
	defaultMaxTokens: *4096 | #PositiveTokens
}

#Latency: {
	// The time of a reply with no tokens. A stream's first text comes after this and the input's time.
	base!: #Span
	// Added for each output token.
	perOutputToken: *"0s" | #TokenSpan
	// Added for each input token.
	perInputToken: *"0s" | #TokenSpan
	// The sigma of a log-normal factor whose median is 1.
	spread: *0 | number & >=0 & <=3 | error("want a number from 0 to 3")
	// Where these figures come from.
	source: *"assumed" | "measured" | error("want \"assumed\" or \"measured\"")
}

#Answer: {
	// The reply's text.
	text?: #Filled
	// The tool that the reply calls.
	tool?: =~"^[a-zA-Z0-9_-]{1,64}$" | error("want a tool name of up to 64 letters, digits, _ and -")
	// The tool call's input.
	input?: {...}

	if tool == _|_ {text!: _}
	_text: {if text != _|_ if tool != _|_ {error("cannot go with tool")}}
	_input: {if input != _|_ if tool == _|_ {error("needs tool")}}
}

#Workload: {
	// Tasks a minute, arriving at random (Poisson).
	rate?: #Rate
	// How long tasks keep arriving. Without it, an hour, or the whole of a trace.
	duration?: #PositiveSpan
	// How many times a day the whole workload runs, evenly spaced. Without it, one rate goes on all day.
	runsPerDay?: #Factor
	// The kinds of task.
	mix?: [#Slice, ...#Slice] | error("want a list of at least one {name, input, output}")
	// Recorded arrivals and sizes, in place of rate and mix.
	trace?: #Trace
	// Stretches of the run, in order, in place of duration.
	phases?: [#Phase, ...#Phase] | error("want a list of at least one {name, duration}")

	_mix: {if mix != _|_ if !list.UniqueItems([for s in mix {s.name}]) {error("needs a different name for each entry")}}
	_rate: {if rate != _|_ if trace != _|_ if trace.file != _|_ {error("cannot go with trace, which has its own arrivals; use trace.scale")}}
	_duration: {if duration != _|_ if phases != _|_ {error("cannot go with phases, which have their own")}}
	_phases: {if phases != _|_ if !list.UniqueItems([for p in phases {p.name}]) {error("needs a different name for each entry")}}
}

#Slice: {
	// A label for this kind of task.
	name!: #Text
	// Its share of tasks, relative to the other weights.
	weight: *1 | #Factor
	// Input tokens, apart from cached ones.
	input!: #Size
	// Output tokens that the model would write with no ceiling.
	output!: #Size
	// Whether someone is waiting for it.
	class: *"interactive" | "offline" | error("want \"interactive\" or \"offline\"")
	// Prompt cache use.
	cache?: {
		// Tokens read from the cache.
		read: *0 | #Tokens
		// Tokens written to the cache.
		write: *0 | #Tokens
	}
	// The share of these tasks whose input the service refuses as invalid.
	invalid: *0 | #Share
}

#Size: #Tokens | #Distribution | error("want a whole number from 0 to 10,000,000, or a distribution")

#Distribution: {
	// "uniform" takes min and max; "lognormal" takes median and p95, cut to any min and max;
	// "empirical" takes values.
	kind!: "uniform" | "lognormal" | "empirical" | error("want \"uniform\", \"lognormal\" or \"empirical\"")
	// The smallest size.
	min?: #Tokens
	// The largest size.
	max?: #PositiveTokens
	// The size that half of the tasks exceed.
	median?: #PositiveTokens
	// The size that one task in twenty exceeds.
	p95?: #PositiveTokens
	// Sizes, each as likely as the next.
	values?: [#Tokens, ...#Tokens] | error("want a list of at least one size")

	_kind: {
		if kind == "uniform" if max == _|_ || median != _|_ || p95 != _|_ || values != _|_ {error("\"uniform\" needs max, and takes only min besides")}
		if kind == "lognormal" if median == _|_ || p95 == _|_ || values != _|_ {error("\"lognormal\" needs median and p95, and takes no values")}
		if kind == "empirical" if values == _|_ || min != _|_ || max != _|_ || median != _|_ || p95 != _|_ {error("\"empirical\" needs values, and takes nothing else")}
	}
	_max: {if min != _|_ if max != _|_ if max < min {error("must be at least min")}}
	_p95: {if median != _|_ if p95 != _|_ if p95 < median {error("must be at least median")}}
}

#Trace: {
	// The trace's path, from the charter's folder. Without it, the other fields serve --trace.
	file?: #Text
	// A factor on its arrival rate. Times are divided by it.
	scale: *1 | #Factor
	// How many times it is played, end to end.
	repeat: *1 | #PositiveCount
	// Whether the workload's duration or phases may end the trace early.
	cut: *false | #Bool
	// The names of its columns, where they cannot be recognised.
	columns?: {
		// The arrival time.
		time?: #Text
		// Input tokens.
		input?: #Text
		// Output tokens.
		output?: #Text
		// Tokens read from the cache.
		cacheRead?: #Text
		// Tokens written to the cache.
		cacheWrite?: #Text
		// The slice that a row belongs to.
		name?: #Text
		// The model that was called.
		model?: #Text
	}
	// The unit of numeric arrival times.
	timeUnit?: "d" | "h" | "m" | "s" | "ms" | "us" | "ns" | error("want \"d\", \"h\", \"m\", \"s\", \"ms\", \"us\" or \"ns\"")
	// How dates are written: "day-first", "month-first" or a pattern such as "%d/%m/%Y %H:%M:%S".
	timeFormat?: #Text
	// The decimal mark.
	decimal?: "." | "," | error("want \".\" or \",\"")
	// The model whose rows are kept, or "*" for all.
	model?: #Text
	// What becomes of rows that have no tokens, or that failed and lack a count.
	failed?: "skip" | "replay" | error("want \"skip\" or \"replay\"")
	// Where cached tokens are counted, if the file does not show it: inside the input's count, beside it, or only reads inside.
	cached?: "inside" | "beside" | "reads-inside" | error("want \"inside\", \"beside\" or \"reads-inside\"")
}

#Phase: {
	// A label, such as "peak" or "recovery".
	name!: #Text
	// How long it lasts.
	duration!: #PositiveSpan
	// Tasks a minute. Without it, the workload's rate.
	rate?: #Rate
	// The rate that it has moved to, evenly, by its end.
	rampTo?: #Rate
	// Extra tasks that arrive together at its start.
	burst: *0 | #Count
	// A factor on the main route's latency.
	slowdown: *1 | #Factor
	// The share of the main route's requests that get a 503.
	capacityErrors: *0 | #Share
	// Whether the main route is down.
	outage: *false | #Bool
}

#Objective: {
	// Tasks accepted, as a share of all those offered, declined ones included. Interactive tasks must meet it alone.
	onTime!: #Goal
	// What differs for the workload's offline tasks.
	offline?: {
		// The share of them that must be accepted.
		onTime!: #Goal
	}
	// The longest that a task may wait in a queue.
	queueAge?: #PositiveSpan
	// How soon after a disturbance ends onTime must be met again.
	recovery?: #PositiveSpan
	// The most tasks that one disturbance may lose.
	lost?: #Count
	// The most tasks that one disturbance may cause to be sent again.
	replayed?: #Count
}

#Waivers: {[#Waivable]: #Text}

#Challenge: {
	// Who made it.
	by!: #Text
	// What they doubt, or what they checked and found.
	text!: #Text
	// The reply to it. Without one, a pass has a caveat.
	response?: #Text
}

#Exercise: {
	// Who answers for the exercise.
	owner?: #Text
	// Who can stop it.
	stopOwner?: #Text
	// The isolated environment that it runs in.
	isolation?: #Text
	// Permission to read quotas and metrics, and to count tokens. It never permits inference.
	read?: #Grant
	// Permission for inference. It never permits reading.
	invoke?: #Grant
	// The most that the exercise may use.
	caps?: {
		// Sends.
		calls!: #PositiveCount
		// Quota units.
		tokens!: #Units
		// Money, in the currency of the prices given.
		spend!: number & >=0 & <=1e9 | error("want a number from 0 to 1,000,000,000")
		// Time from the first send, pauses included.
		duration!: #PositiveSpan
	}
	// What a million tokens cost on this route and tier. Without them, spend is UNKNOWN and nothing is sent.
	prices?: {
		// Input.
		input!: #Price
		// Output.
		output!: #Price
		// Reads from the cache. Needed with route.caching.
		cacheRead?: #Price
		// Writes to the cache. Needed with route.caching.
		cacheWrite?: #Price
	}
	// The most that a phase may plan to use of a quota, after other consumers.
	quotaShare: *0.5 | number & >0 & <=0.8 | error("want a share above 0 and at most 0.8")
	// How much trouble within one minute fails a phase and stops the exercise.
	stopAfter: {
		// Replies of 429 or 5xx, and failed connections.
		capacityErrors: *5 | #Attempts
		// Tasks that were not accepted.
		misses: *5 | #Attempts
	}
	// The steps of the exercise. Each keeps the settings of the last, and changes at most one.
	// Without them, the workload is offered as it stands.
	phases?: [#ExercisePhase, ...#ExercisePhase] | error("want a list of at least one {name, duration}")
	// When both permissions end.
	expires?: #Instant
	// An endpoint in place of AWS's own for Bedrock Runtime. With any such endpoint, the exercise is a rehearsal.
	endpoint?: #Endpoint
	// The same for STS.
	stsEndpoint?: #Endpoint
	// The same for Service Quotas.
	quotasEndpoint?: #Endpoint
	// The same for CloudWatch.
	metricsEndpoint?: #Endpoint
	// Approved input files or globs, each file one prompt. Without them, inputs are synthetic.
	corpus?: [...#Text]

	_invoke: {if invoke != _|_ if stopOwner == _|_ || isolation == _|_ || caps == _|_ {error("needs stopOwner, isolation and caps")}}
	_expires: {if read != _|_ || invoke != _|_ if expires == _|_ {error("is required with read or invoke")}}
}

#ExercisePhase: {
	// A label, such as "baseline".
	name!: #Text
	// How long tasks keep arriving.
	duration!: #PositiveSpan
	// Tasks a minute, in place of the workload's.
	rate?: #Rate
	// Input tokens, in place of those of each entry in the mix.
	input?: #Size
	// The ceiling on output tokens, at most the route's.
	maxTokens?: #PositiveTokens
	// Attempts being waited for at once, at most the allocation's.
	concurrency?: #PositiveCount
}

#LocalServer: =~#"^((127\.\d+\.\d+\.\d+|localhost|\[::1\]):[1-9]\d{0,4}|/.+)$"# |
	error("want 127.0.0.1:PORT, or a socket's absolute path")

#Price:    number & >=0 & <=1M | error("want a number from 0 to 1,000,000")
#Endpoint: =~"^https?://[^\\s/@?#]+(/[^\\s?#]*)?$" | error("want an http or https URL with no password or query")

#Grant: {
	// Who granted it.
	approver!: #Text
	// The account that it covers.
	account!: #Account
	// The principal that it covers.
	caller!: #Text
	// The Region that it covers.
	region!: #Text
	// The models or profiles that it covers, as they go on the wire.
	models!: [#ModelID, ...#ModelID] | error("want a list of at least one model")
}

// What one script observed, for `expect outcome`.
#Outcome: {
	// Counts over all tasks.
	total?: {
		// Tasks submitted.
		tasks?: #Tally
		// Tasks sent at least once.
		attempted?: #Tally
		// Sends.
		attempts?: #Tally
		// Results released.
		releases?: #Tally
		// Tasks that got the application's own fallback answer.
		degraded?: #Tally
		// Tasks with no disposition yet.
		pending?: #Tally
		// Released.
		accepted?: #Tally
		// Never sent.
		declined?: #Tally
		// Sent, then ended by Stop.
		stopped?: #Tally
		// Valid content came too late to release.
		late?: #Tally
		// Content came and failed the rule.
		rejected?: #Tally
		// Some attempt has no observed outcome.
		unresolved?: #Tally
		// Every attempt failed, and the time gate refused another.
		expired?: #Tally
		// Every attempt failed, and attempts, allocation or the error's type forbade another.
		unavailable?: #Tally
	}
	// Each task, by its ID.
	tasks?: {[string]: #TaskOutcome}
	// Quota units.
	allocation?: {
		// Held by attempts being waited for.
		reserved?: #Tally
		// Held by attempts whose usage was never seen.
		unknown?: #Tally
		// Settled.
		spent?: #Tally
		// Left. Observed only under a limit on units.
		free?: int | error("want a whole number")
	}
	// Observed once there has been a Stop.
	guard?: {
		// Sends at Stop.
		before?: #Tally
		// Sends now.
		after?: #Tally
		// Attempts in flight at Stop.
		inflight?: #Tally
	}
}

#TaskOutcome: {
	// How the task ended.
	disposition?: "accepted" | "declined" | "stopped" | "late" | "rejected" | "unresolved" | "expired" | "unavailable" |
		error("want accepted, declined, stopped, late, rejected, unresolved, expired or unavailable")
	// Why it was not accepted.
	reason?: "time" | "allocation" | "attempts" | "stop" | "binding" | "error" | "truncated" | "content" | "canceled" |
		error("want time, allocation, attempts, stop, binding, error, truncated, content or canceled")
	// Its sends.
	attempts?: #Tally
	// From intake until the caller was answered.
	elapsed?: time.Duration & =~"^[0-9]" | error("want a duration such as \"1.5s\"")
	// The same in milliseconds, for arithmetic.
	elapsedMs?: number & >=0 | error("want a number, 0 or more")
	// Its results released.
	releases?: #Tally
	// Native error types, in order.
	errors?: [...string]
	// The answer released.
	text?: string
}

#Span: S={time.Duration & =~"^[0-9.]", _ns: time.ParseDuration(S) & <=(8760 * time.Hour)} |
		error("want a duration from \"0s\" to \"8760h\", such as \"1.5s\"")
#PositiveSpan: S={time.Duration & =~"^[0-9.]", _ns: time.ParseDuration(S) & >0 & <=(8760 * time.Hour)} |
		error("want a duration above \"0s\" and at most \"8760h\", such as \"15s\"")
#TokenSpan: S={time.Duration & =~"^[0-9.]", _ns: time.ParseDuration(S) & <=(10 * time.Second)} |
		error("want a duration from \"0s\" to \"10s\", such as \"22ms\"")
#Instant: time.Time | error("want an RFC 3339 time such as \"2026-11-30T17:00:00Z\"")

#Attempts:       int & >=1 & <=1000 | error("want a whole number from 1 to 1,000")
#Count:          int & >=0 & <=10M | error("want a whole number from 0 to 10,000,000")
#PositiveCount:  int & >=1 & <=10M | error("want a whole number from 1 to 10,000,000")
#Tokens:         #Count
#PositiveTokens: #PositiveCount
#Units:          int & >=0 & <=1P | error("want a whole number from 0 to 10^15")
#Tally:          int & >=0 | error("want a whole number, 0 or more")
#Rate:           number & >=0.000001 & <=10M | error("want a number from 0.000001 to 10,000,000")
#Factor:         number & >=0.000001 & <=1M | error("want a number from 0.000001 to 1,000,000")
#Share:          number & >=0 & <=1 | error("want a share from 0 to 1")
#Goal:           number & >0 & <=1 | error("want a share above 0 and at most 1, such as 0.99")
#Bool:           bool | error("want true or false")

#Filled:     string & !="" | error("want a string that is not empty")
#Text:       =~"[^\\s\\p{Z}]" | error("want a string that is not blank")
#Line:       string & !~"[\\x00-\\x08\\x0a-\\x1f\\x7f]" | error("want a string on one line")
#Account:    =~"^[0-9]{12}$" | error("want a string of 12 digits")
#ModelID:    =~"^[a-zA-Z0-9][a-zA-Z0-9:./_-]*$" & strings.MaxRunes(2048) | error("want a model's or profile's ID or ARN")
#URLPath:    =~"^/[^\\s\\x00-\\x1f]*$" | error("want a path that starts with / and has no spaces")
#DottedPath: =~"^[^.]+(\\.[^.]+)*$" | error("want a dotted path such as \"choices.0.text\"")
#HeaderName: =~"^[a-zA-Z0-9!#$%&'*+.^_`|~-]+$" | error("want a header name")
#EnvName:    =~"^[^=\\s\\x00]+$" & !~"(?i)^AWS_(ENDPOINT_URL.*|IGNORE_CONFIGURED_ENDPOINT_URLS|(DEFAULT_)?PROFILE|ACCESS_KEY(_ID)?|SECRET_(ACCESS_)?KEY|(SESSION|SECURITY)_TOKEN|BEARER_TOKEN.*|(CONFIG|SHARED_CREDENTIALS|CREDENTIAL|WEB_IDENTITY_TOKEN)_FILE|ROLE_ARN|CONTAINER_.*|EC2_METADATA_.*)$" &
	!~"(?i)^(AWS_BEDROCK_RUNTIME_ENDPOINT|ANTHROPIC_BEDROCK_(MANTLE_)?BASE_URL|(HTTPS?|ALL|NODE_USE_ENV)_PROXY)$" |
		error("want a variable other than the endpoint, proxy, credential and profile settings, which cutoff sets to keep the run offline")
#StopReason: "end_turn" | "stop_sequence" | "tool_use" | "max_tokens" | "guardrail_intervened" | "content_filtered" |
	"malformed_model_output" | "malformed_tool_use" | "model_context_window_exceeded" |
		error("want end_turn, stop_sequence, tool_use, max_tokens, guardrail_intervened, content_filtered, malformed_model_output, malformed_tool_use or model_context_window_exceeded")
#Waivable: "throttle" | "not-ready" | "unknown-usage" | "output-limit" | "last-slot" | "stop-retry" | "late-reply" | "recovers" |
	"broken-stream" | "slow-stream" |
	error("want throttle, not-ready, unknown-usage, output-limit, last-slot, stop-retry, late-reply, recovers, broken-stream or slow-stream; healthy cannot be waived")

// What cutoff check writes as record.json. To check one with stock CUE:
//
//	cue vet -c -d '#Record' schema.cue record.json
#Record: {
	format!:  "cutoff-record"
	version!: 1 | 2
	// The SHA-256 of all other fields. It shows accidents, not forgery.
	digest!:  #SHA256
	created!: #Instant
	// The version of cutoff that wrote it.
	tool!: string
	// The charter's path, from the record's folder.
	charter!: string
	// The user's scripts and script folders, from the charter's folder.
	scripts?: [...string]
	task?:     string
	subject!:  string
	route!:    string
	promise!:  string
	clock!:    string
	seed!:     #Tally
	decision!: #Decision
	// Each threshold, beside what was observed.
	checks!: [...{name!: string, verdict!: #Verdict, threshold!: string, observed!: string, fix?: string, ofLoad?: bool}]
	// All that the result is bound to. A change to any of them needs a new test.
	inputs!: [...{name!: string, value!: string, basis!: "measured" | "default" | "assumed" | "UNKNOWN"}]
	assumptions?: [...string]
	challenges?: [...#Challenge]
	results!: #Results
	// What a live exercise observed. Without it, the service's own behaviour is UNKNOWN.
	live?: {...}
	worksheet!: [...{
		title!: string
		fields!: [...{name!: string, value!: #Filled, unknown?: [...{what!: #Text, owner!: #Text, prevents!: #Text}]}]
	}]
	// The hash of every other file in the folder.
	files!: {[string]: #SHA256}
}

#Decision: {
	verdict!: #Verdict
	kind!:    "bounded envelope" | "narrower retest" | "rejected configuration" | "held evidence"
	// Tasks a minute that may be admitted. Only a bounded envelope has one.
	rate?: number & >0
	// The rate that the runs point to, in any other decision. It is no promise.
	provisional?: number & >0
	// Whether the rate comes from a sweep, or is all that one load run showed.
	rateFrom?:  "sweep" | "load"
	rateOf?:    "steady" | "peak" | "mean"
	limitedBy?: string
	// How long the job lasts, if the rate was shown only for a job that ends.
	lastsNs?: int & >0
	expires!:   #Instant
	next!:      #Text
	// The latest configuration in this folder that had a bounded envelope.
	lastSupported?: {configuration!: string, created!: #Instant, expires!: #Instant, rate!: number & >0}
}

// All of these are simulated.
#Results: {
	scripts!: [...{
		name!:     string
		fixture?:  bool
		verdict!:  #Verdict
		waived?:   string
		tasks!:    #Tally
		attempts!: #Tally
		late?:     #Tally
		stop?: {atNs!: #Tally, before!: #Tally, after!: #Tally, inFlight?: [...string]}
		findings?: [...string]
	}]
	// The run of the charter's workload, under its worst refill rule.
	load?: {
		refill!:     string
		durationNs!: #Tally
		rate!:       number & >=0
		tasks!:      #Tally
		attempted!:  #Tally
		attempts!:   #Tally
		onTime!:     #Share
		dispositions!: {[string]: #Tally}
		errors!: {[string]: #Tally}
		losses!: {[string]: #Tally}
		taskTimeP50Ns!: #Tally
		taskTimeP99Ns!: #Tally
		firstTokenP50Ns?: #Tally
		firstTokenP99Ns?: #Tally
		queueAgeMaxNs!: #Tally
		unknownSends!:  #Tally
		unknownUnits!:  #Tally
		tpm?:           #Tally
		// Tokens a minute, as the mean over each step.
		tokens!: [...{minute!: #Tally, held!: #Tally, settled!: #Tally}]
	}
	objective?:   #Share
	plannedRate?: number & >=0
	// The sweep's probes, with the 95% lower bound on each share.
	probes?: [...{rate!: number, refill!: string, tasks!: #Tally, onTime!: #Share, lower!: #Share, passes!: bool, pilot?: bool}]
	exploration?: {
		verdict!:   #Verdict
		seed!:      #Tally
		schedules!: #Tally
		tasks!:     #Tally
		reached?: [...string]
		neverReached?: [...string]
		without?: [...string]
		finding?: string
		script?:  string
	}
	// A few of the tasks that were not accepted. Times are from intake.
	failed?: [...{
		run!:         string
		task!:        string
		disposition!: string
		reason?:      string
		deadlineNs!:  #Tally
		answeredNs?:  #Tally
		attempts?: [...{layer!: string, sentNs!: #Tally, endedNs?: #Tally, outcome!: string}]
	}]
	// The SDKs that named themselves on the wire.
	sdks?: [...string]
}

#Verdict: "pass" | "fail" | "unverified"
#SHA256:  =~"^[0-9a-f]{64}$"
