package core

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cutoff/cutoff/envelope/internal/followers"
)

// NewMemoryStore returns a store for one route in one process.
func NewMemoryStore() Store { return &memoryStore{} }

type memoryStore struct {
	// switching orders Open, Stop and Resume. Followers are told under it and not
	// under mu, since they wait for dispatches.
	switching sync.Mutex
	followers followers.List
	// opened has the configuration of each open Envelope, the latest last.
	opened []opening

	// config and stopped are written under both locks.
	mu      sync.Mutex
	config  *Config
	earlier []replaced
	stopped bool
	epoch   uint64
	tasks   expiring[storedTask]
	balance balance
}

type storedTask struct {
	gate, cutoff, notBefore time.Time
	attempts                int
	sends                   []int
	released                bool
}

type opening struct {
	lifetime context.Context
	config   *Config
}

// replaced is a configuration that was in force until a time.
type replaced struct {
	config *Config
	until  time.Time
}

func (s *memoryStore) Open(ctx context.Context, config Config, follow func(bool)) error {
	s.switching.Lock()
	defer s.switching.Unlock()
	if s.followers.Others(ctx) {
		route := s.config.Route
		if route.Region != config.Route.Region || route.Model != config.Route.Model {
			const advice = "give each route its own store and ledger, or change the route with Reload"
			return fmt.Errorf("it serves an open Envelope for %s in %s: %s", route.Model, route.Region, advice)
		}
	}
	s.opened = slices.DeleteFunc(s.opened, func(o opening) bool { return o.lifetime.Done() == ctx.Done() })
	s.opened = append(s.opened, opening{ctx, &config})
	s.configure(&config, time.Now())
	isNew := s.followers.Add(ctx, follow)
	if isNew && s.stopped {
		follow(true)
	}
	return nil
}

func (s *memoryStore) configure(config *Config, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.config; old != nil {
		// Whatever these may have forgotten, old may have too.
		s.earlier = slices.DeleteFunc(s.earlier, func(r replaced) bool { return now.Sub(r.until) >= old.memory(true) })
		s.earlier = append(s.earlier, replaced{old, now})
	}
	s.config = config
	s.balance.setWindow(config.Allocation.Window.Duration, now)
}

func (s *memoryStore) Dispatch(_ context.Context, claim Claim) (Grant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	task := s.tasks.get(claim.Task, claim.Now)
	if task == nil {
		task = s.takeIn(claim)
	}
	task.sends = extend(task.sends, claim.Call+1)
	s.balance.slide(claim.Now)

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
	case limit.Concurrency != nil && s.balance.awaited >= *limit.Concurrency:
		return Grant{}, ErrSlotsTaken
	case limit.Units != nil && claim.Units > *limit.Units-s.balance.used:
		return Grant{}, RefusedAllocation
	}

	task.attempts++
	task.sends[claim.Call]++
	id := s.balance.reserve(claim.Units, claim.Now)
	return Grant{
		ID:      id,
		Task:    claim.Task,
		Attempt: task.attempts,
		Sends:   task.sends[claim.Call],
		Units:   claim.Units,
		Epoch:   s.epoch,
	}, nil
}

func (s *memoryStore) takeIn(claim Claim) *storedTask {
	task := &storedTask{}
	// A longer deadline must not reopen the gate to a task that was released and forgotten.
	if !s.mayHaveForgotten(claim) {
		task.cutoff = claim.Intake.Add(s.config.deadline(claim.Offline))
		task.gate = task.cutoff.Add(-s.config.reserve())
	}
	s.tasks.put(claim.Task, task, claim.Intake, s.config.memory(claim.Offline))
	return task
}

func (s *memoryStore) mayHaveForgotten(claim Claim) bool {
	return slices.ContainsFunc(s.earlier, func(r replaced) bool {
		return !claim.Intake.After(r.until) && claim.Now.Sub(claim.Intake) >= r.config.memory(claim.Offline)
	})
}

// extend returns counts with at least n elements.
func extend(counts []int, n int) []int {
	return append(counts, make([]int, max(n-len(counts), 0))...)
}

func (s *memoryStore) Settle(_ context.Context, settlement Settlement) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !settlement.NotBefore.IsZero() {
		task := s.tasks.get(settlement.Grant.Task, time.Time{})
		if task != nil && settlement.NotBefore.After(task.notBefore) {
			task.notBefore = settlement.NotBefore
		}
	}
	s.balance.settle(settlement)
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
	s.setStopped(true)
	return nil
}

func (s *memoryStore) Resume(context.Context) error {
	s.setStopped(false)
	return nil
}

func (s *memoryStore) setStopped(stopped bool) {
	s.switching.Lock()
	defer s.switching.Unlock()
	s.mu.Lock()
	s.stopped = stopped
	if stopped {
		s.epoch++
	}
	s.mu.Unlock()
	s.followers.Tell(stopped)
}

// retire lets go of closed Envelopes, and gives the latest that is still open its limits back.
func (s *memoryStore) retire() {
	s.switching.Lock()
	defer s.switching.Unlock()
	s.followers.Prune()
	s.opened = slices.DeleteFunc(s.opened, func(o opening) bool { return o.lifetime.Err() != nil })
	if len(s.opened) == 0 {
		return
	}
	latest := s.opened[len(s.opened)-1].config
	if latest != s.config {
		s.configure(latest, time.Now())
	}
}

// shed lets go of a closed Envelope's tasks once they lapse. No dispatch may come to clear them.
func (s *memoryStore) shed() {
	s.switching.Lock()
	defer s.switching.Unlock()
	time.AfterFunc(max(s.config.memory(true), s.config.Allocation.Window.Duration), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tasks.clear(time.Now())
		s.balance.slide(time.Now())
	})
}
