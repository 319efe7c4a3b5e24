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
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return a.host.dial(ctx, address)
		},
	}
	address := net.JoinHostPort("127.0.0.1", port)
	web := &subject.HTTP{
		Spec: *a.options.App.HTTP,
		Base: "http://" + address,
		Send: transport.RoundTrip,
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
		for !a.isReady(ctx, web, address) {
			again := make(chan struct{})
			a.options.Time.After(20*time.Millisecond, func() { close(again) })
			select {
			case <-again:
			case <-ctx.Done():
				return
			}
		}
		a.becomeReady()
	}()
}

func (a *App) isReady(ctx context.Context, web *subject.HTTP, address string) bool {
	if web.Spec.Ready == "" {
		connection, err := a.host.dial(ctx, address)
		return err == nil && connection.Close() == nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, web.Base+web.Spec.Ready, nil)
	if err != nil {
		return false
	}
	response, err := web.Send(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode/100 == 2
}
