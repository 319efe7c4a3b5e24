// Package valkey holds one allocation, attempt count, release and Stop for
// workers on many hosts, on a Valkey or Redis server.
//
// An operator calls [Store.Create] once. Each worker then gives a [Store] of its
// own to [envelope.New]. Every decision is one script, run atomically by the
// server on its own clock. A store that cannot be reached, or has lost the
// allocation, declines work.
package valkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/cutoff/cutoff/envelope"
)

var (
	// ErrNoAllocation means that the allocation was never created, or that the server has lost it.
	ErrNoAllocation = errors.New("the allocation was never created, or the server has lost it")
	// ErrExists is returned by [Store.Create], which never replaces an allocation.
	ErrExists = errors.New("the allocation already exists")
	// ErrOtherLimits refuses a worker whose limits differ from the stored ones.
	ErrOtherLimits = errors.New("the allocation was created with other limits")
)

// Options tune a [Store]. The zero value is ready for use.
type Options struct {
	// Timeout bounds each exchange with the server. The default is 1 s.
	Timeout time.Duration
	// Poll is how often a worker looks for a Stop whose notice it missed. The default is 500 ms.
	Poll time.Duration
	// Configure sets what a URL cannot, such as a private CA or rotating
	// credentials. It cannot make the client resend or read from replicas.
	Configure func(*valkeygo.ClientOption)
}

// Store is one connection to a shared allocation. It serves an Envelope and
// its successors; an operator's methods need none. It is safe for concurrent use.
type Store struct {
	client        valkeygo.Client
	keys          []string
	timeout, poll time.Duration

	// Set by the first Open.
	terms                string
	memory, offlineExtra time.Duration

	watcher watcher

	// closing orders the start of background work with Close.
	closing    sync.Mutex
	lifetime   context.Context
	end        context.CancelFunc
	background sync.WaitGroup
}

var _ envelope.Store = (*Store)(nil)

var urlLike = regexp.MustCompile(`://|:.*@`)

// Dial connects to the allocation called name. The URL's scheme is valkey or
// redis, valkeys or rediss for TLS, or unix.
func Dial(url, name string, options Options) (*Store, error) {
	if name == "" {
		return nil, errors.New("valkey: the allocation needs a name")
	}
	if urlLike.MatchString(name) {
		// Errors quote the name, and this one may hold a password.
		return nil, errors.New("valkey: the allocation's name looks like a URL: " +
			"give a plain name, and the URL apart from it")
	}
	if options.Timeout < 0 || options.Poll < 0 {
		return nil, errors.New("valkey: Timeout and Poll must not be negative")
	}
	client, err := valkeygo.ParseURL(url)
	if err != nil {
		// The parser's message may quote the password.
		return nil, errors.New("valkey: the URL is not of the form valkey[s]://[USER:PASSWORD@]HOST[:PORT][/DB] or " +
			"unix://PATH; percent-encode a password")
	}
	s := &Store{
		keys:    []string{"cutoff:{" + name + "}"},
		timeout: cmp.Or(options.Timeout, time.Second),
		poll:    cmp.Or(options.Poll, 500*time.Millisecond),
	}
	client.Dialer.Timeout = cmp.Or(client.Dialer.Timeout, s.timeout)
	client.ConnWriteTimeout = cmp.Or(client.ConnWriteTimeout, s.timeout)
	if options.Configure != nil {
		options.Configure(&client)
	}
	// A lost reply may hide a grant, so nothing is sent twice. The client resends
	// after an error, and also when a connection reaches its lifetime.
	client.DisableRetry = true
	client.ConnLifetime = 0
	client.SendToReplicas = nil
	client.ReplicaOnly = false
	client.DisableCache = true
	// One connection keeps a worker's commands in order, and its reader notices a
	// restart before a task does.
	client.PipelineMultiplex = -1
	client.AlwaysPipelining = true

	s.client, err = valkeygo.NewClient(client)
	if err != nil {
		if s.client != nil {
			s.client.Close()
		}
		return nil, s.explain(err)
	}
	s.lifetime, s.end = context.WithCancel(context.Background())
	return s, nil
}

// Close gives settlements that are still owed a last try, and disconnects.
// Close the Envelope first. The allocation is left as it is.
func (s *Store) Close() {
	s.closing.Lock()
	s.end()
	s.closing.Unlock()
	s.background.Wait()
	s.client.Close()
}

// spawn runs f in the background unless the store is closed.
func (s *Store) spawn(f func()) {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.lifetime.Err() == nil {
		s.background.Go(f)
	}
}

// Create starts the allocation, with nothing spent. It is an operator's act: a
// worker that called it at start-up would refill a store that had been emptied.
func (s *Store) Create(ctx context.Context, config envelope.Config) error {
	return s.create(ctx, config, "-1")
}

// CreateStopped is [Store.Create] for an allocation that grants nothing until [Store.Resume].
func (s *Store) CreateStopped(ctx context.Context, config envelope.Config) error {
	return s.create(ctx, config, "1")
}

func (s *Store) create(ctx context.Context, config envelope.Config, stopped string) error {
	t, err := termsOf(config)
	if err != nil {
		return s.explain(err)
	}
	_, err = s.run(ctx, createScript, t.packed(), stopped)
	return err
}

// Balance is how an allocation stands. Under a window, it has only the attempts
// that still count.
type Balance struct {
	Stopped bool `json:"stopped"`
	// Awaited is the number of slots taken.
	Awaited int `json:"awaited"`
	// Reserved units are held by attempts being waited for, Unknown ones by
	// attempts whose usage was never seen.
	Reserved int64 `json:"reserved"`
	Unknown  int64 `json:"unknown"`
	Spent    int64 `json:"spent"`
	// Free is nil if units have no limit. Usage above a reservation can make it negative.
	Free *int64 `json:"free,omitempty"`
}

// Balance reads the allocation.
func (s *Store) Balance(ctx context.Context) (Balance, error) {
	t, now, err := s.operate(ctx, balanceScript)
	if err != nil {
		return Balance{}, err
	}
	if limit := t[unitsTerm]; !math.IsInf(limit, 1) {
		now.Free = new(int64(limit) - now.Reserved - now.Unknown - now.Spent)
	}
	return now.Balance, nil
}

// operate runs a script that returns the state, under whatever terms are stored.
func (s *Store) operate(ctx context.Context, script *valkeygo.Lua, args ...string) (terms, state, error) {
	t, _, err := s.read(ctx)
	if err != nil {
		return t, state{}, err
	}
	reply, err := s.run(ctx, script, append([]string{t.packed()}, args...)...)
	if err != nil {
		return t, state{}, err
	}
	now, err := parseState(reply)
	return t, now, s.explain(err)
}

func (s *Store) read(ctx context.Context) (terms, state, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	fields, err := s.client.Do(ctx, s.client.B().Hmget().Key(s.keys[0]).Field("terms", "state").Build()).AsStrSlice()
	if err == nil && (len(fields) != 2 || fields[0] == "") {
		err = ErrNoAllocation
	}
	if err != nil {
		return terms{}, state{}, s.explain(err)
	}
	t, termsErr := parseTerms(fields[0])
	now, stateErr := parseState(fields[1])
	return t, now, s.explain(cmp.Or(termsErr, stateErr))
}

// Open implements [envelope.Store]. It fails with [ErrNoAllocation] or
// [ErrOtherLimits], and calls follow before it returns if the fleet or this worker is stopped.
func (s *Store) Open(ctx context.Context, config envelope.Config, follow func(stopped bool)) error {
	w := &s.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	mine, err := termsOf(config)
	if err != nil {
		return s.explain(err)
	}
	stored, now, err := s.read(ctx)
	if err != nil {
		return err
	}
	if err := mine.match(stored); err != nil {
		return s.explain(err)
	}
	if !w.opened {
		s.terms = mine.packed()
		s.memory = config.Deadline.Duration + config.Retry.Linger.Duration
		s.offlineExtra = offlineExtra(config)
		w.opened = true
		w.epoch = now.epoch
	}
	if s.terms != mine.packed() {
		return s.explain(fmt.Errorf("%w since this Store was first opened: dial again", ErrOtherLimits))
	}
	w.apply(now)
	isNew := w.followers.Add(ctx, follow)
	if !isNew {
		return nil
	}
	if w.held {
		follow(true)
	}
	s.spawn(func() { s.watch(ctx) })
	return nil
}
