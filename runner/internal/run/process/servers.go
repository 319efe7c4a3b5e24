//go:build linux && amd64

package process

import (
	"bufio"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/run/tracer"
)

// addressOf takes HOST:PORT on loopback, or a Unix socket's path.
func addressOf(text string) tracer.Address {
	if ip, err := netip.ParseAddrPort(strings.Replace(text, "localhost:", "127.0.0.1:", 1)); err == nil {
		return tracer.Address{IP: ip}
	}
	if resolved, err := filepath.EvalSymlinks(text); err == nil {
		text = resolved
	}
	return tracer.Address{Path: text}
}

// isServed reports whether a connection could succeed. Where it cannot tell, it says that it could.
func isServed(a tracer.Address) bool {
	switch {
	case strings.HasPrefix(a.Path, "@"):
		return true
	case a.Path != "":
		_, err := os.Stat(a.Path)
		return err == nil
	}
	served, err := listensOn("/proc/net/tcp", a.IP.Port())
	servedOverIPv6, _ := listensOn("/proc/net/tcp6", a.IP.Port()) // IPv6 may be off
	return served || servedOverIPv6 || err != nil
}

// listensOn reads one of the kernel's tables only as far as its listeners go. Thousands of closed connections follow.
func listensOn(table string, port uint16) (bool, error) {
	const localColumn, stateColumn, listening = 1, 3, "0A"
	file, err := os.Open(table)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	lines.Scan()
	for lines.Scan() {
		columns := strings.Fields(lines.Text())
		if columns[stateColumn] != listening {
			break
		}
		if strings.HasSuffix(columns[localColumn], fmt.Sprintf(":%04X", port)) {
			return true, nil
		}
	}
	return false, lines.Err()
}
