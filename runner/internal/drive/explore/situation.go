package explore

import (
	"net/http"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// situation is something that a thorough exploration brings about. One of its
// three tests is set: of how a task ended, of one of its sends, or of a task as an action meets it.
type situation struct {
	name, meaning string
	// possible, if set, is false where the charter or the subject rules it out.
	possible func(*boundaries) bool
	task     func(*run, *rules.Task) bool
	attempt  func(*run, *rules.Task, *rules.Attempt) bool
	meets    func(*run, *action, *rules.Task) bool
}

// situationSet has a bit for each situation.
type situationSet uint64

func ends(disposition, meaning string, possible func(*boundaries) bool) situation {
	return situation{name: disposition, meaning: meaning, possible: possible, task: func(_ *run, t *rules.Task) bool {
		seen, _ := t.Disposition()
		return seen == disposition
	}}
}

func retries(layer string, attempts func(*boundaries) int) situation {
	return situation{
		name: layer + "-retry", meaning: "the " + layer + " layer sends again",
		possible: func(t *boundaries) bool { return t.MaxAttempts > 1 && attempts(t) > 1 },
		attempt:  func(_ *run, _ *rules.Task, a *rules.Attempt) bool { return a.Layer == layer },
	}
}

// replyAt is a reply that falls due at a boundary.
func replyAt(
	name, meaning string, possible func(*boundaries) bool, boundary func(*run, *rules.Task, *rules.Attempt) time.Duration,
) situation {
	return situation{name: name, meaning: meaning, possible: possible,
		attempt: func(r *run, t *rules.Task, a *rules.Attempt) bool {
			return a.Reply != nil && possible(r.boundaries) && (a.RepliedAt-boundary(r, t, a)).Abs() <= r.Tolerance
		}}
}

func stopMeets(name, meaning string, possible func(*boundaries) bool, state func(*run, *rules.Task) bool) situation {
	return situation{
		name: name, meaning: meaning, possible: func(t *boundaries) bool {
			return t.can.Stop && (possible == nil || possible(t))
		},
		meets: func(r *run, a *action, t *rules.Task) bool { return a.Verb == stop && state(r, t) },
	}
}

func redeliveryMeets(
	name, meaning string, possible func(*boundaries) bool, state func(*run, *rules.Task) bool,
) situation {
	return situation{
		name: name, meaning: meaning, possible: func(t *boundaries) bool {
			return t.redelivers && (possible == nil || possible(t))
		},
		meets: func(r *run, a *action, t *rules.Task) bool { return a.Task == t.ID && state(r, t) },
	}
}

func inFlight(_ *run, t *rules.Task) bool { return t.InFlight() }

// between reports whether the caller waits while no send is awaited, and whether the last one succeeded.
func between(t *rules.Task) (waits, succeeded bool) {
	if len(t.Attempts) == 0 || t.Waiting == 0 || t.InFlight() {
		return false, false
	}
	return true, t.Last().Succeeded() && !t.Last().Late
}

func backingOff(_ *run, t *rules.Task) bool {
	waits, succeeded := between(t)
	return waits && !succeeded
}

func mayRetry(t *boundaries) bool {
	r := t.charter.Retry
	return t.MaxAttempts > 1 && max(r.SDK.Attempts, r.App.Attempts, r.Gateway.Attempts, r.Worker.Attempts) > 1
}

func lingers(t *boundaries) bool   { return t.Linger > 0 }
func canResume(t *boundaries) bool { return t.can.Resume }
func streams(t *boundaries) bool   { return t.can.Streams }
func timesOut(t *boundaries) bool  { return t.patience < t.Deadline }

var situations = []situation{
	ends("accepted", "a task is accepted", nil),
	ends("declined", "a task is never sent", func(t *boundaries) bool {
		return t.can.Stop || t.can.Intake || t.Units != nil || t.Concurrency != nil
	}),
	ends("stopped", "a task is sent, then ended by Stop", func(t *boundaries) bool { return t.can.Stop }),
	ends("late", "valid content comes, or its check ends, too late", func(t *boundaries) bool {
		return lingers(t) || t.can.Check
	}),
	ends("rejected", "content fails the rule", func(t *boundaries) bool { return !t.charter.Route.Format().Embeds() }),
	ends("unresolved", "an attempt has no observed outcome", nil),
	ends("expired", "the time gate refuses a retry", mayRetry),
	ends("unavailable", "attempts, allocation or the error's type forbid a retry", nil),

	retries("sdk", func(t *boundaries) int { return t.charter.Retry.SDK.Attempts }),
	retries("app", func(t *boundaries) int { return t.charter.Retry.App.Attempts }),
	retries("gateway", func(t *boundaries) int { return t.charter.Retry.Gateway.Attempts }),
	retries("worker", func(t *boundaries) int { return t.charter.Retry.Worker.Attempts }),
	{name: "budget-used", meaning: "a task has had `retry.maxAttempts` sends",
		task: func(r *run, t *rules.Task) bool { return len(t.Attempts) >= r.MaxAttempts }},
	{name: "retry-after-waited", meaning: "a send follows a `Retry-After`", possible: func(t *boundaries) bool {
		return mayRetry(t) && t.gate > time.Second
	},
		attempt: func(_ *run, t *rules.Task, a *rules.Attempt) bool {
			return a.Reply != nil && a.Reply.RetryAfter > 0 && !a.Late && a.Number < len(t.Attempts)
		}},
	{name: "fallback", meaning: "a send goes to the fallback route", possible: func(t *boundaries) bool {
		return len(t.Routes) > 1
	},
		attempt: func(_ *run, _ *rules.Task, a *rules.Attempt) bool { return a.Route.Name == wire.FallbackRoute }},

	{name: "send-before-gate", meaning: "a send goes just before the time gate closes",
		possible: func(t *boundaries) bool { return t.can.Intake || mayRetry(t) },
		attempt: func(r *run, t *rules.Task, a *rules.Attempt) bool {
			return (t.Intake + r.gate - r.nudge - a.At).Abs() <= r.Tolerance
		}},
	{name: "work-at-gate", meaning: "a task reaches its worker as the gate closes",
		possible: func(t *boundaries) bool { return t.can.Intake },
		task: func(r *run, t *rules.Task) bool {
			at, started := t.Started()
			return started && (t.Intake+r.gate-at).Abs() <= r.Tolerance
		}},
	replyAt("reply-before-cutoff", "a reply comes just before the cutoff", func(t *boundaries) bool {
		return lingers(t) || t.gate+t.patience > t.Deadline
	},
		func(r *run, t *rules.Task, _ *rules.Attempt) time.Duration { return t.Cutoff - r.nudge }),
	replyAt("reply-at-cutoff", "a reply is heard at the cutoff", lingers,
		func(_ *run, t *rules.Task, _ *rules.Attempt) time.Duration { return t.Cutoff }),
	replyAt("reply-before-timeout", "a reply comes just before `retry.attemptTimeout`", timesOut,
		func(r *run, _ *rules.Task, a *rules.Attempt) time.Duration { return a.At + r.patience - r.nudge }),
	replyAt("reply-at-timeout", "a reply is heard at `retry.attemptTimeout`", func(t *boundaries) bool {
		return timesOut(t) && lingers(t)
	},
		func(r *run, _ *rules.Task, a *rules.Attempt) time.Duration { return a.At + r.patience }),
	{name: "reply-unheard", meaning: "a reply falls due after the client has hung up",
		attempt: func(_ *run, _ *rules.Task, a *rules.Attempt) bool { return a.Missed }},
	{name: "check-at-cutoff", meaning: "a content check ends at the cutoff",
		possible: func(t *boundaries) bool { return t.can.Check },
		attempt: func(r *run, t *rules.Task, a *rules.Attempt) bool {
			first := r.schedule.intake(t.ID)
			return first != nil && first.Check > 0 && a.Succeeded() && a.RepliedAt+first.Check == t.Cutoff
		}},

	{name: "stream-fails-before-text", meaning: "a stream fails before its first text", possible: streams,
		attempt: func(_ *run, _ *rules.Task, a *rules.Attempt) bool {
			return a.Failed() && a.Reply.Status == http.StatusOK && a.Reply.FirstToken == 0
		}},
	{name: "stream-fails-after-text", meaning: "a stream fails after its first text", possible: streams,
		attempt: func(_ *run, _ *rules.Task, a *rules.Attempt) bool { return a.Failed() && a.Reply.FirstToken > 0 }},
	{name: "retried-stream-fails", meaning: "so does the stream of a retry",
		possible: func(t *boundaries) bool { return streams(t) && mayRetry(t) },
		attempt: func(_ *run, _ *rules.Task, a *rules.Attempt) bool {
			return a.Layer != "first" && a.Failed() && a.Reply.FirstToken > 0
		}},
	{name: "stream-meets-cutoff", meaning: "a stream has begun, and not ended, at the cutoff", possible: streams,
		attempt: func(_ *run, t *rules.Task, a *rules.Attempt) bool {
			at, began := a.FirstToken()
			return began && at < t.Cutoff && (a.RepliedAt >= t.Cutoff || a.Missed)
		}},

	{
		name:     "slots-full",
		meaning:  "a task arrives with every slot taken",
		possible: func(t *boundaries) bool { return t.Concurrency != nil },
	},
	{
		name:     "units-short",
		meaning:  "a task arrives with too few units free",
		possible: func(t *boundaries) bool { return t.Units != nil },
	},
	{name: "calm-after-faults", meaning: "a task is owed acceptance after others have failed",
		task: func(r *run, t *rules.Task) bool {
			return len(r.mustAccept) > 0 && t.Releases == 0 && len(t.Attempts) > 0
		}},

	stopMeets("stop-in-flight", "Stop comes while a send is awaited", nil, inFlight),
	stopMeets("stop-in-stream", "Stop comes between a stream's first text and its end", streams,
		func(_ *run, t *rules.Task) bool {
			return slices.ContainsFunc(t.Attempts, func(a *rules.Attempt) bool {
				_, began := a.FirstToken()
				return began && a.Awaited
			})
		}),
	stopMeets("stop-in-backoff", "Stop comes between a failure and its retry", mayRetry, backingOff),
	stopMeets("stop-in-check", "Stop comes during a content check", func(t *boundaries) bool { return t.can.Check },
		func(_ *run, t *rules.Task) bool {
			waits, succeeded := between(t)
			return waits && succeeded
		}),
	stopMeets("stop-before-send",
		"Stop comes between the signing of an attempt and its send", func(t *boundaries) bool { return t.reorders },
		func(r *run, _ *rules.Task) bool { return r.rig.Deferred("send") }),
	stopMeets("stop-before-reply",
		"Stop comes at the instant of a reply, and first", func(t *boundaries) bool { return t.reorders },
		func(r *run, _ *rules.Task) bool { return r.rig.Deferred("reply") }),
	{name: "resume-in-flight", meaning: "work resumes while a send from before Stop has had no reply",
		possible: canResume,
		meets: func(_ *run, a *action, t *rules.Task) bool {
			return a.Verb == resume && slices.ContainsFunc(t.Attempts, func(a *rules.Attempt) bool {
				return a.Reply == nil && !a.Missed
			})
		}},

	redeliveryMeets("redelivery-in-flight", "a task comes again while its send is awaited", nil, inFlight),
	redeliveryMeets("redelivery-in-backoff",
		"a task comes again between a failure and its retry", mayRetry, backingOff),
	redeliveryMeets("redelivery-after-release",
		"a task comes again after its release", nil, func(_ *run, t *rules.Task) bool { return t.Releases > 0 }),
	redeliveryMeets("redelivery-after-stop",
		"a task that Stop ended comes again", canResume, func(_ *run, t *rules.Task) bool {
			_, reason := t.Disposition()
			return reason == "stop"
		}),
	redeliveryMeets("redelivery-after-cutoff", "a task comes again after its cutoff", nil,
		func(r *run, t *rules.Task) bool { return r.rig.Now() >= t.Cutoff }),
}

// These two are of the allocation, which noteAction reads itself.
var slotsFull, unitsShort situationSet = 1 << situationIndex("slots-full"), 1 << situationIndex("units-short")

func situationIndex(name string) int {
	return slices.IndexFunc(situations, func(s situation) bool { return s.name == name })
}

// noteAction looks at the run just before an action.
func (r *run) noteAction(a *action) {
	r.rig.Inspect(func(j *rules.Judge) {
		tasks := []*rules.Task{j.Task(a.Task)}
		balance := j.Balance()
		switch {
		case a.Verb != submit:
			tasks = j.Tasks()
		case tasks[0] == nil:
			tasks = nil
			if r.Concurrency != nil && balance.Awaited >= *r.Concurrency {
				r.reached |= slotsFull
			}
			if r.Units != nil && balance.Used()+a.Input+r.output > *r.Units {
				r.reached |= unitsShort
			}
		}
		for _, t := range tasks {
			r.note(func(s *situation) bool { return s.meets != nil && s.meets(r, a, t) })
		}
	})
}

func (r *run) noteOutcome() {
	for _, t := range r.tasks {
		r.note(func(s *situation) bool {
			return s.task != nil && s.task(r, t) ||
				s.attempt != nil && slices.ContainsFunc(t.Attempts, func(a *rules.Attempt) bool {
					return s.attempt(r, t, a)
				})
		})
	}
}

func (r *run) note(holds func(*situation) bool) {
	for i := range situations {
		if bit := situationSet(1) << i; r.reached&bit == 0 && holds(&situations[i]) {
			r.reached |= bit
		}
	}
}
