package process

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/cutoff/cutoff/runner/internal/run/subject"
)

// speakHTTP makes the App a client of an HTTP service.
func (a *App) speakHTTP(ctx context.Context, port string) {
	ctx, cancel := context.WithCancel(ctx)
	a.cleanup = append(a.cleanup, cancel)
	// A reused connection would be resent on if the service had just closed it. No proxy, and no
	// redirects, keep it on loopback.
	transport := &http.Transport{DisableKeepAlives: true}
	address := net.JoinHostPort("127.0.0.1", port)
	web := &subject.HTTP{
		Spec:  *a.options.App.HTTP,
		Base:  "http://" + address,
		Send:  transport.RoundTrip,
		Speed: a.options.Speed,
	}

	failed := func(err error) {
		if ctx.Err() == nil {
			a.options.Failed(err)
		}
	}
	a.Do = web.Do
	a.KnowsIntake = web.KnowsIntake()
	a.Stop = web.Command(ctx, web.Spec.Stop, failed)
	a.Resume = web.Command(ctx, web.Spec.Resume, failed)

	go func() {
		for !isReady(ctx, web, address) {
			select {
			case <-time.After(20 * time.Millisecond):
			case <-ctx.Done():
				return
			}
		}
		close(a.ready)
	}()
}

func isReady(ctx context.Context, web *subject.HTTP, address string) bool {
	if web.Spec.Ready == "" {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && connection.Close() == nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, web.Base+web.Spec.Ready, nil)
	if err != nil {
		return false
	}
	response, err := web.Send(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode/100 == 2
}
