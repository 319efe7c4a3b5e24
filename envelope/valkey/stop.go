package valkey

import (
	"context"
	"sync"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/cutoff/cutoff/envelope/internal/followers"
)

// watcher tells envelopes of Stops, so that they can answer their waiting callers.
// The guard does not depend on it: the scripts refuse by themselves.
type watcher struct {
	// mu is held from reading a state to applying it, so that states apply in order.
	mu        sync.Mutex
	opened    bool
	followers followers.List
	epoch     float64
	// halted is set while the Envelope is stopped because the fleet is.
	halted bool
	// held is set from any Stop, even one that failed to reach the server, until a resumption.
	held bool
}

func (w *watcher) apply(now state) {
	// An older epoch is from a server that has lost a Stop, which is no resumption.
	if !w.opened || now.epoch < w.epoch {
		return
	}
	// Nor is an allocation that was created anew.
	if w.held && now.untouched {
		if now.epoch > w.epoch {
			w.epoch = now.epoch
			w.halted = true
		}
		return
	}
	// A new epoch is a Stop even if the fleet has already resumed.
	if now.epoch > w.epoch || now.Stopped && !w.halted {
		w.epoch = now.epoch
		w.halted = true
		w.held = true
		w.followers.Tell(true)
	}
	if w.halted && !now.Stopped {
		w.halted = false
		w.held = false
		w.followers.Tell(false)
	}
}

// Stop stops the whole fleet. Once it returns nil, no worker is granted an
// attempt or a release. Attempts granted before it are in flight.
func (s *Store) Stop(ctx context.Context) error {
	w := &s.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	_, now, err := s.operate(ctx, switchScript, "1")
	if err == nil {
		w.apply(now)
	} else if w.opened {
		// This worker stays stopped, whatever it hears of an earlier resumption.
		w.halted = false
		w.held = true
		w.followers.Tell(true)
	}
	return err
}

// Resume lets the whole fleet work again. It refreshes no deadline, attempt
// count or allocation.
func (s *Store) Resume(ctx context.Context) error {
	w := &s.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	_, now, err := s.operate(ctx, switchScript, "0")
	if err != nil {
		return err
	}
	w.apply(now)
	if w.held {
		// This lifts even a Stop that the server has lost, or never heard of.
		w.halted = false
		w.held = false
		w.followers.Tell(false)
	}
	return nil
}

// watch reads the state on each notice, on each new subscription, and at every poll.
func (s *Store) watch(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.lifetime, cancel)()

	notices := make(chan struct{}, 1)
	s.spawn(func() {
		s.subscribe(ctx, func() {
			select {
			case notices <- struct{}{}:
			default:
			}
		})
	})
	poll := time.NewTicker(s.poll)
	defer poll.Stop()
	for {
		select {
		case <-notices:
		case <-poll.C:
		case <-ctx.Done():
			return
		}
		s.refresh(ctx)
	}
}

// refresh applies the stored state. If the allocation has been created anew since
// this worker heard a Stop, it puts that Stop back for the workers that did not.
func (s *Store) refresh(ctx context.Context) {
	w := &s.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	_, now, err := s.read(ctx)
	if err != nil {
		return
	}
	w.apply(now)
	if w.halted && now.untouched && now.epoch == w.epoch {
		_, _, _ = s.operate(ctx, switchScript, "1", "if untouched") // the next poll tries again
	}
}

func (s *Store) subscribe(ctx context.Context, notify func()) {
	ctx = valkeygo.WithOnSubscriptionHook(ctx, func(valkeygo.PubSubSubscription) { notify() })
	for ctx.Err() == nil {
		err := s.client.Receive(ctx, s.client.B().Subscribe().Channel(s.keys[0]).Build(),
			func(valkeygo.PubSubMessage) { notify() })
		if _, refused := valkeygo.IsValkeyErr(err); refused {
			pause(ctx, s.poll)
		} else {
			pause(ctx, retryPause)
		}
	}
}
