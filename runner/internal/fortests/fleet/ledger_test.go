package fleet_test

import (
	"bytes"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/schema"
)

// slowLedger takes time to sync each event of one kind.
type slowLedger struct {
	ledger.Sink
	kind  ledger.Kind
	takes time.Duration
}

func (s slowLedger) Append(e ledger.Event) error {
	if e.Kind == s.kind {
		defer time.Sleep(s.takes)
	}
	return s.Sink.Append(e)
}

type countedClient struct {
	aws.HTTPClient
	sends atomic.Int32
}

func (c *countedClient) Do(request *http.Request) (*http.Response, error) {
	c.sends.Add(1)
	return c.HTTPClient.Do(request)
}

func TestSlowLedger(t *testing.T) {
	charter, err := schema.Load(charterFile)
	check(t, err)
	config := charter.Envelope()
	cutoff := config.Deadline.Duration
	gate := cutoff - config.Allowance.Duration - config.Validation.Duration - config.Margin.Duration
	for name, c := range map[string]struct {
		ledger slowLedger
		stopAt time.Duration
		want   ledger.Disposition
		sends  int
	}{
		"a dispatch synced inside the gate is sent": {slowLedger{nil, ledger.Dispatch, gate - 1}, time.Hour, ledger.Accepted, 1},
		"a dispatch synced at the gate is not":      {slowLedger{nil, ledger.Dispatch, gate}, time.Hour, ledger.Declined, 0},
		"nor is one synced after Stop":              {slowLedger{nil, ledger.Dispatch, 2 * time.Second}, time.Second, ledger.Declined, 0},
		"a release synced in time is handed over":   {slowLedger{nil, ledger.Release, cutoff - 1}, time.Hour, ledger.Accepted, 1},
		"a release synced at the cutoff is not":     {slowLedger{nil, ledger.Release, cutoff}, time.Hour, ledger.Late, 1},
		"nor is one whose answer is synced then":    {slowLedger{nil, ledger.Answer, cutoff}, time.Hour, ledger.Late, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var file bytes.Buffer
				cfg := baseline.Config()
				client := &countedClient{HTTPClient: cfg.HTTPClient}
				cfg.HTTPClient, c.ledger.Sink = client, ledger.NewWriter(&file)
				e, err := envelope.New(cfg, config, envelope.Options{Ledger: c.ledger})
				check(t, err)
				// Stop itself would wait on a lock, which holds up virtual time. Close interrupts in the same way.
				defer time.AfterFunc(c.stopAt, func() { _ = e.Close() }).Stop()
				result, err := e.Do(t.Context(), envelope.Task{ID: "task", Intake: time.Now(), Input: baseline.Input("Summarise."), InputTokens: inputTokens})
				check(t, e.Close())
				synctest.Wait()

				accepted := c.want == ledger.Accepted
				equal(t, "disposition", result.Disposition, c.want)
				equal(t, "a result was handed over", err == nil || result.Text != "", accepted)
				equal(t, "sends on the wire", int(client.sends.Load()), c.sends)
				totals, err := ledger.Replay{}.Sources(ledger.Source{Name: "ledger", Data: bytes.NewReader(file.Bytes()), Size: int64(file.Len())})
				check(t, err)
				equal(t, "tasks of that disposition in the ledger", totals.Dispositions[c.want], 1)
				equal(t, "sends in the ledger", totals.Attempts, c.sends)
				equal(t, "a release in the ledger", totals.Releases == 1, accepted)
				equal(t, "units held as unknown", totals.Unknown, 0)
			})
		})
	}
}
