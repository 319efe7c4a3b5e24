// Package envelope makes Bedrock Converse calls inside a task's original
// deadline, a local share of the token quota and one budget of attempts.
//
// An application builds one [Envelope] from the configuration that
// `cutoff export` prints, and gives each task to [Envelope.Do]. Every send,
// whichever retry layer makes it, passes one guard just before the transport.
package envelope

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Options are the parts of an [Envelope] that a charter does not set. The zero
// value is ready for one process that keeps no ledger.
type Options struct {
	// Ledger receives every event.
	Ledger ledger.Sink
	// Store holds the allocation, attempt counts, releases and Stop. The default
	// is a [NewMemoryStore]: one for each [ledger.Writer] and each path of a
	// [ledger.File], and otherwise one for each Envelope.
	Store Store
	// Authority is asked at the guard before every send. An error refuses the send.
	Authority func(context.Context) error
	// CountTokensModel is a base model ID. If it is set, a task that brings no
	// InputTokens is counted by the CountTokens API rather than estimated.
	CountTokensModel string
	// Seed makes jitter repeatable. Zero picks a random seed.
	Seed uint64
}

// Envelope runs tasks on one route. It is safe for concurrent use. Its memory
// is bounded by the tasks taken in during their deadline plus linger.
type Envelope struct {
	aws     aws.Config
	options Options
	// inherited is the store if that goes with the ledger, and so outlives the Envelope.
	inherited *memoryStore

	settings atomic.Pointer[settings]
	// reloading orders each Reload with the others and with Close.
	reloading sync.Mutex

	// boundary is held for reading across a dispatch or a release and its ledger
	// event, and for writing by Stop, which puts all three in one order.
	boundary sync.RWMutex

	mu sync.Mutex
	// announced is set once the ledger has the Open event.
	announced bool
	stopped   bool
	closed    bool
	tasks     expiring[taskState]
	running   map[*run]struct{}

	// lifetime ends at Close, and with it all that still lingers.
	lifetime context.Context
	end      context.CancelFunc
	busy     sync.WaitGroup
}

// New returns an Envelope that calls Bedrock with the credentials, endpoint and
// HTTP client of cfg. The retry settings in cfg are replaced by those in config.
//
// It takes over from an earlier Envelope only through the same store or ledger
// (see [Options]). To change the configuration, use [Envelope.Reload].
func New(cfg aws.Config, config Config, options Options) (*Envelope, error) {
	first, err := newSettings(cfg, config)
	if err != nil {
		return nil, err
	}
	e := &Envelope{aws: cfg, options: options, running: map[*run]struct{}{}}
	e.settings.Store(first)
	if options.Store == nil {
		e.inherited = storeOf(options.Ledger)
		e.options.Store = cmp.Or(e.inherited, &memoryStore{})
	}
	if options.Seed == 0 {
		var seed [8]byte
		_, _ = rand.Read(seed[:]) // documented never to fail
		e.options.Seed = binary.LittleEndian.Uint64(seed[:])
	}

	e.lifetime, e.end = context.WithCancel(context.Background())
	if err := e.openStore(config); err != nil {
		e.end()
		return nil, err
	}
	if err := e.announceOpen(first.terms); err != nil {
		e.end()
		e.leaveStore()
		return nil, fmt.Errorf("envelope: %w", err)
	}
	return e, nil
}

// announceOpen waits until the store has accepted the Envelope, and so also records a Stop that the store had already.
func (e *Envelope) announceOpen(terms *ledger.Terms) error {
	e.boundary.Lock()
	defer e.boundary.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.announce(ledger.Event{Kind: ledger.Open, Terms: terms}); err != nil {
		return err
	}
	e.announced = true
	if !e.stopped {
		return nil
	}
	return e.announce(ledger.Event{Kind: ledger.Stop})
}

func (e *Envelope) leaveStore() {
	if store, ok := e.options.Store.(*memoryStore); ok {
		store.retire()
	}
	if e.inherited != nil {
		e.inherited.shed()
	}
}

// Stop closes admission and the guard, and answers every waiting caller. When
// it returns, each attempt has either crossed the guard or will never be sent.
// Attempts in flight stay on record, and their replies only settle usage.
//
// This Envelope is stopped even if the store or the ledger returns an error.
func (e *Envelope) Stop(ctx context.Context) error {
	return errors.Join(e.halt(), e.options.Store.Stop(ctx))
}

// Resume reopens admission and the guard. It refreshes no deadline, attempt
// count or allocation.
func (e *Envelope) Resume(ctx context.Context) error {
	if err := e.options.Store.Resume(ctx); err != nil {
		return err
	}
	return e.reopen()
}

// Close answers waiting callers as Stop does, but leaves a shared store
// running. It hangs up on lingering attempts, whose usage stays unknown, and
// returns once no goroutine of the Envelope is left.
func (e *Envelope) Close() error {
	e.mu.Lock()
	again := e.closed
	e.closed = true
	e.interruptAll()
	e.mu.Unlock()

	e.end()
	e.busy.Wait()
	if again {
		return nil
	}
	e.reloading.Lock()
	defer e.reloading.Unlock()
	e.leaveStore()
	return e.announce(ledger.Event{Kind: ledger.Close})
}

// follow applies a Stop or a resumption that the store heard of. There is no
// caller to give a ledger error to; the next dispatch meets it again.
func (e *Envelope) follow(stopped bool) {
	if stopped {
		_ = e.halt()
	} else {
		_ = e.reopen()
	}
}

func (e *Envelope) halt() error {
	// Interrupting first frees any dispatch that is waiting on a slow store.
	e.mu.Lock()
	silent := e.stopped || !e.announced
	e.stopped = true
	e.interruptAll()
	e.mu.Unlock()

	e.boundary.Lock()
	defer e.boundary.Unlock()
	if silent {
		return nil
	}
	return e.announce(ledger.Event{Kind: ledger.Stop})
}

func (e *Envelope) reopen() error {
	e.boundary.Lock()
	defer e.boundary.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped && e.announced {
		if err := e.announce(ledger.Event{Kind: ledger.Resume}); err != nil {
			return err
		}
	}
	e.stopped = false
	return nil
}

// interruptAll needs e.mu. It marks every run before it wakes any, so that a
// slot freed by one cannot let another through.
func (e *Envelope) interruptAll() {
	for r := range e.running {
		r.stopped.Store(true)
	}
	for r := range e.running {
		r.cancel()
	}
}

// announce records an event that belongs to no task.
func (e *Envelope) announce(event ledger.Event) error {
	event.Time = time.Now()
	return e.append(&event)
}

func (e *Envelope) append(event *ledger.Event) error {
	if e.options.Ledger == nil {
		return nil
	}
	if err := e.options.Ledger.Append(*event); err != nil {
		return fmt.Errorf("ledger: %w", err)
	}
	return nil
}
