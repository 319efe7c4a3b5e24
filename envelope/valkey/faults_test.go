package valkey_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/valkey"
)

// link is a worker's network, which a test can break.
type link struct {
	down, silent, loseReply atomic.Bool
	writes                  atomic.Int64
	onWrite                 atomic.Pointer[func()]
	conn                    atomic.Pointer[linkConn]
}

type linkConn struct {
	net.Conn
	link *link
}

func (l *link) carry(options valkey.Options) valkey.Options {
	options.Configure = func(o *valkeygo.ClientOption) {
		o.DialCtxFn = func(ctx context.Context, address string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			if l.down.Load() {
				return nil, errors.New("the link is down")
			}
			conn, err := dialer.DialContext(ctx, "tcp", address)
			if err != nil {
				return nil, err
			}
			l.conn.Store(&linkConn{conn, l})
			return l.conn.Load(), nil
		}
	}
	return options
}

func (l *link) cut() {
	l.down.Store(true)
	_ = l.conn.Load().Close()
}

func (l *link) mend() { l.down.Store(false) }

func (c *linkConn) Write(data []byte) (int, error) {
	c.link.writes.Add(1)
	if f := c.link.onWrite.Load(); f != nil {
		(*f)()
	}
	if c.link.silent.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c *linkConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if c.link.loseReply.CompareAndSwap(true, false) {
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	return n, err
}

// warm returns a worker whose link is quiet, and whose scripts the server has seen.
func (f fleet) warm(l *link, options valkey.Options) worker {
	w := f.join(l.carry(options))
	f.awaitSubscriber()
	g := w.grant(claim("warm", 0))
	w.spend(g, 0)
	w.release(g, nil)
	time.Sleep(short)
	return w
}

func TestEachDecisionIsOneRoundTrip(t *testing.T) {
	var l link
	w := newFleet(t, windowed(1000, long)).warm(&l, patient)
	before := l.writes.Load()
	const tasks = 200
	for i := range tasks {
		g := w.grant(claim(strconv.Itoa(i), 1))
		w.settle(envelope.Settlement{Grant: g, Units: 1, NotBefore: time.Now()})
		w.release(g, nil)
	}
	if writes := l.writes.Load() - before; writes != 3*tasks {
		t.Fatalf("%d writes for %d decisions", writes, 3*tasks)
	}
}

func TestDispatchWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	f := newFleet(t, units(100))
	var l link
	w := f.warm(&l, patient)
	l.loseReply.Store(true)
	if g, err := w.store.Dispatch(t.Context(), brief("a", 30)); err == nil {
		t.Fatalf("granted %+v", g)
	}
	time.Sleep(2 * short)
	f.balance(valkey.Balance{Unknown: 30, Free: left(70)})
}

func TestCancellingDropsNoDecision(t *testing.T) {
	var l link
	w := newFleet(t, units(100)).warm(&l, patient)
	midway := func() context.Context {
		ctx, cancel := context.WithCancel(t.Context())
		l.onWrite.Store(new(func() { cancel(); time.Sleep(short) }))
		return ctx
	}
	g, err := w.store.Dispatch(midway(), claim("a", 30))
	is(t, err, nil)
	is(t, w.store.Release(midway(), g, time.Now()), nil)
}

func TestSettlementOutlastsItsContextAndAnOutage(t *testing.T) {
	f := newFleet(t, units(100))
	var l link
	w := f.warm(&l, patient)
	a, b := w.grant(claim("a", 30)), w.grant(claim("b", 30))
	l.cut()
	if w.store.Settle(t.Context(), envelope.Settlement{Grant: a, Units: 1}) == nil {
		t.Fatal("settled with no link")
	}
	l.mend()
	eventually(t, "it was settled", func() bool {
		balance, _ := f.operator.Balance(t.Context())
		return balance.Spent == 1
	})

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = w.store.Settle(ended, envelope.Settlement{Grant: b, Units: 2})
	w.store.(*valkey.Store).Close()
	f.balance(valkey.Balance{Spent: 3, Free: left(97)})
}

func TestUnreachableStoreDeclines(t *testing.T) {
	for fault, apply := range map[string]func(fleet, *link){
		"killed": func(f fleet, _ *link) { f.Kill() },
		"silent": func(_ fleet, l *link) { l.silent.Store(true) },
	} {
		t.Run(fault, func(t *testing.T) {
			f := newFleet(t, units(100))
			var l link
			w := f.warm(&l, valkey.Options{Timeout: 500 * time.Millisecond})
			g := w.grant(claim("a", 1))
			apply(f, &l)

			ctx := context.Background()
			dispatch := func() error { _, err := w.store.Dispatch(ctx, claim("b", 1)); return err }
			calls := []func() error{
				func() error { return w.store.Settle(ctx, envelope.Settlement{Grant: g}) },
				func() error { return w.store.Release(ctx, g, time.Now()) },
				func() error { return w.store.Stop(ctx) },
			}
			// More than the client's pipeline holds.
			for range 1500 {
				calls = append(calls, dispatch)
			}
			var callers sync.WaitGroup
			var failed atomic.Int64
			for _, call := range calls {
				callers.Go(func() {
					if call() != nil {
						failed.Add(1)
					}
				})
			}
			eventually(t, "every call failed", func() bool { return failed.Load() == int64(len(calls)) })
			callers.Wait()
		})
	}
}

func TestEmptiedStoreDeclines(t *testing.T) {
	for fault, empty := range map[string]func(fleet){
		"flushed":   func(f fleet) { f.Do("FLUSHALL") },
		"restarted": func(f fleet) { f.Restart() },
		"evicted": func(f fleet) {
			f.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "1")
			f.Do("CONFIG", "SET", "maxmemory", "0")
		},
	} {
		t.Run(fault, func(t *testing.T) {
			f := newFleet(t, units(100))
			w := f.join(patient)
			old := w.grant(claim("a", 60))
			empty(f)
			eventually(t, "both reconnected", func() bool {
				_, err := w.store.Dispatch(t.Context(), claim("b", 1))
				if err == nil {
					t.Fatal("an emptied store granted an attempt")
				}
				return errors.Is(err, valkey.ErrNoAllocation) && errors.Is(f.operator.Resume(t.Context()), valkey.ErrNoAllocation)
			})
			w.release(old, valkey.ErrNoAllocation)
			is(t, dial(t, f.URL, patient).Open(t.Context(), f.config, func(bool) {}), valkey.ErrNoAllocation)

			// A grant from the lost allocation is worth nothing in a new one.
			is(t, f.operator.Create(t.Context(), f.config), nil)
			w.grant(claim("a", 60))
			w.spend(old, 0)
			w.release(old, envelope.RefusedStop)
			f.balance(valkey.Balance{Awaited: 1, Reserved: 60, Free: left(40)})
		})
	}
}

func TestLostHoldDoesNotSettleAnother(t *testing.T) {
	f := newFleet(t, units(100))
	w := f.join(patient)
	f.Do("COPY", key, "snapshot")
	lost := w.grant(claim("a", 60))
	f.Do("COPY", "snapshot", key, "REPLACE")
	w.grant(claim("b", 60))
	w.spend(lost, 0)
	f.balance(valkey.Balance{Awaited: 1, Reserved: 60, Free: left(40)})
}

func TestFullServerDeclines(t *testing.T) {
	f := newFleet(t, units(100))
	w := f.join(patient)
	w.grant(claim("a", 60))
	f.Do("CONFIG", "SET", "maxmemory", "1")
	if g, err := w.store.Dispatch(t.Context(), claim("b", 1)); err == nil {
		t.Fatalf("granted %+v", g)
	}
	f.Do("CONFIG", "SET", "maxmemory", "0")
	f.balance(valkey.Balance{Awaited: 1, Reserved: 60, Free: left(40)})
}
