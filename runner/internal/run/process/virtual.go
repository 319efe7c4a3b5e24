//go:build linux && amd64

package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/run/poller"
	"github.com/cutoff/cutoff/runner/internal/run/tracer"
)

// longestSpin is how far a program that is ready may fall behind real time, between two answers.
const longestSpin = 5 * time.Second

// virtualHost runs a program on the virtual clock of the bubble that it is made in. It is the timeline's guest.
type virtualHost struct {
	app    *App
	poller *poller.Poller
	tracer *tracer.Tracer
	relays relays
	// own are the ports that cutoff listens on.
	own []*countingListener

	progress tracer.Progress
	// untold is held back until the timeline has caught up with the instant that it arose at.
	untold *NeedsRealTime
	// stopped is set once the program cannot go on, and checked once its port is known to be its own.
	stopped, checked bool
}

func newVirtualHost(a *App) (*virtualHost, error) {
	p, err := poller.New()
	return &virtualHost{app: a, poller: p}, err
}

// countingListener notices a connection that no traced process made.
type countingListener struct {
	net.Listener
	address tracer.Address
	// expected is the connections that the tracer has seen begun, less those accepted.
	expected atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	if err == nil {
		l.expected.Add(-1)
	}
	return connection, err
}

func (h *virtualHost) listen(address string) (net.Listener, error) {
	listener, err := h.poller.Listen(address)
	if err != nil {
		return nil, err
	}
	l := &countingListener{Listener: listener, address: addressOf(listener.Addr().String())}
	h.own = append(h.own, l)
	return l, nil
}

func (h *virtualHost) dial(_ context.Context, address string) (net.Conn, error) {
	connection, err := h.poller.Dial(address)
	if err != nil {
		return nil, err
	}
	return connection, nil
}

func (h *virtualHost) spent() clock.Spent {
	return clock.Spent{Computing: h.progress.Computing, Waiting: h.progress.Waiting}
}

func (h *virtualHost) close() {
	h.stopped = true
	h.poller.Close()
}

func (h *virtualHost) start(command *exec.Cmd, withInput bool) (c *child, err error) {
	o := &h.app.options
	if err := h.relays.open(h.poller, o.App.Timeless); err != nil {
		return nil, err
	}
	pipe := func(reading bool) (io.ReadWriteCloser, *os.File, error) {
		own, other, err := h.poller.Pipe(reading)
		return own, os.NewFile(uintptr(other), "pipe"), err
	}
	surroundings := &tracer.Clock{
		Heard:       h.poller.Poll,
		Awaited:     h.awaited,
		Connecting:  h.connecting,
		Interrupted: o.Interrupted,
	}
	options := tracer.Options{Refused: h.app.refuse, Clock: surroundings}
	c, h.tracer, err = startTraced(command, withInput, pipe, options)
	if errors.Is(err, tracer.ErrRefused) {
		o.Failed(needsRealTime(err))
	}
	o.Time.Admit(h)
	return c, err
}

func (h *virtualHost) awaited() tracer.Awaited {
	if h.poller.Connecting() {
		return tracer.Awaited{What: "a connection to be accepted"}
	}
	return h.relays.awaited()
}

func (h *virtualHost) connecting(to tracer.Address) (detour *tracer.Address, err error) {
	for _, l := range h.own {
		if l.address.Same(to) {
			l.expected.Add(1)
			return nil, nil
		}
	}
	if !isServed(to) {
		return nil, nil
	}
	if detour := h.relays.detour(to); detour != nil {
		return detour, nil
	}
	return nil, fmt.Errorf("it connects to %v, a server that keeps real time. "+
		"If nothing expires there, list it in subject.timeless", to)
}

func (h *virtualHost) giveUp(cause error) {
	h.stopped = true
	h.untold = needsRealTime(cause)
}

// Run is that of [clock.Guest].
func (h *virtualHost) Run(d time.Duration) time.Duration {
	if h.stopped {
		return d
	}
	if err := h.findOutsiders(); err != nil {
		h.giveUp(err)
		h.untold.TooLate = true
		return 0
	}
	// A program that answers is not spinning. The run says if it has too little time for its work.
	if h.app.answered.Swap(false) {
		h.tracer.Forgive()
	}
	acted := h.poller.Acted()
	if d == 0 && !acted {
		return 0
	}
	o := &h.app.options
	patience := tracer.Patience{Busy: longestSpin, Cores: o.Charter.Cores()}
	if !h.checked {
		patience.Busy = o.App.Startup.Duration
	}
	before := h.progress.At
	var err error
	h.progress, err = h.tracer.Run(before+d, acted, patience)
	switch {
	case o.Interrupted() != nil:
		h.stopped = true
	case err != nil:
		h.giveUp(err)
	case h.progress.Ended:
		h.stopped = true
		<-h.tracer.Done
		h.poller.Poll()
	}
	if h.progress.At > before {
		h.relays.timePassed()
	}
	return h.progress.At - before
}

// Finishing is that of [clock.Guest].
func (h *virtualHost) Finishing() { h.relays.awaitStragglers() }

// Deliver is that of [clock.Guest].
func (h *virtualHost) Deliver() bool {
	if h.untold != nil {
		h.app.options.Failed(h.untold)
		h.untold = nil
		return true
	}
	return h.poller.Deliver()
}

// findOutsiders notices any part of the application that is not traced, and so keeps real time.
func (h *virtualHost) findOutsiders() error {
	for _, l := range h.own {
		if l.expected.Load() < 0 {
			return errors.New("its calls come from a process that it did not start")
		}
	}
	if !h.checked && h.app.started.Load() {
		h.checked = true
		h.tracer.Forgive()
		port := tracer.Address{IP: netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(h.app.port))}
		if h.app.port != 0 && !h.tracer.Serves(port) {
			return errors.New("its port is served by a process that it did not start")
		}
	}
	return h.relays.spokeLate()
}
