//go:build linux && amd64

package tracer

import "slices"

// accepts gives a server's workers its connections in turn. Left to the kernel, an idle
// server would give them all to one, and hide whatever each worker keeps to itself.
type accepts struct {
	// held are stopped at the call, until no other thread can run.
	held []*thread
	// count is the connections that have been accepted.
	count int
}

func (t *Tracer) accept(th *thread) {
	switch {
	case len(t.processes) == 1:
		th.resume(0)
	case th.process.lastAccepted == 0:
		th.change(th.regs)
	default:
		th.held = true
		t.accepts.held = append(t.accepts.held, th)
	}
}

// endAccept needs the call's result in the thread's registers.
func (t *Tracer) endAccept(th *thread) {
	if int64(th.regs.Rax) >= 0 {
		t.accepts.count++
		th.process.lastAccepted = t.accepts.count
	}
}

// letOneAccept lets go the thread whose process has gone longest with no connection, if any is held.
func (t *Tracer) letOneAccept() bool {
	a := &t.accepts
	a.held = slices.DeleteFunc(a.held, func(th *thread) bool { return th.gone || !th.held })
	if len(a.held) == 0 {
		return false
	}
	next := slices.MinFunc(a.held, func(x, y *thread) int { return x.process.lastAccepted - y.process.lastAccepted })
	next.held = false
	t.pace.asleep = false
	next.change(next.regs)
	return true
}
