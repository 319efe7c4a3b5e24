//go:build linux && amd64

package tracer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxAddress is the size of struct sockaddr_storage.
const maxAddress = 128

// Address is an IP address and port, or else a Unix socket's path. An abstract socket's starts with @.
type Address struct {
	IP   netip.AddrPort
	Path string
}

func (a Address) String() string {
	if a.Path != "" {
		return a.Path
	}
	return a.IP.String()
}

// Same reports whether two addresses on this machine lead to one server.
func (a Address) Same(b Address) bool { return a.Path == b.Path && a.IP.Port() == b.IP.Port() }

func (a Address) isZero() bool { return a == Address{} }

// parseAddress reads a struct sockaddr. It gives the zero Address for a family that leads to no server.
func (th *thread) parseAddress(raw []byte) (a Address, family uint16) {
	raw = append(raw, make([]byte, maxAddress)...)
	family = binary.NativeEndian.Uint16(raw)
	port := binary.BigEndian.Uint16(raw[2:])
	switch family {
	case unix.AF_INET:
		a.IP = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port)
	case unix.AF_INET6:
		a.IP = netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])).Unmap(), port)
	case unix.AF_UNIX:
		a.Path = th.socketPath(raw[2:])
	}
	return a, family
}

// socketPath gives one name to a socket, however the program spelt it.
func (th *thread) socketPath(raw []byte) string {
	if raw[0] == 0 {
		return "@" + string(bytes.Trim(raw, "\x00"))
	}
	path := unix.ByteSliceToString(raw)
	if !strings.HasPrefix(path, "/") {
		path = fmt.Sprintf("/proc/%d/cwd/%s", th.id, path)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// encode gives a struct sockaddr of the family, for an abstract socket or an IP address.
func (a Address) encode(family uint16) []byte {
	raw := binary.NativeEndian.AppendUint16(nil, family)
	if family == unix.AF_UNIX {
		return append(append(raw, 0), a.Path[1:]...)
	}
	raw = binary.BigEndian.AppendUint16(raw, a.IP.Port())
	if family == unix.AF_INET {
		raw = append(raw, a.IP.Addr().AsSlice()...)
		return append(raw, make([]byte, 8)...)
	}
	mapped := a.IP.Addr().As16()
	raw = append(raw, make([]byte, 4)...)
	raw = append(raw, mapped[:]...)
	return append(raw, make([]byte, 4)...)
}
