package script

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/schema"
)

// maxCrowd bounds the tasks that a script derives from the charter's limits.
const maxCrowd = 2000

// largestProbe keeps a probe's prompt under the limit on a request's body.
const largestProbe = 5_000_000

// Variable is a number derived from the charter, so that one script fits any.
type Variable struct {
	Name, Meaning string
	value         func(m *measures) any
}

// Variables lists them. They follow set, and crowds also a lower ceiling on the wire.
var Variables = []Variable{
	{"DEADLINE", "`task.deadline`.", func(m *measures) any { return m.deadline }},
	{"GATE", "How long after intake the time gate closes.", func(m *measures) any { return m.gate }},
	{"HALF_GATE", "Half of that.", func(m *measures) any { return m.gate / 2 }},
	{"INSTANT", "A short delay: at most 100ms, and a tenth of the gate.", func(m *measures) any { return m.instant() }},
	{"IN_TIME", "A reply time well within the allowance, that leaves room for every call.",
		func(m *measures) any { return m.inTime }},
	{"HALF_IN_TIME", "Half of that.", func(m *measures) any { return m.inTime / 2 }},
	{"SLOW", "A reply time of which two pass the gate, cut to fit `retry.attemptTimeout`.", func(m *measures) any {
		return m.heard(m.gate * 6 / 10)
	}},
	{"SLOWER", "A reply time of which one passes the gate or, with no allowance, nearly the deadline, cut likewise.",
		func(m *measures) any { return m.heard(m.slower()) }},
	{"VALIDATION", "`task.validation`.", func(m *measures) any { return m.validation }},
	{"LAST_MOMENT", "A reply time that leaves too little for that, cut likewise.", func(m *measures) any {
		return m.heard(max(m.deadline-m.validation*3/4, 0))
	}},
	{"LATE", "A reply time that passes the cutoff.", func(m *measures) any { return m.deadline + time.Second }},
	{"LATE_IF_QUEUED", "A reply time that passes the cutoff only after `queued=$HALF_GATE`.", func(m *measures) any {
		return m.deadline - m.gate/4
	}},
	{"PAST_TIMEOUT", "A reply time between `retry.attemptTimeout` and the deadline.", func(m *measures) any {
		return (m.timeout + m.deadline) / 2
	}},
	{"JUST_PAST_TIMEOUT", "One that is nearer to the timeout.", func(m *measures) any {
		return m.timeout + min(m.timeout, m.deadline-m.timeout)/4
	}},
	{"SOON", "A time for a stream's first text that leaves every limit far off.", func(m *measures) any { return m.soon() }},
	{"LULL", "A long pause in a stream, that ends in time and within `retry.idleTimeout`.",
		func(m *measures) any { return m.lull() }},
	{"AFTER_LULL", "The end of that stream.", func(m *measures) any { return m.lull() + 2*m.soon() }},
	{"PAST_IDLE", "A pause that ends in time, but not within `retry.idleTimeout`, or else 0s.",
		func(m *measures) any { return m.pastIdle() }},
	{"DRIP", "The end of a stream that is only half done at the cutoff.", func(m *measures) any { return 2 * m.deadline }},
	{"PAUSE", "A `Retry-After` that leaves room for another attempt.", func(m *measures) any {
		return wholeSeconds(min(m.gate/2, 5*time.Second))
	}},
	{"LONG_PAUSE", "A `Retry-After` that leaves none.", func(m *measures) any {
		return (m.deadline + time.Second).Truncate(time.Second)
	}},
	{"INPUT", "An ordinary input: the workload's first, or 1,000 tokens, cut to fit the allocation.",
		func(m *measures) any { return m.input }},
	{"SMALL", "A small input, of which half can still be told from the whole.", func(m *measures) any {
		return min(m.input, 200)
	}},
	{"BULK", "An input of which a few use up `allocation.units`, up to 150,000 tokens.",
		func(m *measures) any { return m.bulk }},
	{"OVER_UNITS", "More tasks of `$BULK` than the allocation has room for.", func(m *measures) any {
		return min(m.bulkRoom+4, maxCrowd)
	}},
	{"OVER_SLOTS", "More tasks than there are slots.", func(m *measures) any { return min(m.slots+4, maxCrowd) }},
	{"CEILING", "`route.maxTokens`.", func(m *measures) any { return m.ceiling }},
	{"OVER_CEILING", "More output tokens than `route.maxTokens`.", func(m *measures) any { return m.ceiling + 1 }},
	{"OTHER_ANSWER", "`service.otherAnswer` or else, unless `task.accept.derived` is set, " +
		"one that differs from the usual answer wherever the content rule allows. It is empty if there is none.",
		func(m *measures) any { return rig.OtherAnswer(m.charter) }},
	{"AWKWARD_ANSWER", "The default answer, with a newline and a letter beyond ASCII. " +
		"It is empty with a `service.answer`, or if the content rule refuses it.",
		func(m *measures) any { return rig.AwkwardAnswer(m.charter) }},
}

type measures struct {
	deadline, validation, gate, timeout time.Duration
	// patience is the longest that a reply can take and be both planned for and waited for.
	patience, inTime      time.Duration
	input, bulk, bulkRoom int64
	slots, ceiling        int64
	roomy                 bool
	calls                 int
	charter               *schema.Charter
}

func measure(c *schema.Charter) *measures { return measureFor(c, int64(c.Route.MaxTokens)) }

// measureFor sizes crowds for a subject whose requests have the given ceiling.
func measureFor(c *schema.Charter, ceiling int64) *measures {
	t := c.Task
	m := &measures{
		charter: c, calls: t.Calls,
		deadline: t.Deadline.Duration, validation: t.Validation.Duration, timeout: c.Retry.AttemptTimeout.Duration,
		input: 1000, ceiling: int64(c.Route.MaxTokens), slots: maxCrowd,
		gate: max(t.Deadline.Duration-t.Reserve(), 0),
	}
	m.patience = m.heard(cmp.Or(t.Allowance.Duration, m.gate*4/10))
	m.inTime = m.patience * 8 / 10
	if first := t.FirstToken.Duration; first > 0 {
		// A tenth of it comes before the first text, and all of it for each earlier call.
		m.inTime = min(m.inTime, first*5/time.Duration(10*t.Calls-9))
	}
	if idle := c.Retry.IdleTimeout.Duration; idle > 0 {
		m.inTime = min(m.inTime, idle*5)
	}
	if t.Calls > 1 {
		m.inTime = min(m.inTime, m.gate/time.Duration(t.Calls)*8/10)
	}
	if w := c.Workload; w != nil && len(w.Mix) > 0 {
		m.input = min(max(w.Mix[0].Input.Typical(), 1), maxTokens)
	}
	if limit := c.Allocation.Concurrency; limit != nil {
		m.slots = int64(*limit)
	}

	m.bulk = m.input
	if units := c.Allocation.Units; units != nil {
		const few, several, largestPrompt = 4, 16, 150_000
		output := c.Route.Units(0, ceiling)
		m.input = max(min(m.input, (*units-output)/2), 1)
		m.bulk = m.input
		if *units/(m.input+output) > min(m.slots, several) {
			// With half a reservation left over, text that the subject adds does not change how many fit.
			m.bulk = max(min(*units*2/(2*min(m.slots, few)+1)-output, largestPrompt), m.input)
		}
		m.roomy = *units >= 3*output+m.bulk*3/2+output/5
		m.bulkRoom = min(*units/(m.bulk+output), m.slots)
	}
	return m
}

func (m *measures) instant() time.Duration {
	return min(100*time.Millisecond, m.gate/10, m.patience/10)
}

func (m *measures) soon() time.Duration { return min(m.instant(), m.inTime/10) }

// longestStream leaves even a cautious subject time to release it, or to make its other calls.
func (m *measures) longestStream() time.Duration {
	task := &m.charter.Task
	room := m.deadline - m.validation - task.Margin.Duration
	if m.calls > 1 {
		room = min(m.gate, cmp.Or(task.FirstToken.Duration, m.gate))
	}
	return m.heard(max(room, 0) * 7 / 10)
}

func (m *measures) lull() time.Duration {
	longest := max(m.longestStream()-2*m.soon(), 0)
	if idle := m.charter.Retry.IdleTimeout.Duration; idle > 0 {
		return min(longest, idle*8/10)
	}
	return longest
}

func (m *measures) pastIdle() time.Duration {
	pause := m.charter.Retry.IdleTimeout.Duration * 3 / 2
	if pause+m.soon() > m.longestStream() {
		return 0
	}
	return pause
}

func (m *measures) slower() time.Duration {
	if m.charter.Task.Allowance.Duration == 0 {
		return m.gate * 9 / 10
	}
	return m.gate + (m.deadline-m.gate)/4
}

// heard cuts a reply time so that the task is still waiting.
func (m *measures) heard(d time.Duration) time.Duration {
	if m.timeout > 0 {
		return min(d, m.timeout*9/10)
	}
	return d
}

// wholeSeconds suits Retry-After, unless the delay is under a second.
func wholeSeconds(d time.Duration) time.Duration {
	if d < time.Second {
		return d
	}
	return d.Truncate(time.Second)
}

func (s *session) setVariables(setenv func(name, value string)) {
	s.usedCeiling = s.ceiling()
	m := measureFor(s.charter, s.usedCeiling)
	for _, v := range Variables {
		setenv(v.Name, fmt.Sprint(v.value(m)))
	}
}

// ceiling is the subject's own, once it has been seen to be below the charter's.
func (s *session) ceiling() int64 {
	highest := int64(s.charter.Route.MaxTokens)
	return min(cmp.Or(s.seenCeiling.Load(), highest), highest)
}

func (s *session) noteCeiling(e *wire.Event) {
	if e.Kind == wire.Sent && e.Request.Route == wire.MainRoute {
		s.seenCeiling.Store(max(s.seenCeiling.Load(), e.Request.MaxTokens))
	}
}

func (s *session) followCeiling() {
	if s.ceiling() != s.usedCeiling {
		s.setVariables(s.ts.Setenv)
	}
}
