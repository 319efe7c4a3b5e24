//go:build linux && amd64

package tracer

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// mostLead is how far readings may take the program's clock ahead of the caller's.
	mostLead = 500 * time.Microsecond
	// A wait shorter than brief belongs to the instant that it began in. Go's scheduler makes such waits.
	brief = 50 * time.Microsecond
	// threadLook is about what it costs to see whether one thread is asleep.
	threadLook = 3 * time.Microsecond
	// glance is how often a busy program is looked at more closely.
	glance = 2 * time.Millisecond
	// longestStall is how long the clock stands still for a program that neither computes nor sleeps.
	longestStall = 20 * time.Second
	// longestLooking is how far behind real time the looks at its threads may take it.
	longestLooking = 20 * time.Second
)

// Patience is how much more slowly than in real time a program may run before Run gives up.
type Patience struct {
	// Busy is the processor time that it may use beyond what Cores give it in the time that passes.
	Busy  time.Duration
	Cores float64
}

// Progress is how far a program has got, since its start.
type Progress struct {
	// At is the time on the virtual clock.
	At time.Duration
	// Computing is its processor time, and Waiting the real time that it has waited for a disk or a server.
	Computing, Waiting time.Duration
	Ended              bool
}

// pace is the state of the virtual clock.
type pace struct {
	Progress
	// behind is the processor time that virtual time has yet to make up for, and looking is the same of the tracer's.
	behind, looking time.Duration
	core            core
	// asleep is set from when every thread has been seen so, until anything might have woken one.
	asleep bool
	// backlog is the open /proc/net/softnet_stat, or -1.
	backlog int
	buffer  []byte
}

func (p *pace) open() error {
	p.backlog, _ = unix.Open("/proc/net/softnet_stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	p.buffer = make([]byte, 64<<10)
	return p.core.bind()
}

func (p *pace) close() {
	_ = unix.Close(p.backlog)
	p.core.leave()
}

// Forgive forgets how far the program has fallen behind, as it may while it starts or works through tasks.
// It must not be called during [Tracer.Run].
func (t *Tracer) Forgive() { t.pace.behind = 0 }

// Run lets the program go on until it is idle at the given time, or is idle sooner and has been heard,
// or has ended. roused says that the caller may have woken it. After an error the virtual clock is of no more use.
func (t *Tracer) Run(until time.Duration, roused bool, patience Patience) (Progress, error) {
	t.pace.asleep = t.pace.asleep && !roused
	t.do(func() { t.run(until, patience) })
	t.pace.Ended = t.ended
	return t.pace.Progress, t.trouble
}

func (t *Tracer) run(until time.Duration, patience Patience) {
	p := &t.pace
	for t.settle(patience) {
		if now := t.page.now(); now-p.At > mostLead {
			p.At = now
			return
		}
		if t.options.Clock.Heard() {
			return
		}
		at, fired := t.fireNext(max(until, t.page.now()+brief))
		if !fired {
			at = until
			t.page.reach(until)
		}
		passed := max(min(at, until)-p.At, 0)
		p.At += passed
		p.behind = max(p.behind-time.Duration(float64(passed)*patience.Cores), 0)
		p.looking = max(p.looking-passed, 0)
		if !fired {
			return
		}
	}
}

// settle reports true once nothing more can happen without time passing, or the caller acting.
func (t *Tracer) settle(patience Patience) bool {
	looked := RealNow()
	var stalled time.Duration
	for t.trouble == nil && !t.ended {
		began := RealNow()
		if began-looked > glance {
			looked = began
			t.lookAtBusy(patience)
		}
		if t.attend(unix.WNOHANG) {
			continue
		}
		switch idle, awaited := t.idle(); {
		case idle && t.letOneAccept():
		case idle:
			t.checkPace(patience)
			return t.trouble == nil
		case awaited.What == "":
			yield()
		case stalled > longestStall:
			t.giveUp("it waited %v of real time for %s", longestStall, awaited.What)
		default:
			stalled += t.stall(awaited, began)
		}
	}
	return false
}

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// stall lets a moment of real time pass, and gives all that has passed since the given instant.
func (t *Tracer) stall(awaited Awaited, since time.Duration) time.Duration {
	const moment = 100 * time.Microsecond
	pause := unix.NsecToTimespec(int64(moment))
	_ = unix.Nanosleep(&pause, nil)
	passed := RealNow() - since
	if awaited.Due {
		t.pace.Waiting += passed
	}
	return passed
}

func (t *Tracer) lookAtBusy(patience Patience) {
	if err := t.options.Clock.Interrupted(); err != nil {
		t.giveUp("%w", err)
	}
	t.countAll()
	t.checkPace(patience)
	// A thread that spins on the clock may be waiting for one that sleeps.
	t.fireNext(t.page.now())
}

func (t *Tracer) checkPace(patience Patience) {
	p := &t.pace
	if p.behind > patience.Busy {
		t.giveUp("it computed for %v longer than the time that passed, as in a loop that spins", patience.Busy)
	}
	if p.looking > longestLooking {
		t.giveUp("it has %d threads, which take longer to follow than real time does", len(t.threads))
	}
}

// idle reports whether every thread is asleep, and nothing is on its way to one. If only something
// outside keeps it from being so, it names that.
func (t *Tracer) idle() (idle bool, awaited Awaited) {
	if !t.pace.asleep && t.latest != nil && !t.latest.gone && t.latest.state() == 'R' {
		return false, Awaited{}
	}
	// A thread that has been seen asleep can be woken only by one that runs, which the count would show.
	if t.countAll() > 0 || !t.pace.asleep {
		t.pace.asleep, awaited = t.allAsleep()
	}
	if !t.pace.asleep {
		return false, awaited
	}
	if !t.options.Clock.Heard() {
		awaited = t.options.Clock.Awaited()
	}
	return awaited.What == "", awaited
}

func (t *Tracer) allAsleep() (_ bool, awaited Awaited) {
	if t.pace.packetsQueued() {
		return false, Awaited{What: "this machine's network queue"}
	}
	for _, th := range t.threads {
		if th.held {
			continue
		}
		t.pace.looking += threadLook
		switch th.state() {
		case 'S', 'Z', 'X':
		case 'D':
			awaited = Awaited{What: "a disk", Due: true}
		default:
			t.latest = th
			return false, Awaited{}
		}
	}
	if t.countAll() > 0 || t.attend(unix.WNOHANG) {
		return false, Awaited{}
	}
	return awaited.What == "", awaited
}

// countAll gives the processor time that the program has used since the last count.
func (t *Tracer) countAll() (used time.Duration) {
	for _, p := range t.processes {
		used += t.count(p)
	}
	return used
}

func (t *Tracer) count(p *process) time.Duration {
	const scheduledTime = 2 // as clock_getcpuclockid makes it
	used := max(systemClock(int32(^p.id<<3|scheduledTime))-p.used, 0)
	p.used += used
	t.pace.Computing += used
	t.pace.behind += used
	return used
}

// packetsQueued reports bytes on their way over loopback. They arrive within the call that
// sends them, but a busy kernel before 6.5 may leave them to a thread of its own.
func (p *pace) packetsQueued() bool {
	const columnWidth, backlogColumn = 9, 11
	n, err := unix.Pread(p.backlog, p.buffer, 0)
	if err != nil {
		return false
	}
	for core := range bytes.Lines(p.buffer[:n]) {
		rest := core[min(backlogColumn*columnWidth, len(core)):]
		if len(rest) > 0 && !bytes.HasPrefix(rest, []byte("00000000")) {
			return true
		}
	}
	return false
}
