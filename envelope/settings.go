package envelope

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/schema/models"
)

var errClosed = errors.New("envelope: it is closed")

// settings is a configuration with all that is built from it. A delivery keeps
// the settings that it began with.
type settings struct {
	config   Config
	terms    *ledger.Terms
	pattern  *regexp.Regexp
	primary  *boundRoute
	fallback *boundRoute
	slots    *slots
	// overheads bounds what either route's model adds to a request.
	overheads models.Family
}

func newSettings(cfg aws.Config, config Config) (*settings, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	if cfg.Region != "" && cfg.Region != config.Route.Region {
		return nil, fmt.Errorf("envelope: the AWS configuration is for %s, but the route was tested in %s", cfg.Region, config.Route.Region)
	}
	s := &settings{
		config:    config,
		terms:     config.terms(),
		primary:   newBoundRoute(cfg, config.Route, config.Retry.SDK),
		slots:     newSlots(config.Allocation),
		overheads: overheadsOf(config.Route),
	}
	if config.Fallback != nil {
		s.fallback = newBoundRoute(cfg, config.Fallback.Route, config.Retry.SDK)
		s.overheads = overheadsOf(config.Route, config.Fallback.Route)
	}
	if config.Accept.Pattern != "" {
		pattern, err := regexp.Compile(config.Accept.Pattern)
		if err != nil {
			return nil, fmt.Errorf("envelope: config: accept.pattern: %w", err)
		}
		s.pattern = pattern
	}
	return s, nil
}

// inherit keeps the queue, and the SDK's retry bucket and rate limiter, where
// their configuration is unchanged.
func (s *settings) inherit(old *settings) {
	if s.slots != nil && old.slots != nil && s.slots.size == old.slots.size && s.slots.places == old.slots.places {
		s.slots = old.slots
	}
	if s.config.Retry.SDK != old.config.Retry.SDK {
		return
	}
	if s.primary.Route == old.primary.Route {
		s.primary = old.primary
	}
	if s.fallback != nil && old.fallback != nil && s.fallback.Route == old.fallback.Route {
		s.fallback = old.fallback
	}
}

// Reload changes the configuration. It keeps Stop, all that counts against the
// allocation, and each task's deadline, attempts and release. The new limits
// bind every send from now on; in all else, a running delivery keeps its settings.
// After an error, the configuration is as it was.
func (e *Envelope) Reload(config Config) error {
	next, err := newSettings(e.aws, config)
	if err != nil {
		return err
	}
	e.reloading.Lock()
	defer e.reloading.Unlock()
	if e.lifetime.Err() != nil {
		return errClosed
	}
	old := e.settings.Load()
	next.inherit(old)
	if err := e.openStore(config); err != nil {
		return err
	}
	if err := e.announce(ledger.Event{Kind: ledger.Open, Terms: next.terms}); err != nil {
		return errors.Join(fmt.Errorf("envelope: %w", err), e.openStore(old.config))
	}
	e.settings.Store(next)
	return nil
}

func (e *Envelope) openStore(config Config) error {
	if err := e.options.Store.Open(e.lifetime, config, e.follow); err != nil {
		return fmt.Errorf("envelope: store: %w", err)
	}
	return nil
}
