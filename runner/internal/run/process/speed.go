package process

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// MaxSpeed is where a millisecond of scheduling becomes most of the tolerance.
const MaxSpeed = 100

// ErrSpeed is in the error for a program whose clock cannot be sped up.
var ErrSpeed = errors.New("the app's clock cannot be sped up")

// Faketime finds libfaketime's thread-safe library.
func Faketime() (string, error) {
	const name = "faketime/libfaketimeMT.so.1"
	patterns := []string{"/usr/lib/*/" + name, "/usr/lib*/" + name, "/usr/local/lib/" + name}
	if path := os.Getenv("CUTOFF_FAKETIME"); path != "" {
		patterns = []string{path}
	}
	for _, pattern := range patterns {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return found[0], nil
		}
	}
	return "", fmt.Errorf("%w: libfaketime was not found. It needs Linux: "+
		"install the faketime package, or set CUTOFF_FAKETIME to libfaketimeMT.so.1", ErrSpeed)
}

func speedUp(variables map[string]string, speed float64) error {
	library, err := Faketime()
	variables["LD_PRELOAD"] = strings.TrimSpace(library + " " + os.Getenv("LD_PRELOAD"))
	variables["FAKETIME"] = fmt.Sprintf("+0 x%g", speed)
	// Both are off by default on some builds, and timers then keep real time.
	variables["FAKETIME_DONT_FAKE_MONOTONIC"] = "0"
	variables["DONT_FAKE_MONOTONIC"] = "0"
	return err
}

// lead is how far the program's clock should have gained on the real one since it was ready.
func (a *App) lead() time.Duration {
	return time.Duration(float64(time.Since(*a.readyAt.Load())) * (a.options.Speed - 1))
}

// checkingClock reads the program's clock off the date that it signs each request with.
func (a *App) checkingClock(next http.Handler) http.Handler {
	var follows atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if a.readyAt.Load() != nil && !follows.Load() {
			signed, err := time.Parse("20060102T150405Z", request.Header.Get("X-Amz-Date"))
			// The date is cut to whole seconds, and the request took time to come.
			if ahead := time.Until(signed); err == nil && ahead > 0 && ahead > a.lead()/2-time.Second {
				follows.Store(true)
			} else {
				a.options.Failed(fmt.Errorf("%w: it should be %v ahead by now, but its request does not show that. "+
					"Go programs and static binaries ignore libfaketime: run without --speed", ErrSpeed,
					a.lead().Round(time.Second)))
			}
		}
		next.ServeHTTP(w, request)
	})
}

// starts counts the programs that are starting up, which is when they are busiest.
type starts struct {
	mu         sync.Mutex
	busy       int
	allStarted chan struct{}
}

var starting starts

func (s *starts) begin() (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy++
	if s.busy == 1 {
		s.allStarted = make(chan struct{})
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.busy--
		if s.busy == 0 {
			close(s.allStarted)
		}
	}
}

// awaitOtherStarts holds the run back while other programs start, so that they do not
// skew its timing, and until a sped-up clock has gained enough to be told from a real one.
func (a *App) awaitOtherStarts(ctx context.Context) {
	const longestWait, tellingLead = 10 * time.Second, 2500 * time.Millisecond
	starting.mu.Lock()
	allStarted := starting.allStarted
	starting.mu.Unlock()
	select {
	case <-allStarted:
	case <-time.After(longestWait):
	case <-ctx.Done():
	}
	if gain := a.options.Speed - 1; gain > 0 {
		select {
		case <-time.After(time.Duration(float64(tellingLead-a.lead()) / gain)):
		case <-ctx.Done():
		}
	}
}
