package process

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// portsInUse keeps two programs that start together from being given one port.
var portsInUse sync.Map

// reservePort picks below the range from which systems hand out ports, or any
// other socket could be given this one before the program has bound it.
func (a *App) reservePort() (_ int, err error) {
	const lowest, count, tries = 15000, 17000, 100
	for range tries {
		port := lowest + rand.IntN(count)
		if _, taken := portsInUse.LoadOrStore(port, true); taken {
			continue
		}
		a.cleanup = append(a.cleanup, func() { portsInUse.Delete(port) })
		var listener net.Listener
		listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port was found: %w", err)
}
