// Package core takes every decision on a task, and knows no SDK and no API.
//
// An adapter begins a [Task] on an [Engine], begins each [Call] of it, dispatches each
// [Attempt] just before its transport, settles it, and releases the one that answers.
package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Options are the parts of an [Engine] that its settings leave open. The envelope's own document them.
type Options struct {
	Ledger    ledger.Sink
	Store     Store
	Authority func(context.Context) error
	Seed      uint64
}

// Engine holds what all tasks share: Stop, the store and the ledger. It is safe for
// concurrent use. Its memory is bounded by the tasks taken in during their deadline plus linger.
type Engine struct {
	options Options
	// inherited is the store if that goes with the ledger, and so outlives the Engine.
	inherited *memoryStore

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
	running   map[*Task]struct{}

	// lifetime ends at Close, and with it all that still lingers.
	lifetime context.Context
	end      context.CancelFunc
	busy     sync.WaitGroup
}

// New opens the store and the ledger under the first settings.
func New(first *Settings, options Options) (*Engine, error) {
	e := &Engine{options: options, running: map[*Task]struct{}{}}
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
	if err := e.openStore(first.Config); err != nil {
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

// announceOpen waits until the store has accepted the Engine, and so also records a Stop that the store had already.
func (e *Engine) announceOpen(terms *ledger.Terms) error {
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

func (e *Engine) leaveStore() {
	if store, ok := e.options.Store.(*memoryStore); ok {
		store.retire()
	}
	if e.inherited != nil {
		e.inherited.shed()
	}
}

// Stop closes admission and dispatch, and answers every waiting caller.
func (e *Engine) Stop(ctx context.Context) error {
	return errors.Join(e.halt(), e.options.Store.Stop(ctx))
}

// Resume undoes Stop.
func (e *Engine) Resume(ctx context.Context) error {
	if err := e.options.Store.Resume(ctx); err != nil {
		return err
	}
	return e.reopen()
}

// Close answers waiting callers, hangs up on lingering attempts, and waits for every goroutine.
func (e *Engine) Close() error {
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
func (e *Engine) follow(stopped bool) {
	if stopped {
		_ = e.halt()
	} else {
		_ = e.reopen()
	}
}

func (e *Engine) halt() error {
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

func (e *Engine) reopen() error {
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

// interruptAll needs e.mu. It marks every task before it wakes any, so that a
// slot freed by one cannot let another through.
func (e *Engine) interruptAll() {
	for t := range e.running {
		t.stopped.Store(true)
	}
	for t := range e.running {
		t.cancel()
	}
}

// announce records an event that belongs to no task.
func (e *Engine) announce(event ledger.Event) error {
	event.Time = time.Now()
	return e.append(&event)
}

func (e *Engine) append(event *ledger.Event) error {
	if e.options.Ledger == nil {
		return nil
	}
	if err := e.options.Ledger.Append(*event); err != nil {
		return fmt.Errorf("ledger: %w", err)
	}
	return nil
}
