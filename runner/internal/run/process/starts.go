package process

import (
	"context"
	"sync"
	"time"
)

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

// await holds a run in real time back while other programs start, so that they do not skew its timing.
func (s *starts) await(ctx context.Context) {
	const longestWait = 10 * time.Second
	s.mu.Lock()
	allStarted := s.allStarted
	s.mu.Unlock()
	select {
	case <-allStarted:
	case <-time.After(longestWait):
	case <-ctx.Done():
	}
}
