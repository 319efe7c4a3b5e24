package bedrock

import (
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Limits are one pool's quotas. A nil limit is not enforced.
type Limits struct {
	TPM, RPM, Daily *int64
	// Others is the tokens a minute that other consumers are assumed to draw, steadily.
	Others int64
}

// meter is one quota under one refill rule. AWS does not publish its own.
type meter interface {
	room(now time.Duration) float64
	take(now time.Duration, amount int64) *charge
	// adjust changes a charge by delta, which is negative for a refund.
	adjust(now time.Duration, c *charge, delta int64)
}

// charge is what was taken at one instant.
type charge struct {
	at     time.Duration
	amount int64
}

type quota struct {
	limits          Limits
	tpm, rpm, daily meter
	// surplus is what running requests hold beyond what they will settle at.
	surplus int64
	// rivals are the same quotas under the other refill rules, for as long as no rule has throttled a request.
	rivals []*quota
}

// hold is a running request's part of the token quotas.
type hold struct {
	amount, final int64
	tpm, daily    *charge
	// rivals has its part of each of the quota's.
	rivals []*hold
}

func newQuota(limits Limits, refill string) *quota {
	perMinute := func(limit int64) meter {
		switch refill {
		case "fixed":
			return &periodic{limit: limit, period: time.Minute}
		case "bucket":
			return &bucket{limit: float64(limit), level: float64(limit)}
		}
		return &sliding{limit: limit}
	}
	q := &quota{limits: limits}
	if limits.TPM != nil {
		q.tpm = perMinute(max(*limits.TPM-limits.Others, 0))
	}
	if limits.RPM != nil {
		q.rpm = perMinute(*limits.RPM)
	}
	if limits.Daily != nil {
		q.daily = &periodic{limit: *limits.Daily, period: 24 * time.Hour}
	}
	return q
}

// take holds amount tokens, to be settled at final, or gives the cause of a throttle, which costs nothing.
func (q *quota) take(now time.Duration, amount, final int64) (*hold, wire.Cause) {
	if cause := q.throttles(now, amount); cause != "" {
		q.rivals = nil
		return nil, cause
	}
	for _, rival := range q.rivals {
		if rival.throttles(now, amount) != "" {
			q.rivals = nil
		}
	}
	return q.hold(now, amount, final), ""
}

func (q *quota) throttles(now time.Duration, amount int64) wire.Cause {
	switch need := float64(amount); {
	case q.daily != nil && q.daily.room(now) < need:
		return wire.CauseDaily
	case q.rpm != nil && q.rpm.room(now) < 1:
		return wire.CauseRPM
	case q.tpm == nil || q.tpm.room(now) >= need:
		return ""
	case q.tpm.room(now)+float64(min(q.limits.Others, *q.limits.TPM)) >= need:
		return wire.CauseNeighbour
	}
	return wire.CauseTPM
}

// force holds amount tokens whether or not they fit.
func (q *quota) force(now time.Duration, amount, final int64) *hold {
	for _, m := range [...]meter{q.daily, q.rpm, q.tpm} {
		if m != nil {
			// Asking brings a meter up to the present.
			m.room(now)
		}
	}
	return q.hold(now, amount, final)
}

func (q *quota) hold(now time.Duration, amount, final int64) *hold {
	h := &hold{amount: amount, final: final}
	q.surplus += amount - final
	if q.daily != nil {
		h.daily = q.daily.take(now, amount)
	}
	if q.rpm != nil {
		q.rpm.take(now, 1)
	}
	if q.tpm != nil {
		h.tpm = q.tpm.take(now, amount)
	}
	for _, rival := range q.rivals {
		h.rivals = append(h.rivals, rival.force(now, amount, final))
	}
	return h
}

// AnyRefill reports that every request fitted the quotas under every refill rule, so
// that the run would have gone the same way under any.
func (b *Bedrock) AnyRefill() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !slices.ContainsFunc(b.quotas, func(q *quota) bool { return q.rivals == nil })
}

// overheld reports whether a throttled request would have fitted had every request
// held only what it uses. Less than a tenth of the quota is not worth the blame.
func (q *quota) overheld(now time.Duration, amount, final int64) bool {
	surplus := q.surplus + amount - final
	return surplus >= (*q.limits.TPM-q.limits.Others)/10 && q.tpm.room(now)+float64(surplus) >= float64(amount)
}

func (q *quota) settle(now time.Duration, h *hold) {
	q.surplus -= h.amount - h.final
	if q.daily != nil {
		q.daily.adjust(now, h.daily, h.final-h.amount)
	}
	if q.tpm != nil {
		q.tpm.adjust(now, h.tpm, h.final-h.amount)
	}
	for i, rival := range q.rivals {
		rival.settle(now, h.rivals[i])
	}
}

// message is the wording that users report for each throttle. A quota of 0 draws the daily one.
func (q *quota) message(cause wire.Cause) string {
	switch {
	case cause == wire.CauseRPM:
		return "Too many requests, please wait before trying again."
	case cause == wire.CauseDaily, *q.limits.TPM == 0:
		return "Too many tokens per day, please wait before trying again."
	}
	return messages["ThrottlingException"]
}

// periodic starts again each period. A refund counts only within the period of
// its hold, and an overrun goes to the current one.
type periodic struct {
	limit   int64
	period  time.Duration
	current *charge
}

func (c *periodic) room(now time.Duration) float64 {
	if start := now.Truncate(c.period); c.current == nil || c.current.at != start {
		c.current = &charge{at: start}
	}
	return float64(c.limit - c.current.amount)
}

func (c *periodic) take(_ time.Duration, amount int64) *charge {
	c.current.amount += amount
	return c.current
}

func (c *periodic) adjust(now time.Duration, held *charge, delta int64) {
	c.room(now)
	if delta > 0 || held == c.current {
		c.current.amount += delta
	}
}

// sliding counts a request for a minute from its start.
type sliding struct {
	limit, used int64
	charges     []*charge
}

func (s *sliding) room(now time.Duration) float64 {
	for len(s.charges) > 0 && now-s.charges[0].at >= time.Minute {
		s.used -= s.charges[0].amount
		s.charges = s.charges[1:]
	}
	return float64(s.limit - s.used)
}

func (s *sliding) take(now time.Duration, amount int64) *charge {
	// Requests of one instant share a charge, so memory depends on the clock's resolution and not on the rate.
	if n := len(s.charges); n == 0 || s.charges[n-1].at != now {
		s.charges = append(s.charges, &charge{at: now})
	}
	c := s.charges[len(s.charges)-1]
	c.amount += amount
	s.used += amount
	return c
}

func (s *sliding) adjust(now time.Duration, c *charge, delta int64) {
	if now-c.at < time.Minute {
		c.amount += delta
		s.used += delta
	}
}

// bucket starts full and refills evenly. An overrun may take it below zero.
type bucket struct {
	limit, level float64
	filled       time.Duration
}

func (b *bucket) room(now time.Duration) float64 {
	b.level = min(b.level+b.limit*float64(now-b.filled)/float64(time.Minute), b.limit)
	b.filled = now
	return b.level
}

func (b *bucket) take(_ time.Duration, amount int64) *charge {
	b.level -= float64(amount)
	return nil
}

func (b *bucket) adjust(now time.Duration, _ *charge, delta int64) {
	b.level = min(b.room(now)-float64(delta), b.limit)
}
