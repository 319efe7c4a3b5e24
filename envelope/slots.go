package envelope

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// slots is a semaphore with a bounded, first-come queue.
type slots struct {
	mu      sync.Mutex
	free    int
	places  int
	waiting list.List // of chan struct{}, closed when it is given a slot
}

// newSlots returns nil if concurrency has no limit.
func newSlots(a Allocation) *slots {
	if a.Concurrency == nil {
		return nil
	}
	return &slots{free: *a.Concurrency, places: a.Queue}
}

// acquire waits for a slot until ctx ends or the gate closes.
func (s *slots) acquire(ctx context.Context, gate time.Time) (taken, queueFull bool) {
	s.mu.Lock()
	if s.free > 0 {
		s.free--
		s.mu.Unlock()
		return true, false
	}
	if s.waiting.Len() >= s.places {
		s.mu.Unlock()
		return false, true
	}
	given := make(chan struct{})
	place := s.waiting.PushBack(given)
	s.mu.Unlock()

	timer := time.NewTimer(time.Until(gate))
	defer timer.Stop()
	select {
	case <-given:
	case <-timer.C:
	case <-ctx.Done():
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-given:
		return true, false
	default:
		s.waiting.Remove(place)
		return false, false
	}
}

func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next := s.waiting.Front(); next != nil {
		close(s.waiting.Remove(next).(chan struct{}))
	} else {
		s.free++
	}
}
