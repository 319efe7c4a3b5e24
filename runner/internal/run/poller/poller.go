//go:build linux && amd64

package poller

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Poller watches the files that are made through it.
type Poller struct {
	epoll int
	// acted is set by anything that the other end of a file could notice.
	acted      atomic.Bool
	connecting atomic.Int32
	// events have been polled and not yet delivered.
	events []unix.EpollEvent

	mu    sync.Mutex
	files map[int]*File
}

// New returns a poller, which the caller must Close.
func New() (*Poller, error) {
	const batch = 256
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &Poller{epoll: epoll, files: map[int]*File{}, events: make([]unix.EpollEvent, 0, batch)}, err
}

// Close closes every file at once, with whatever it has yet to write.
func (p *Poller) Close() {
	p.mu.Lock()
	files := p.files
	p.files = map[int]*File{}
	p.mu.Unlock()
	for _, f := range files {
		f.mu.Lock()
		f.release()
		f.mu.Unlock()
	}
	_ = unix.Close(p.epoll)
}

// Poll reports whether some file is ready. It never waits, and wakes nobody.
func (p *Poller) Poll() bool {
	for len(p.events) == 0 {
		n, err := unix.EpollWait(p.epoll, p.events[:cap(p.events)], 0)
		if err != unix.EINTR {
			p.events = p.events[:max(n, 0)]
			break
		}
	}
	return len(p.events) > 0
}

// Deliver wakes those who wait on what Poll found, and reports whether it had found anything.
func (p *Poller) Deliver() bool {
	events := p.events
	p.events = p.events[:0]
	for _, e := range events {
		p.mu.Lock()
		f := p.files[int(e.Fd)]
		p.mu.Unlock()
		if f != nil {
			f.ready()
		}
	}
	return len(events) > 0
}

// Acted reports whether any file has been used since it was last asked.
func (p *Poller) Acted() bool { return p.acted.Swap(false) }

// Connecting reports whether a connection is still being made, which takes real time.
func (p *Poller) Connecting() bool { return p.connecting.Load() > 0 }

const (
	readable = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET
	writable = readable | unix.EPOLLOUT
)

// adopt takes over a descriptor that does not block.
func (p *Poller) adopt(descriptor int) (*File, error) {
	f := &File{poller: p, descriptor: descriptor}
	f.changed.L = &f.mu
	p.mu.Lock()
	defer p.mu.Unlock()
	err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, descriptor, &unix.EpollEvent{Events: readable, Fd: int32(descriptor)})
	if err != nil {
		_ = unix.Close(descriptor)
		return nil, err
	}
	p.files[descriptor] = f
	return f, nil
}

// Pipe returns one end as a File, and the other as a descriptor that blocks, which the caller must close.
func (p *Poller) Pipe(reading bool) (own *File, other int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, -1, err
	}
	if !reading {
		ends = [2]int{ends[1], ends[0]}
	}
	_ = unix.SetNonblock(ends[0], true) // it fails only on a bad descriptor
	own, err = p.adopt(ends[0])
	return own, ends[1], err
}
