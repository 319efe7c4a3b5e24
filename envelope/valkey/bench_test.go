package valkey_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/envelope"
)

// BenchmarkStore sets the rate of decisions beside that of the script "return 1"
// on the same server and client settings. Short batches of the two alternate, so
// that noise falls on both alike. Tasks are forgotten after 1 s, so that the cost
// of deleting them is counted.
func BenchmarkStore(b *testing.B) {
	for _, callers := range []int{1, 8, 64} {
		b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
			config := limits(envelope.Allocation{Units: left(1e12), Window: span(time.Second), Concurrency: new(1000)})
			config.Deadline, config.Allowance, config.Retry.Linger, config.Calls = span(time.Second), span(0), span(0), 1
			f := newFleet(b, config)
			var l, bareLink link
			store := f.warm(&l, patient).store

			options := valkeygo.MustParseURL(f.URL)
			options.DisableCache, options.AlwaysPipelining, options.PipelineMultiplex = true, true, -1
			bareLink.carry(patient).Configure(&options)
			client, err := valkeygo.NewClient(options)
			is(b, err, nil)
			defer client.Close()

			ctx, trivial := b.Context(), valkeygo.NewLuaScript("return 1")
			bare := func(ctx context.Context) error { return trivial.Exec(ctx, client, []string{key}, nil).Error() }
			var tasks atomic.Int64
			sides := []func() error{
				func() error { return errors.Join(bare(ctx), bare(ctx), bare(ctx)) },
				func() error {
					g, err := store.Dispatch(ctx, claim("task-"+strconv.FormatInt(tasks.Add(1), 10), 7000))
					return errors.Join(err, store.Settle(ctx, envelope.Settlement{Grant: g, Units: 5000}), store.Release(ctx, g, time.Now()))
				},
			}

			var total [2]time.Duration
			writes := l.writes.Load()
			for b.Loop() {
				for i, side := range sides {
					total[i] += timeBatch(b, callers, side)
				}
			}
			decisions := float64(3 * tasks.Load())
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(decisions/total[0].Seconds(), "trivial/s")
			b.ReportMetric(decisions/total[1].Seconds(), "decisions/s")
			b.ReportMetric(float64(total[0])/float64(total[1]), "×trivial")
			b.ReportMetric(float64(l.writes.Load()-writes)/decisions, "trips/decision")
		})
	}
}

func timeBatch(b *testing.B, callers int, task func() error) time.Duration {
	var group errgroup.Group
	start := time.Now()
	for range callers {
		group.Go(func() (err error) {
			for i := 0; i < 512/callers && err == nil; i++ {
				err = task()
			}
			return err
		})
	}
	is(b, group.Wait(), nil)
	return time.Since(start)
}
