//go:build !linux || !amd64

package process

import (
	"fmt"
	"runtime"
)

func canTrace() error {
	return fmt.Errorf("a virtual clock for a process needs Linux on amd64, and this is %s on %s",
		runtime.GOOS, runtime.GOARCH)
}

func newHost(*App) (host, error) { return plainHost{}, nil }
