//go:build linux && amd64

package poller

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// File is a pipe or a socket, and a [net.Conn]. A write never waits, since its caller may hold a
// lock, and a goroutine that waits for a lock also keeps a bubble from being idle.
type File struct {
	poller     *Poller
	descriptor int

	mu      sync.Mutex
	changed sync.Cond
	// unsent is what the kernel had no room for.
	unsent []byte
	// closing is set by Close, and released once the descriptor has gone.
	closing, released bool
	deadline          time.Time
	deadlineTimer     *time.Timer
}

// ready is called when the kernel has news of the file.
func (f *File) ready() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.unsent) > 0 && !f.released {
		_ = f.flush() // the next write gets any error
	}
	f.changed.Broadcast()
}

// await repeats a call for as long as it would block.
func (f *File) await(call func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		switch {
		case f.closing:
			return net.ErrClosed
		case !f.deadline.IsZero() && !time.Now().Before(f.deadline):
			return os.ErrDeadlineExceeded
		}
		switch err := call(); {
		case errors.Is(err, unix.EAGAIN):
			f.changed.Wait()
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
}

func (f *File) Read(p []byte) (n int, err error) {
	err = f.await(func() (err error) {
		n, err = unix.Read(f.descriptor, p)
		return err
	})
	switch {
	case err != nil:
		return 0, err
	case n == 0 && len(p) > 0:
		return 0, io.EOF
	}
	// A writer waits for room only behind more than this, which no pipe or socket is too small for.
	const leastBuffer = 2048
	if n >= min(len(p), leastBuffer) {
		f.poller.acted.Store(true)
	}
	return n, nil
}

func (f *File) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closing {
		return 0, net.ErrClosed
	}
	f.unsent = append(f.unsent, p...)
	if err := f.flush(); err != nil {
		return 0, err
	}
	return len(p), nil
}

// flush writes what it can, and drops the rest if the other end has gone. It needs f.mu.
func (f *File) flush() (err error) {
	f.poller.acted.Store(true)
	for len(f.unsent) > 0 && err == nil {
		var n int
		n, err = unix.Write(f.descriptor, f.unsent)
		f.unsent = f.unsent[max(n, 0):]
	}
	if errors.Is(err, unix.EAGAIN) {
		return f.watchForRoom()
	}
	f.unsent = nil
	if f.closing {
		f.release()
	}
	return err
}

func (f *File) watchForRoom() error {
	event := unix.EpollEvent{Events: writable, Fd: int32(f.descriptor)}
	return unix.EpollCtl(f.poller.epoll, unix.EPOLL_CTL_MOD, f.descriptor, &event)
}

// Close ends any wait at once. What has been written is still sent.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closing = true
	f.changed.Broadcast()
	if len(f.unsent) == 0 {
		f.release()
	}
	return nil
}

// CloseWrite tells the other end that no more will come.
func (f *File) CloseWrite() error {
	f.poller.acted.Store(true)
	return f.await(func() error {
		if len(f.unsent) > 0 {
			return unix.EAGAIN
		}
		return unix.Shutdown(f.descriptor, unix.SHUT_WR)
	})
}

// release needs f.mu.
func (f *File) release() {
	if f.released {
		return
	}
	f.closing = true
	f.released = true
	f.changed.Broadcast()
	f.poller.acted.Store(true)
	f.poller.mu.Lock()
	delete(f.poller.files, f.descriptor)
	f.poller.mu.Unlock()
	// A child of another run holds a copy from its fork to its exec, which would put the end off.
	_ = unix.Shutdown(f.descriptor, unix.SHUT_RDWR)
	_ = unix.EpollCtl(f.poller.epoll, unix.EPOLL_CTL_DEL, f.descriptor, nil)
	_ = unix.Close(f.descriptor)
}

// SetReadDeadline takes a time on the bubble's clock.
func (f *File) SetReadDeadline(deadline time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deadline = deadline
	if f.deadlineTimer != nil {
		f.deadlineTimer.Stop()
	}
	switch left := time.Until(deadline); {
	case deadline.IsZero():
	case left > 0:
		f.deadlineTimer = time.AfterFunc(left, f.ready)
	default:
		f.changed.Broadcast()
	}
	return nil
}

// SetDeadline is SetReadDeadline, since a write never waits.
func (f *File) SetDeadline(deadline time.Time) error { return f.SetReadDeadline(deadline) }

// SetWriteDeadline does nothing.
func (*File) SetWriteDeadline(time.Time) error { return nil }

// LocalAddr says only that it is on loopback.
func (*File) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// RemoteAddr says the same.
func (f *File) RemoteAddr() net.Addr { return f.LocalAddr() }
