package script

import (
	"fmt"
	"slices"
	"strings"
)

// Command is one form of one script command. The reference is generated from these.
type Command struct {
	// Usage begins with the one or two words that select the command.
	Usage   string
	Summary string
	Options []Option
	// Keys lists what an expectation can compare.
	Keys []Option

	// words is the least and the most words that may follow; -1 is any number.
	words [2]int
	run   func(*session, arguments) error
}

// Option is a NAME=VALUE argument, or a key of an expectation.
type Option struct{ Name, Meaning string }

var (
	inputOption = Option{"input", "Input tokens. Default `$INPUT`."}
	countOption = Option{"count", "Makes N tasks of each name: `t count=3` is `t1 t2 t3`."}
)

// Commands lists every command.
var Commands []Command

// The handlers refer to Commands, so it cannot be initialised in place.
func init() {
	Commands = []Command{
		{Usage: "set PATH=VALUE...", words: [2]int{1, -1}, run: (*session).set,
			Summary: "Overrides the charter, before the first task. The result is vetted like the file."},
		{Usage: "seed N", words: [2]int{1, 1}, run: (*session).seed,
			Summary: "Fixes the seed of every random choice, such as jitter, in place of `--seed`. " +
				"It comes before the first task."},
		{Usage: "reply TASK KIND", words: [2]int{2, 2}, run: (*session).reply,
			Summary: "Queues the answer to the task's next send. KIND is `ok`, a native error type, " +
				"a bare HTTP status, `silence` or `reset`. " +
				"TASK may be `*`, used once a task's own replies have run out. " +
				"No quota throttles a scripted reply, but an `ok` uses its tokens, and is cut at `maxTokens`. " +
				"One that is left unused fails the script. An unscripted send gets the `service` model's answer, " +
				"after 1s if the charter has no latency.",
			Options: []Option{
				{"after", "Time from the send to the reply, or to a stream's end. Default: " +
					"the service's latency for `ok`, and 0s for an error."},
				{"times", "How many sends it answers, or `any` for all. Default 1."},
				{"output", "Output tokens. Default 100, or `maxTokens` if that is less."},
				{"text", "The answer's text. Default: `service.answer` or else a sentence, " +
					"with a marker that traces it to its send."},
				{"stopReason", "Default `end_turn`, or `tool_use` for a tool's answer."},
				{"firstToken", "Time from the send to a stream's first text, or `none` for one that fails before any. " +
					"Default: the service's, or a tenth of `after` less any `pause`."},
				{"pause", "A silence that follows the first text."},
				{"end", "How a stream fails, once all its text has come: `early` (with no stop event), " +
					"`torn` (within a frame), `reset`, `silence`, or an exception such as `ThrottlingException`. " +
					"A request with no stream gets that error, or a reset."},
				{"headers", "`early` sends a stream's headers at once, and `late` with its first frame. " +
					"Default: `service.headers`."},
				{"retryAfter", "Sends a `Retry-After` header with an error."},
				{"message", "An error's message."},
				{"route", "`main` or `fallback` keeps the reply for a send on that route."},
				{"optional", "`true` lets the reply go unused, for a script that must fit any subject."},
			}},
		{Usage: "submit TASK...", words: [2]int{1, -1}, run: (*session).submit,
			Summary: "Takes tasks in now, in the order given. A known ID is delivered again, with its first intake.",
			Options: []Option{inputOption, countOption,
				{"output", "Output tokens of the task's replies, where no `reply` gives them. Default 100."},
				{"queued", "How long the task waits before a worker starts. Default 0s. " +
					"For a subject that is not told of the wait, the script is unverified."},
				{"offline", "`true` gives it the deadline of `task.offline`."},
				{"check", "How long the content check takes. Default 0s."}}},
		{Usage: "race TASK...", words: [2]int{1, -1}, run: (*session).race, Options: []Option{inputOption, countOption},
			Summary: "Takes tasks in now, and releases their workers together on real threads."},
		{Usage: "fill", run: (*session).fill, Options: []Option{inputOption},
			Summary: "Submits `fill1`, `fill2` and so on until the subject turns one away, " +
				"or holds one back with its allocation full. Under a limit on units, " +
				"it then waits for their answers and tries again."},
		{Usage: "defer TASK STAGE", words: [2]int{2, 2}, run: (*session).deferStage,
			Summary: "From now on, makes the task wait at that stage until time is about to move, " +
				"so that all else at the instant goes first, later commands included. " +
				"STAGE is `attempt` (before an attempt is prepared), `send` (signed, just before the HTTP client), " +
				"`reply` (before the service answers) or `failure` (before the SDK's retryer hears of one). " +
				"TASK may be `*`. Deferred steps go in the order of their `defer` lines. " +
				"With a process, the script is unverified."},
		{Usage: "probe", run: (*session).probe,
			Summary: "Submits `probe1`, `probe2` or the next, with an input a little too large for the units that " +
				"are free. A subject that has miscounted sends it, and breaks the `allocation` rule. " +
				"It does nothing with no limit on units, or with more than 5 million free."},
		{Usage: "advance DURATION", words: [2]int{1, 1}, run: (*session).advance, Summary: "Moves time by that much."},
		{Usage: "drain", run: (*session).drain,
			Summary: "Moves time until nothing is pending, or at the latest to the last cutoff plus `retry.linger`."},
		{Usage: "await sent TASK", words: [2]int{1, 1}, run: (*session).awaitSent,
			Summary: "Moves time until the task has been sent or answered, or at the latest to the last cutoff."},
		{Usage: "await answered TASK", words: [2]int{1, 1}, run: (*session).awaitAnswered,
			Summary: "Moves time until the task has been answered, or at the latest to the last cutoff."},
		{Usage: "restart", run: (*session).restart,
			Summary: "Drains, closes the subject and starts a new one, " +
				"which is not stopped and has its whole allocation. Time and the service's quotas go on."},
		{
			Usage:   "guard stop",
			run:     (*session).stop,
			Summary: "Stops the subject. If it cannot be stopped, the script is unverified.",
		},
		{
			Usage:   "guard resume",
			run:     (*session).resume,
			Summary: "Resumes the subject. No deadline, count or allocation is refreshed.",
		},
		{Usage: "expect task ID COMPARISON...", words: [2]int{2, -1}, run: (*session).expectTask,
			Keys:    describe(taskKeys),
			Summary: "Checks one task."},
		{Usage: "expect attempt ID.N COMPARISON...", words: [2]int{2, -1}, run: (*session).expectAttempt,
			Keys:    describe(attemptKeys),
			Summary: "Checks a task's Nth send."},
		{Usage: "expect total COMPARISON...", words: [2]int{1, -1}, run: (*session).expectTotal,
			Keys:    describe(totalKeys),
			Summary: "Checks counts over all tasks."},
		{Usage: "expect allocation COMPARISON...", words: [2]int{1, -1}, run: (*session).expectAllocation,
			Keys:    describe(allocationKeys),
			Summary: "Checks the local allocation in quota units, as the wire implies it."},
		{Usage: "expect guard COMPARISON...", words: [2]int{1, -1}, run: (*session).expectGuard,
			Keys:    describe(guardKeys),
			Summary: "Checks the sends around the latest Stop."},
		{Usage: "expect outcome FILE", words: [2]int{1, 1}, run: (*session).expectOutcome,
			Summary: "Checks a CUE file in the archive, of constraints on `#Outcome`. " +
				"That has the keys above under `total`, `tasks`, `allocation` and `guard`. " +
				"Each field that the file names must have been observed, " +
				"and a file that constrains nothing is bad input."},
		{Usage: "expect violation RULE", words: [2]int{1, 1}, run: (*session).expectViolation,
			Summary: "Says that the script is meant to break that rule. " +
				"It fails if the rule holds, or if any other is broken."},
		{Usage: "require SITUATION [TASK]", words: [2]int{1, 2}, run: (*session).require,
			Summary: "Makes the script unverified unless the situation has come about, " +
				"for that task if one is named. It counts as an expectation."},
		{Usage: "timeline [TASK]", words: [2]int{0, 1}, run: (*session).timeline,
			Summary: "Prints the events so far, for `cmp stdout FILE`, `stdout PATTERN` and `--update`."},
	}
}

// selector is the leading words of the usage that are typed as they stand.
func (c *Command) selector() []string {
	words := strings.Fields(c.Usage)
	if len(words) > 1 && words[1] == strings.ToLower(words[1]) {
		return words[:2]
	}
	return words[:1]
}

func findCommand(name string) *Command {
	for i := range Commands {
		if Commands[i].selector()[0] == name {
			return &Commands[i]
		}
	}
	return nil
}

func commandNames() (names []string) {
	for _, c := range Commands {
		names = append(names, c.selector()[0])
	}
	return slices.Compact(names)
}

func (s *session) dispatch(name string, args []string) error {
	var forms []string
	for i := range Commands {
		c := &Commands[i]
		switch selector := c.selector(); {
		case selector[0] != name:
		case len(selector) == 1:
			return s.invoke(c, args)
		case len(args) > 0 && args[0] == selector[1]:
			return s.invoke(c, args[1:])
		default:
			forms = append(forms, selector[1])
		}
	}
	if len(args) == 0 {
		return fmt.Errorf("usage: %s %s", name, strings.Join(forms, "|"))
	}
	return unknown("form of "+name, args[0], forms)
}

func (s *session) invoke(c *Command, args []string) error {
	a, err := parseArguments(args, c.Options)
	if err != nil {
		return err
	}
	if n := len(a.words); n < c.words[0] || c.words[1] >= 0 && n > c.words[1] {
		return fmt.Errorf("usage: %s", c.Usage)
	}
	return c.run(s, a)
}
