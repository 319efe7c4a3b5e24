package envelope

import (
	"context"
	"errors"
	"sync"
	"time"
)

// NewMemoryStore returns the store for one Envelope in one process. What it
// holds is lost when the process ends.
func NewMemoryStore() Store { return &memoryStore{} }

type memoryStore struct {
	mu      sync.Mutex
	config  *Config
	stopped bool
	epoch   uint64
	tasks   expiring[storedTask]
	grants  uint64
	awaited int
	// used is all that counts against the units: reserved, unknown and spent.
	used int64
	// Under a window, holds has each attempt that still counts, and recent those
	// whose window has not passed, oldest first.
	holds  map[uint64]*hold
	recent []*hold
}

type storedTask struct {
	gate, cutoff, notBefore time.Time
	attempts                int
	sends                   []int
	released                bool
}

type hold struct {
	id              uint64
	units           int64
	lapses          time.Time
	awaited, lapsed bool
}

func (s *memoryStore) Open(_ context.Context, config Config, _ func(bool)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config != nil {
		return errors.New("a memory store serves one Envelope")
	}
	s.config, s.holds = &config, map[uint64]*hold{}
	return nil
}

func (s *memoryStore) Dispatch(_ context.Context, claim Claim) (Grant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	task := s.tasks.get(claim.Task, claim.Now)
	if task == nil {
		cutoff := claim.Intake.Add(s.config.deadline(claim.Offline))
		task = &storedTask{gate: cutoff.Add(-s.config.reserve()), cutoff: cutoff, sends: make([]int, s.config.Calls)}
		s.tasks.put(claim.Task, task, claim.Intake, s.config.memory(claim.Offline))
	}
	s.slideWindow(claim.Now)

	limit := s.config.Allocation
	switch {
	case task.released:
		return Grant{}, ErrAlreadyReleased
	case s.stopped:
		return Grant{}, RefusedStop
	case task.sends[claim.Call] >= s.config.Retry.MaxAttempts:
		return Grant{}, RefusedAttempts
	case !claim.Now.Before(task.gate), claim.Now.Before(task.notBefore):
		return Grant{}, RefusedTime
	case limit.Concurrency != nil && s.awaited >= *limit.Concurrency:
		return Grant{}, ErrSlotsTaken
	case limit.Units != nil && claim.Units > *limit.Units-s.used:
		return Grant{}, RefusedAllocation
	}

	task.attempts++
	task.sends[claim.Call]++
	s.grants++
	s.awaited++
	s.used += claim.Units
	if limit.Window.Duration > 0 {
		h := &hold{id: s.grants, units: claim.Units, lapses: claim.Now.Add(limit.Window.Duration), awaited: true}
		s.holds[h.id], s.recent = h, append(s.recent, h)
	}
	return Grant{ID: s.grants, Task: claim.Task, Attempt: task.attempts, Sends: task.sends[claim.Call], Units: claim.Units, Epoch: s.epoch}, nil
}

func (s *memoryStore) slideWindow(now time.Time) {
	for ; len(s.recent) > 0 && !now.Before(s.recent[0].lapses); s.recent = s.recent[1:] {
		s.recent[0].lapsed = true
		s.dropIfOver(s.recent[0])
		s.recent[0] = nil
	}
}

func (s *memoryStore) dropIfOver(h *hold) {
	if h.lapsed && !h.awaited {
		s.used -= h.units
		delete(s.holds, h.id)
	}
}

func (s *memoryStore) Settle(_ context.Context, settlement Settlement) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	grant := settlement.Grant
	if !settlement.Late {
		s.awaited--
	}
	if !settlement.NotBefore.IsZero() {
		if task := s.tasks.get(grant.Task, time.Time{}); task != nil && settlement.NotBefore.After(task.notBefore) {
			task.notBefore = settlement.NotBefore
		}
	}
	if s.config.Allocation.Window.Duration == 0 {
		s.used += settlement.Units - grant.Units
	} else if h := s.holds[grant.ID]; h != nil {
		s.used += settlement.Units - h.units
		h.units, h.awaited = settlement.Units, false
		s.dropIfOver(h)
	}
	return nil
}

func (s *memoryStore) Release(_ context.Context, grant Grant, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch task := s.tasks.get(grant.Task, now); {
	case task != nil && task.released:
		return ErrAlreadyReleased
	case s.stopped || s.epoch != grant.Epoch:
		return RefusedStop
	case task == nil || !now.Before(task.cutoff):
		return RefusedTime
	default:
		task.released = true
		return nil
	}
}

func (s *memoryStore) Stop(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	s.epoch++
	return nil
}

func (s *memoryStore) Resume(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = false
	return nil
}
