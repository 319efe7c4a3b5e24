package rig

import (
	"context"
	"sync"
	"time"

	"github.com/aws/smithy-go/middleware"
)

// spinLimit is far more than the waits that one call begins at one instant.
const spinLimit = 1000

// addUnspinning is an APIOption. The SDK's adaptive limiter rounds its last wait
// down to nothing and tries again, which ends on a real clock only.
func addUnspinning(stack *middleware.Stack) error {
	return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc("CutoffUnspin",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			return next.HandleFinalize(&unspinning{Context: ctx}, in)
		}), middleware.Before)
}

// unspinning lets a nanosecond pass when a call waits again and again at one instant.
type unspinning struct {
	context.Context
	mu    sync.Mutex
	at    time.Time
	waits int
}

func (c *unspinning) Done() <-chan struct{} {
	c.mu.Lock()
	if now := time.Now(); !now.Equal(c.at) {
		c.at = now
		c.waits = 0
	}
	c.waits++
	spinning := c.waits > spinLimit
	c.mu.Unlock()
	if spinning {
		time.Sleep(time.Nanosecond)
	}
	return c.Context.Done()
}
