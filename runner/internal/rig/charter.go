package rig

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner/internal/inert"
	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/schema"
)

// defaultLatency applies when the charter has none.
const defaultLatency = time.Second

// Terms gives the rules their numbers, straight from the charter and not by
// way of the envelope's configuration.
func Terms(c *schema.Charter) rules.Terms {
	route := func(t schema.Target) rules.Route {
		return rules.Route{Region: t.Region, Model: t.WireModel(), MaxTokens: int64(t.MaxTokens), Burndown: t.Burndown, Tier: t.Tier, Caching: t.Caching}
	}
	terms := rules.Terms{
		Deadline:       c.Task.Deadline.Duration,
		Reserve:        c.Task.Allowance.Duration + c.Task.Validation.Duration + c.Task.Margin.Duration,
		AttemptTimeout: c.Retry.AttemptTimeout.Duration,
		Linger:         c.Retry.Linger.Duration,
		MaxAttempts:    c.Retry.MaxAttempts,
		Calls:          c.Task.Calls,
		StopReasons:    c.Task.Accept.StopReasons,
		Routes:         []rules.Route{route(c.Route.Target)},
		Units:          c.Allocation.Units,
		Window:         c.Allocation.Window.Duration,
		Concurrency:    c.Allocation.Concurrency,
	}
	if fallback := c.Route.Fallback; fallback != nil {
		terms.Routes = append(terms.Routes, route(fallback.Target))
	}
	return terms
}

// Service gives the inert Bedrock the charter's assumptions. The caller adds a
// clock and an observer. A refill of "worst" is taken as sliding.
func Service(c *schema.Charter, seed uint64) inert.Config {
	config := inert.Config{
		Routes:           []inert.Route{serviceRoute(c.Route.Target, c.Quotas, c.Service.Latency)},
		Refill:           c.Service.Refill,
		DefaultMaxTokens: int64(c.Service.DefaultMaxTokens),
		Answer:           inert.Answer{Text: c.AnswerText()},
		Passes:           func(text string) bool { return strings.TrimSpace(text) != "" && c.CheckText(text) == nil },
		NumberBodies:     c.Task.Calls > 1,
		Seed:             seed,
	}
	if fallback := c.Route.Fallback; fallback != nil {
		latency := fallback.Latency
		if latency == nil {
			latency = c.Service.Latency
		}
		config.Routes = append(config.Routes, serviceRoute(fallback.Target, fallback.Quotas, latency))
	}
	if answer := c.Service.Answer; answer != nil {
		config.Answer.Tool = answer.Tool
	} else {
		config.Answer = inert.Answer{Text: strings.Join(append([]string{"This is the whole answer."}, c.Task.Accept.Contains...), " "), Marked: true}
	}
	if gateway := c.Retry.Gateway; !gateway.Guarded {
		config.Gateway = inert.Gateway{Attempts: gateway.Attempts, Backoff: func(try int, random *rand.Rand) time.Duration {
			return hopBackoff(gateway.Layer, try, random)
		}}
	}
	return config
}

func serviceRoute(t schema.Target, quotas schema.Quotas, latency *schema.Latency) inert.Route {
	route := inert.Route{
		Region: t.Region, Model: t.WireModel(), Burndown: t.Burndown, MaxTokens: t.Known().MaxTokens,
		Limits:  inert.Limits{TPM: quotas.TPM.Value, RPM: quotas.RPM.Value, Daily: quotas.Daily.Value},
		Latency: inert.Latency{Base: defaultLatency},
	}
	if others := quotas.OtherConsumers.Value; others != nil {
		route.Limits.Others = *others
	}
	if latency != nil {
		route.Latency = inert.Latency{
			Base: latency.Base.Duration, PerOutputToken: latency.PerOutputToken.Duration,
			PerInputToken: latency.PerInputToken.Duration, Spread: latency.Spread,
		}
	}
	return route
}

// UnknownQuotas names the quotas that go unenforced because nobody knows them.
func UnknownQuotas(c *schema.Charter) (names []string) {
	q := c.Quotas
	for i, quota := range [...]schema.Quota{q.TPM, q.RPM, q.Daily, q.OtherConsumers} {
		if quota.Unknown() {
			names = append(names, [...]string{"tpm", "rpm", "daily", "otherConsumers"}[i])
		}
	}
	return names
}

// hopBackoff is the wait of a gateway or a worker that the runner plays, outside the subject.
func hopBackoff(layer envelope.Layer, try int, random *rand.Rand) time.Duration {
	wait := layer.Backoff.Duration
	if limit := 20 * time.Second; wait < limit {
		wait = min(wait<<min(try-1, 24), limit)
	}
	if layer.Jitter == "full" && wait > 0 {
		wait = time.Duration(random.Int64N(int64(wait)))
	}
	return wait
}
