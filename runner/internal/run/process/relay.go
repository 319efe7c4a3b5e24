//go:build linux && amd64

package process

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cutoff/cutoff/runner/internal/run/poller"
	"github.com/cutoff/cutoff/runner/internal/run/tracer"
)

const (
	// A server that has begun to answer is taken to have finished once it has been silent for answerGap.
	answerGap = 10 * time.Millisecond
	// Before a run ends, it gets this long to show that it had not.
	stragglerGap = 500 * time.Millisecond
	// greetingTime is how long it gets to speak first.
	greetingTime = 100 * time.Millisecond
)

// relays stand between a program and the servers of subject.timeless, to see when an answer is due.
type relays struct {
	// detours gives each server's relay.
	detours map[tracer.Address]tracer.Address

	mu    sync.Mutex
	talks map[*talk]bool
	// late is a server that spoke after time had moved on.
	late *tracer.Address
}

// talk is one connection.
type talk struct {
	server tracer.Address
	// asked is set while the program has spoken last.
	asked bool
	// heldUntil is the real time until which the server may say more, and over is set once virtual time has moved since.
	heldUntil time.Duration
	over      bool
	// spoke is the real time of its last words.
	spoke time.Duration
}

func (r *relays) open(p *poller.Poller, servers []string) error {
	r.detours = map[tracer.Address]tracer.Address{}
	r.talks = map[*talk]bool{}
	for _, name := range servers {
		server := addressOf(name)
		at := "127.0.0.1:0"
		if server.Path != "" {
			at = "@cutoff-" + rand.Text()
		}
		listener, err := p.Listen(at)
		if err != nil {
			return err
		}
		r.detours[server] = addressOf(listener.Addr().String())
		go r.serve(p, listener, server)
	}
	return nil
}

func (r *relays) detour(to tracer.Address) *tracer.Address {
	for server, relay := range r.detours {
		if server.Same(to) {
			return &relay
		}
	}
	return nil
}

// serve ends when the poller closes the listener.
func (r *relays) serve(p *poller.Poller, listener net.Listener, server tracer.Address) {
	for {
		program, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = program.Close() }()
			if outside, err := p.Dial(server.String()); err == nil {
				r.carry(&talk{server: server, heldUntil: tracer.RealNow() + greetingTime}, program, outside)
			}
		}()
	}
}

func (r *relays) carry(t *talk, program net.Conn, outside *poller.File) {
	r.update(func() { r.talks[t] = true })
	defer r.update(func() { delete(r.talks, t) })
	defer func() { _ = outside.Close() }()
	go func() {
		_, _ = io.Copy(outside, io.TeeReader(program, onWrite(func() { r.update(t.ask) })))
		var waited bool
		r.update(func() { waited = t.over })
		if waited {
			// It may have given up on the rest of an answer, which must still be seen.
			_ = outside.CloseWrite()
		} else {
			_ = outside.Close()
		}
	}()
	_, _ = io.Copy(program, io.TeeReader(outside, onWrite(func() { r.answer(t) })))
}

// onWrite is a Writer that only takes notice.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func (r *relays) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (t *talk) ask() {
	t.asked = true
	t.over = false
}

func (r *relays) answer(t *talk) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.over && r.late == nil {
		r.late = &t.server
	}
	t.asked = false
	t.spoke = tracer.RealNow()
	t.heldUntil = t.spoke + answerGap
}

// awaited names a server that has more to say, or may have.
func (r *relays) awaited() (a tracer.Awaited) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for t := range r.talks {
		if t.asked || tracer.RealNow() < t.heldUntil {
			a.What = "an answer from " + t.server.String()
			a.Due = a.Due || t.asked
		}
	}
	return a
}

// awaitStragglers holds the clock for any server that may only have paused.
func (r *relays) awaitStragglers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for t := range r.talks {
		t.heldUntil = max(t.heldUntil, t.spoke+stragglerGap)
	}
}

func (r *relays) timePassed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for t := range r.talks {
		t.over = true
	}
}

// spokeLate is the error for a server whose words came at a time that the virtual clock made up.
func (r *relays) spokeLate() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.late == nil {
		return nil
	}
	return fmt.Errorf("%v, of subject.timeless, spoke unasked or paused in an answer, and so keeps time", r.late)
}
