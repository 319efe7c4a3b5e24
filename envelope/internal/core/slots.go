package core

import (
	"container/list"
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// slots is a semaphore with a bounded, first-come queue.
type slots struct {
	mu      sync.Mutex
	size    int
	free    int
	places  int
	waiting list.List // of chan bool, which is sent whether it gets a slot
	// parked counts the holders of a slot that wait for one of a shared store's.
	// They are the head of the queue.
	parked int
}

// newSlots returns nil if concurrency has no limit.
func newSlots(a Allocation) *slots {
	if a.Concurrency == nil {
		return nil
	}
	return &slots{size: *a.Concurrency, free: *a.Concurrency, places: a.Queue}
}

func (s *slots) hasLimitsOf(other *slots) bool {
	return s != nil && other != nil && s.size == other.size && s.places == other.places
}

// acquire waits for a slot until ctx ends or the gate closes.
func (s *slots) acquire(ctx context.Context, gate time.Time) (taken, queueFull bool) {
	s.mu.Lock()
	if s.free > 0 {
		s.free--
		s.mu.Unlock()
		return true, false
	}
	if s.parked+s.waiting.Len() >= s.places {
		s.mu.Unlock()
		return false, true
	}
	given := make(chan bool, 1)
	place := s.waiting.PushBack(given)
	s.mu.Unlock()

	timer := time.NewTimer(time.Until(gate))
	defer timer.Stop()
	select {
	case taken = <-given:
		return taken, !taken
	case <-timer.C:
	case <-ctx.Done():
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case taken = <-given:
		return taken, !taken
	default:
		s.waiting.Remove(place)
		return false, false
	}
}

func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next := s.waiting.Front(); next != nil {
		s.waiting.Remove(next).(chan bool) <- true
	} else {
		s.free++
	}
}

// park gives the holder of a slot a place in the queue, if need be that of the
// latest arrival.
func (s *slots) park() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.parked >= s.places {
		return false
	}
	s.parked++
	if s.parked+s.waiting.Len() > s.places {
		s.waiting.Remove(s.waiting.Back()).(chan bool) <- false
	}
	return true
}

func (s *slots) unpark() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parked--
}

// pause is how long a parked attempt waits before it asks the store again. It
// grows with their number, which bounds one worker's load on the store.
func (s *slots) pause() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return rand.N(20*time.Millisecond + time.Duration(s.parked)*2*time.Millisecond)
}
