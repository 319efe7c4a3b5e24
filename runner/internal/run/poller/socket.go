//go:build linux && amd64

package poller

import (
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// socketAddress takes an IP address and port, or else a Unix socket's path.
func socketAddress(address string) (family int, _ unix.Sockaddr) {
	ip, err := netip.ParseAddrPort(address)
	switch {
	case err != nil:
		return unix.AF_UNIX, &unix.SockaddrUnix{Name: address}
	case ip.Addr().Is4():
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.Addr().As4(), Port: int(ip.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: ip.Addr().As16(), Port: int(ip.Port())}
}

// socket returns one on which start has been called, before which the kernel would report it as hung up.
func (p *Poller) socket(address string, start func(int, unix.Sockaddr) error) (*File, error) {
	family, parsed := socketAddress(address)
	descriptor, err := unix.Socket(family, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return nil, err
	}
	// TCP would otherwise hold bytes back in real time. It fails on a Unix socket, which never does.
	_ = unix.SetsockoptInt(descriptor, unix.SOL_TCP, unix.TCP_NODELAY, 1)
	if err := start(descriptor, parsed); err != nil {
		_ = unix.Close(descriptor)
		return nil, err
	}
	p.acted.Store(true)
	return p.adopt(descriptor)
}

// Dial connects to an IP address and port, or to a Unix socket.
func (p *Poller) Dial(address string) (*File, error) {
	f, err := p.socket(address, func(descriptor int, to unix.Sockaddr) error {
		if err := unix.Connect(descriptor, to); !errors.Is(err, unix.EINPROGRESS) {
			return err
		}
		return nil
	})
	if err == nil {
		p.connecting.Add(1)
		err = f.await(f.connected)
		p.connecting.Add(-1)
	}
	if err == nil {
		return f, nil
	}
	if f != nil {
		_ = f.Close()
	}
	return nil, &net.OpError{Op: "dial", Net: address, Err: err}
}

// connected gives EAGAIN while the connection is being made.
func (f *File) connected() error {
	_, err := unix.Getpeername(f.descriptor)
	if !errors.Is(err, unix.ENOTCONN) {
		return err
	}
	errno, err := unix.GetsockoptInt(f.descriptor, unix.SOL_SOCKET, unix.SO_ERROR)
	if errno != 0 {
		return unix.Errno(errno)
	}
	return errors.Join(err, f.watchForRoom(), unix.EAGAIN)
}

type listener struct {
	*File
	address net.Addr
}

// Listen takes an IPv4 address and port, or an abstract Unix socket's name.
func (p *Poller) Listen(address string) (net.Listener, error) {
	l := &listener{address: &net.UnixAddr{Net: "unix", Name: address}}
	var err error
	l.File, err = p.socket(address, func(descriptor int, at unix.Sockaddr) error {
		const longestQueue = 1 << 16
		if err := unix.Bind(descriptor, at); err != nil {
			return err
		}
		bound, err := unix.Getsockname(descriptor)
		if ip, isIP := bound.(*unix.SockaddrInet4); isIP {
			l.address = &net.TCPAddr{IP: ip.Addr[:], Port: ip.Port}
		}
		return errors.Join(err, unix.Listen(descriptor, longestQueue))
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	var descriptor int
	err := l.await(func() (err error) {
		descriptor, _, err = unix.Accept4(l.descriptor, socketFlags)
		return err
	})
	if err != nil {
		return nil, err
	}
	return l.poller.adopt(descriptor)
}
