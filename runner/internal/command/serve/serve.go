// Package serve runs the inert Bedrock on the real clock, for clients that cutoff does not drive.
package serve

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/goccy/go-json"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/schema"
)

// flushEvery is how far the log can lag.
const flushEvery = 50 * time.Millisecond

// Options describe a server.
type Options struct {
	Charter *schema.Charter
	Seed    uint64
	Address string
	Replies []*bedrock.Reply
	// STS answers GetCallerIdentity too, with the route's account and caller.
	STS bool
	// Log gets one line of JSON for each observation.
	Log io.Writer
}

// Run serves until ctx ends or the log cannot be written. ready is given the URL
// before anything is logged.
func Run(ctx context.Context, options Options, ready func(url string) error) error {
	var mu sync.Mutex
	log := bufio.NewWriterSize(options.Log, 256<<10)
	flush := func() error {
		mu.Lock()
		defer mu.Unlock()
		if err := log.Flush(); err != nil {
			return fmt.Errorf("the log cannot be written: %w", err)
		}
		return nil
	}

	clock := wallClock{time.Now()}
	config := rig.Service(options.Charter, options.Seed)
	// The client's own gateway, if it has one, is in front of this server.
	config.Clock = clock
	config.Stateless = true
	config.Gateway = bedrock.Gateway{}
	header, _ := json.Marshal(wire.Header)
	header = append(header, '\n')
	// This encoder serves 4% more requests than the standard one.
	encoder := json.NewEncoder(log)
	config.Observe = func(e *wire.Event) {
		e.At = clock.Now()
		mu.Lock()
		defer mu.Unlock()
		// The writer keeps its first error for flush.
		_, _ = log.Write(header)
		header = nil
		_ = encoder.Encode(e)
	}
	service := bedrock.New(config)
	for _, reply := range options.Replies {
		service.Queue(reply)
	}
	var handler http.Handler = service
	if options.STS {
		var err error
		handler, err = withIdentity(service, options.Charter)
		if err != nil {
			return err
		}
	}

	mu.Lock()
	server, err := bedrock.Listen(options.Address, handler)
	if err == nil {
		defer server.Close()
		err = ready(server.URL)
	}
	mu.Unlock()

	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for err == nil && ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			server.Close()
		}
		err = flush()
	}
	return err
}

// wallClock ticks in milliseconds, which bounds the memory of a sliding quota.
type wallClock struct{ start time.Time }

func (c wallClock) Now() time.Duration { return time.Since(c.start).Truncate(time.Millisecond) }

func (wallClock) After(d time.Duration, f func()) { time.AfterFunc(d, f) }
