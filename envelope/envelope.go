// Package envelope makes Bedrock calls, plain or streamed, inside a task's original
// deadline, a local share of the token quota and one budget of attempts.
//
// An application builds one [Envelope] from the configuration that
// `cutoff export` prints, and gives each task to [Envelope.Do]. Every send,
// whichever retry layer makes it, passes one guard just before the transport.
package envelope

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cutoff/cutoff/envelope/internal/core"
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
	engine           *core.Engine
	aws              aws.Config
	countTokensModel string

	settings atomic.Pointer[settings]
	// reloading lets each Reload build on the one before.
	reloading sync.Mutex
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
	engine, err := core.New(first.Settings, core.Options{
		Ledger:    options.Ledger,
		Store:     options.Store,
		Authority: options.Authority,
		Seed:      options.Seed,
	})
	if err != nil {
		return nil, err
	}
	e := &Envelope{engine: engine, aws: cfg, countTokensModel: options.CountTokensModel}
	e.settings.Store(first)
	return e, nil
}

// Stop closes admission and the guard, and answers every waiting caller. When
// it returns, each attempt has either crossed the guard or will never be sent.
// Attempts in flight stay on record, and their replies only settle usage.
//
// This Envelope is stopped even if the store or the ledger returns an error.
func (e *Envelope) Stop(ctx context.Context) error { return e.engine.Stop(ctx) }

// Resume reopens admission and the guard. It refreshes no deadline, attempt
// count or allocation.
func (e *Envelope) Resume(ctx context.Context) error { return e.engine.Resume(ctx) }

// Close answers waiting callers as Stop does, but leaves a shared store
// running. It hangs up on lingering attempts, whose usage stays unknown, and
// returns once no goroutine of the Envelope is left.
func (e *Envelope) Close() error { return e.engine.Close() }

// Reload changes the configuration. It keeps Stop, all that counts against the
// allocation, and each task's deadline, attempts and release. The new limits
// bind every send from now on; in all else, a running delivery keeps its settings.
// After an error, the configuration is as it was.
func (e *Envelope) Reload(config Config) error {
	next, err := newSettings(e.aws, config)
	if err != nil {
		return err
	}
	e.reloading.Lock()
	defer e.reloading.Unlock()
	old := e.settings.Load()
	next.inherit(old)
	if err := e.engine.Reload(old.Settings, next.Settings); err != nil {
		return err
	}
	e.settings.Store(next)
	return nil
}
