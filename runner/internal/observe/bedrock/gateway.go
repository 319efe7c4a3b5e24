package bedrock

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Gateway is a hop that resends without the client knowing. It knows nothing of
// deadlines, budgets or Stop, honours Retry-After, and gives up if the client hangs up.
type Gateway struct {
	Attempts int
	// Backoff gives the wait after the gateway's try-th failure.
	Backoff func(try int, random *rand.Rand) time.Duration
}

func (b *Bedrock) throughGateway(ctx context.Context, c *incoming) (*exchange, error) {
	gateway := b.config.Gateway
	for try := 1; ; try++ {
		x, err := b.send(ctx, c)
		if x == nil || x.stream != nil || try >= gateway.Attempts ||
			x.reply.Error != wire.Reset && x.reply.Status != http.StatusTooManyRequests &&
				x.reply.Status < http.StatusInternalServerError {
			return x, err
		}
		due := make(chan struct{})
		b.config.Clock.After(max(gateway.Backoff(try, rand.New(&x.random)), x.reply.RetryAfter), func() { close(due) })
		select {
		case <-due:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-b.closed:
			return nil, errReset
		}
	}
}
