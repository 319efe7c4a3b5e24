package fleet_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/schema"
)

// slowStore decides at once, but its replies take time to come.
type slowStore struct {
	envelope.Store
	settle, release time.Duration
}

func (s slowStore) Settle(ctx context.Context, settlement envelope.Settlement) error {
	err := s.Store.Settle(ctx, settlement)
	select {
	case <-time.After(s.settle):
	case <-ctx.Done():
	}
	return err
}

func (s slowStore) Release(ctx context.Context, grant envelope.Grant, now time.Time) error {
	defer time.Sleep(s.release)
	return s.Store.Release(ctx, grant, now)
}

func TestSlowStore(t *testing.T) {
	charter, err := schema.Load(charterFile)
	check(t, err)
	for name, c := range map[string]struct {
		store         slowStore
		stopAt, takes time.Duration
		want          ledger.Disposition
	}{
		"a hung settlement ends at the cutoff":   {slowStore{settle: time.Hour}, time.Hour, 15 * time.Second, ledger.Late},
		"a hung settlement ends at Stop":         {slowStore{settle: time.Hour}, time.Second, time.Second, ledger.Stopped},
		"a release made before Stop is not lost": {slowStore{release: 2 * time.Second}, time.Second, 2 * time.Second, ledger.Accepted},
		"a release heard too late is dropped":    {slowStore{release: 15 * time.Second}, time.Hour, 15 * time.Second, ledger.Late},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.store.Store = envelope.NewMemoryStore()
				e, err := envelope.New(baseline.Config(), charter.Envelope(), envelope.Options{Store: c.store})
				check(t, err)
				// Stop itself would wait on a lock, which holds up virtual time. Close interrupts in the same way.
				defer time.AfterFunc(c.stopAt, func() { _ = e.Close() }).Stop()
				start := time.Now()
				result, _ := e.Do(t.Context(), envelope.Task{ID: "task", Intake: start, Input: baseline.Input("Summarise."), InputTokens: inputTokens})
				equal(t, "disposition", result.Disposition, c.want)
				equal(t, "virtual time taken", time.Since(start), c.takes)
				check(t, e.Close())
			})
		})
	}
}
