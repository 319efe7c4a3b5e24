package core

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/cutoff/cutoff/envelope/ledger"
)

var errClosed = errors.New("envelope: it is closed")

// Settings are a configuration with all that is built from it. A task keeps those that it began with.
type Settings struct {
	Config Config
	// Routes has the main route, and then any fallback.
	Routes []*NamedRoute

	terms   *ledger.Terms
	pattern *regexp.Regexp
	slots   *slots
}

// NamedRoute is a route under the name that the ledger and the store know it by.
type NamedRoute struct {
	Name string
	Route
	// after is the failures of a task from which it takes this route.
	after int
}

// NewSettings refuses a configuration that is incomplete.
func NewSettings(config Config) (*Settings, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	s := &Settings{
		Config: config,
		Routes: []*NamedRoute{{Name: ledger.MainRoute, Route: config.Route}},
		terms:  config.terms(),
		slots:  newSlots(config.Allocation),
	}
	if fallback := config.Fallback; fallback != nil {
		s.Routes = append(s.Routes, &NamedRoute{
			Name:  ledger.FallbackRoute,
			Route: fallback.Route,
			after: fallback.After,
		})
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

// Reload puts the store and the ledger under the next settings, which take over the
// queue if its limits are unchanged. After an error, the old ones still hold.
func (e *Engine) Reload(old, next *Settings) error {
	e.reloading.Lock()
	defer e.reloading.Unlock()
	if e.lifetime.Err() != nil {
		return errClosed
	}
	if next.slots.hasLimitsOf(old.slots) {
		next.slots = old.slots
	}
	if err := e.openStore(next.Config); err != nil {
		return err
	}
	if err := e.announce(ledger.Event{Kind: ledger.Open, Terms: next.terms}); err != nil {
		return errors.Join(fmt.Errorf("envelope: %w", err), e.openStore(old.Config))
	}
	return nil
}

func (e *Engine) openStore(config Config) error {
	if err := e.options.Store.Open(e.lifetime, config, e.follow); err != nil {
		return fmt.Errorf("envelope: store: %w", err)
	}
	return nil
}
