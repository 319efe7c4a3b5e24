package schema

import (
	"fmt"
	"math"
	"time"
)

// Reserve is the time that the gate sets aside for one attempt, before the cutoff.
func (t Task) Reserve() time.Duration {
	return t.Allowance.Duration + t.Validation.Duration + t.Margin.Duration
}

// times multiplies without overflow, stopping far above any valid deadline.
func times(n int, d time.Duration) time.Duration {
	return time.Duration(min(float64(n)*float64(d), math.MaxInt64/2))
}

func (a *audit) checkTimeGate() {
	t := a.Task
	sum := fmt.Sprintf("allowance %v + validation %v + margin %v", t.Allowance, t.Validation, t.Margin)
	switch all := times(t.Calls-1, t.Allowance.Duration) + t.Reserve() + t.Overhead.Duration; {
	case t.Reserve() >= t.Deadline.Duration:
		a.report(fatal, "task.deadline", "leaves no room for an attempt: %s = %v, which is not before %v",
			sum, t.Reserve(), t.Deadline)
	case t.Overhead.Duration >= t.Deadline.Duration:
		a.report(fatal, "task.overhead", "%v outside the model uses up the deadline of %v", t.Overhead, t.Deadline)
	case all >= t.Deadline.Duration:
		a.report(warning, "task.deadline",
			"leaves no room for the whole task as planned: overhead %v + %d calls × %s = %v, which is not before %v",
			t.Overhead, t.Calls, sum, all, t.Deadline)
	}
}

// reply returns how long a reply of that size takes before any spread, and the sum that gives it.
func (a *audit) reply(input, output int64) (time.Duration, string) {
	l := a.Service.Latency
	output = min(output, int64(a.Route.MaxTokens))
	total := l.Base.Duration + time.Duration(input)*l.PerInputToken.Duration +
		time.Duration(output)*l.PerOutputToken.Duration
	sum := "base " + l.Base.String()
	if input > 0 && l.PerInputToken.Duration > 0 {
		sum += fmt.Sprintf(" + %d input tokens × %v", input, l.PerInputToken)
	}
	if output > 0 && l.PerOutputToken.Duration > 0 {
		sum += fmt.Sprintf(" + %d output tokens × %v", output, l.PerOutputToken)
	}
	if total != l.Base.Duration {
		sum += " = " + total.String()
	}
	return total, sum
}

// TypicalReply is how long the reply to the workload's first kind of task takes, and 0 if the latency is not known.
func (c *Charter) TypicalReply() time.Duration {
	if c.Service.Latency == nil {
		return 0
	}
	a := audit{Charter: c}
	var first Slice
	if mix := a.mix(); len(mix) > 0 {
		first = mix[0]
	}
	takes, _ := a.reply(first.Input.Typical(), first.Output.Typical())
	return takes
}

func (a *audit) checkLatency() {
	if a.Service.Latency == nil {
		return
	}
	// With a spread or a fallback, some task may still get through.
	certain := a.Service.Latency.Spread == 0 && !a.ReachesFallback()
	fastest, sum := a.reply(
		a.least(func(s Slice) int64 { return s.Input.smallest() }),
		a.least(func(s Slice) int64 { return s.Output.smallest() }))
	if a.checkReply(certain, "the fastest reply", fastest, sum) {
		return
	}
	if a.mix() == nil {
		a.checkAllowance("the fastest reply", fastest, sum)
	}
	for _, s := range a.mix() {
		typical, sum := a.reply(s.Input.Typical(), s.Output.Typical())
		if which := fmt.Sprintf("a typical %q reply", s.Name); !a.checkReply(warning, which, typical, sum) {
			a.checkAllowance(which, typical, sum)
		}
	}
}

func (a *audit) checkFirstToken() {
	if a.Service.Latency == nil {
		return
	}
	soonest, sum := a.reply(a.least(func(s Slice) int64 { return s.Input.smallest() }), 0)
	if limit := a.Task.FirstToken; limit.Duration > 0 && soonest+a.Task.Overhead.Duration >= limit.Duration {
		a.report(warning, "task.firstToken", "the soonest first token takes %s after an overhead of %v, "+
			"which is not before %v", sum, a.Task.Overhead, limit)
	}
	if limit := a.Retry.IdleTimeout; limit.Duration > 0 && soonest >= limit.Duration {
		a.report(warning, "retry.idleTimeout", "the soonest first token takes %s, "+
			"and a stream is hung up on after %v", sum, limit)
	}
}

func (a *audit) checkAllowance(which string, takes time.Duration, sum string) {
	if allowance := a.Task.Allowance; allowance.Duration > 0 && takes > allowance.Duration {
		a.report(warning, "task.allowance", "%s takes %s, more than the %v set aside, "+
			"so the time gate admits attempts that end late", which, sum, allowance)
	}
}

// checkReply reports the first limit that a reply outlasts, if any.
func (a *audit) checkReply(isFatal bool, which string, takes time.Duration, sum string) bool {
	t := a.Task
	timeout := a.Retry.AttemptTimeout.Duration
	switch whole := times(t.Calls, takes) + t.Overhead.Duration; {
	case timeout > 0 && takes >= timeout:
		a.report(isFatal, "retry.attemptTimeout",
			"%s takes %s, and is abandoned at the timeout of %v with its usage unknown", which, sum, timeout)
	case takes >= t.Deadline.Duration:
		a.report(isFatal, "service.latency", "%s takes %s, which is not before the deadline of %v",
			which, sum, t.Deadline)
	case whole >= t.Deadline.Duration:
		a.report(isFatal, "service.latency",
			"%s takes %s; overhead %v + %d calls × %v = %v, which is not before the deadline of %v",
			which, sum, t.Overhead, t.Calls, takes, whole, t.Deadline)
	case whole+t.Validation.Duration >= t.Deadline.Duration:
		// An application's own check may be quicker than planned.
		a.report(warning, "task.validation", "%s takes %s, and a check of %v after it does not end "+
			"before the deadline of %v", which, sum, t.Validation, t.Deadline)
	default:
		return false
	}
	return true
}

// layerSends returns the sends that the retry layers would make with no budget.
func (a *audit) layerSends() (int, string) {
	r := a.Retry
	product := r.SDK.Attempts * r.App.Attempts * r.Gateway.Attempts * r.Worker.Attempts
	return product, fmt.Sprintf("sdk %d × app %d × gateway %d × worker %d = %d sends",
		r.SDK.Attempts, r.App.Attempts, r.Gateway.Attempts, r.Worker.Attempts, product)
}

func (a *audit) checkRetries() {
	r := a.Retry
	if product, sum := a.layerSends(); product > r.MaxAttempts {
		a.report(warning, "retry.maxAttempts", "the retry layers multiply to %s, more than the budget of %d; "+
			"only a guard that all of them pass holds them to it", sum, r.MaxAttempts)
	}
	if r.Gateway.Attempts > 1 && !r.Gateway.Guarded {
		guarded := min(r.MaxAttempts, r.SDK.Attempts*r.App.Attempts*r.Worker.Attempts)
		a.report(warning, "retry.gateway.attempts", "the guard cannot see this gateway's resends, "+
			"which ignore Stop, the deadline and the allocation: %d guarded sends × %d = up to %d on the wire",
			guarded, r.Gateway.Attempts, guarded*r.Gateway.Attempts)
	}
}

func (a *audit) checkTimeouts() {
	t := a.Task
	timeout := a.Retry.AttemptTimeout.Duration
	if timeout == 0 {
		return
	}
	if timeout >= t.Deadline.Duration {
		a.report(warning, "retry.attemptTimeout", "%v is not before the deadline of %v, so it never fires",
			timeout, t.Deadline)
		return
	}
	if timeout < t.Allowance.Duration {
		usage := "its reply is never released"
		if a.Retry.Linger.Duration == 0 {
			usage = "with linger 0s its usage stays unknown"
		}
		a.report(warning, "retry.attemptTimeout", "%v is less than the allowance of %v: "+
			"an attempt that takes as long as planned is abandoned, and %s", timeout, t.Allowance, usage)
	}
	product, _ := a.layerSends()
	sends := min(product, a.Retry.MaxAttempts)
	if total := times(sends, timeout); total >= t.Deadline.Duration {
		a.report(warning, "retry.attemptTimeout", "timeouts times retries fill the deadline: "+
			"%d attempts × %v = %v before any backoff, which is not before %v", sends, timeout, total, t.Deadline)
	}
}
