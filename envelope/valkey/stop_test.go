package valkey_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/valkey"
)

var polling = valkey.Options{Timeout: patient.Timeout, Poll: 10 * time.Millisecond}

func (f fleet) awaitSubscriber() {
	eventually(f.t, "a worker subscribed", func() bool {
		counts, _ := f.Do("PUBSUB", "NUMSUB", key).AsIntMap()
		return counts[key] > 0
	})
}

func TestNoticeCarriesStopAndResume(t *testing.T) {
	f := newFleet(t, units(100))
	w := f.join(patient)
	f.awaitSubscriber()
	for range 3 {
		is(t, f.operator.Stop(t.Context()), nil)
		w.hears(true)
		is(t, f.operator.Resume(t.Context()), nil)
		w.hears(false)
	}
}

func TestWorkerThatOpensAStoppedStoreIsStopped(t *testing.T) {
	f := newFleet(t, units(100))
	is(t, f.operator.Stop(t.Context()), nil)
	w := f.join(patient)
	if len(w.heard) != 1 {
		t.Fatal("Open returned before it told of the Stop")
	}
	w.hears(true)
}

func TestStopIsHeardAfterALostSubscription(t *testing.T) {
	f := newFleet(t, units(100))
	var l link
	w := f.join(l.carry(patient))
	f.awaitSubscriber()
	l.cut()
	is(t, f.operator.Stop(t.Context()), nil)
	is(t, f.operator.Resume(t.Context()), nil)
	l.mend()
	w.hears(true)
	w.hears(false)
}

func TestStopNeedsNoNotice(t *testing.T) {
	f := newFleet(t, units(100))
	f.Do("ACL", "SETUSER", "deaf", "on", ">fake", "~cutoff:*", "resetchannels", "+@all")
	f.URL = strings.Replace(f.URL, "//", "//deaf:fake@", 1)
	deaf, polls := f.join(patient), f.join(polling)
	g := deaf.grant(claim("a", 1))
	is(t, dial(t, f.URL, patient).Stop(t.Context()), nil)

	polls.hears(true)
	deaf.refuse(claim("b", 1), envelope.RefusedStop)
	deaf.release(g, envelope.RefusedStop)
	if len(deaf.heard) > 0 {
		t.Fatal("the worker had a notice after all")
	}
}

func TestOwnStopIsNotHeardAgainLater(t *testing.T) {
	w := newFleet(t, units(100)).join(polling)
	is(t, w.store.Stop(t.Context()), nil)
	is(t, w.store.Resume(t.Context()), nil)
	w.hears(true)
	w.hears(false)
	time.Sleep(2 * short)
	if len(w.heard) > 0 {
		t.Fatal("an old Stop would have ended new work")
	}
}

func TestFailedStopLeavesTheWorkerStopped(t *testing.T) {
	w := newFleet(t, units(100)).join(polling)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	is(t, w.store.Stop(ended), context.Canceled)
	w.hears(true)
	time.Sleep(2 * short)
	if len(w.heard) > 0 {
		t.Fatal("the worker was resumed")
	}
}

func TestSuccessorKeepsAStopThatFailed(t *testing.T) {
	w := newFleet(t, units(100)).join(patient)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	is(t, w.store.Stop(ended), context.Canceled)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	next := worker{w.checked, make(chan bool, 9)}
	is(t, w.store.Open(ctx, units(200), nil), valkey.ErrOtherLimits)
	is(t, w.store.Open(ctx, units(100), func(stopped bool) { next.heard <- stopped }), nil)
	next.hears(true)
	is(t, w.store.Resume(t.Context()), nil)
	next.hears(false)
}

func TestServerThatLostAStopResumesNoWorker(t *testing.T) {
	f := newFleet(t, units(100))
	w := f.join(polling)
	f.Do("COPY", key, "snapshot")
	is(t, f.operator.Stop(t.Context()), nil)
	w.hears(true)
	f.Do("COPY", "snapshot", key, "REPLACE")
	time.Sleep(2 * short)
	if len(w.heard) > 0 {
		t.Fatal("the worker was resumed")
	}
	is(t, f.operator.Stop(t.Context()), nil)
	is(t, f.operator.Resume(t.Context()), nil)
	w.hears(true)
	w.hears(false)
}

func TestAStopOutlastsTheLossOfTheAllocation(t *testing.T) {
	f := newFleet(t, units(100))
	w := f.join(polling)
	is(t, f.operator.Stop(t.Context()), nil)
	w.hears(true)
	f.Do("FLUSHALL")
	is(t, f.operator.Create(t.Context(), f.config), nil)
	eventually(t, "the worker put the Stop back", func() bool {
		balance, _ := f.operator.Balance(t.Context())
		return balance.Stopped
	})
	w.hears(true)
	f.join(patient).refuse(claim("a", 1), envelope.RefusedStop)
	is(t, f.operator.Resume(t.Context()), nil)
	w.hears(false)
	w.grant(claim("a", 1))
}
