package rig

import (
	"math/rand/v2"
	"regexp"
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
		Deadline:        c.Task.Deadline.Duration,
		OfflineDeadline: c.Task.Offline.Deadline.Duration,
		RealAnswer:      c.Service.Answer != nil,
		AttemptTimeout:  c.Retry.AttemptTimeout.Duration,
		Linger:          c.Retry.Linger.Duration,
		MaxAttempts:     c.Retry.MaxAttempts,
		Calls:           c.Task.Calls,
		StopReasons:     c.Task.Accept.StopReasons,
		Routes:          []rules.Route{route(c.Route.Target)},
		Units:           c.Allocation.Units,
		Window:          c.Allocation.Window.Duration,
		Concurrency:     c.Allocation.Concurrency,
	}
	if c.Task.Allowance.Duration > 0 {
		terms.Reserve = c.Task.Allowance.Duration + c.Task.Validation.Duration + c.Task.Margin.Duration
	}
	if fallback := c.Route.Fallback; fallback != nil {
		terms.Routes = append(terms.Routes, route(fallback.Target))
	}
	return terms
}

// Service gives the inert Bedrock the charter's assumptions. The caller adds a
// clock and an observer. A refill of "worst" is taken as sliding.
func Service(c *schema.Charter, seed uint64) inert.Config {
	pools := c.Pools()
	config := inert.Config{
		Routes:           []inert.Route{serviceRoute(c.Route.Target, pools[0].Quotas, c.Service.Latency)},
		Refill:           c.Service.Refill,
		DefaultMaxTokens: int64(c.Service.DefaultMaxTokens),
		Answer:           answerOf(c),
		Passes:           contentRule(c),
		NumberBodies:     c.Task.Calls > 1,
		Seed:             seed,
	}
	if fallback := c.Route.Fallback; fallback != nil {
		latency := fallback.Latency
		if latency == nil {
			latency = c.Service.Latency
		}
		route := serviceRoute(fallback.Target, fallback.Quotas, latency)
		route.SharesQuota = len(pools) == 1
		config.Routes = append(config.Routes, route)
	}
	if gateway := c.Retry.Gateway; !gateway.Guarded {
		config.Gateway = inert.Gateway{Attempts: gateway.Attempts, Backoff: func(try int, random *rand.Rand) time.Duration {
			return hopBackoff(gateway.Layer, try, random)
		}}
	}
	return config
}

func contentRule(c *schema.Charter) func(string) bool {
	return func(text string) bool { return strings.TrimSpace(text) != "" && c.CheckText(text) == nil }
}

// answerOf marks the answer, so that a released text shows which reply it came from.
func answerOf(c *schema.Charter) inert.Answer {
	if c.Service.Answer == nil {
		text := strings.Join(append([]string{"This is the whole answer."}, c.Task.Accept.Contains...), " ")
		return inert.Answer{Text: text, Marks: []int{len(text)}, Padded: c.Task.Calls > 1}
	}
	answer := inert.Answer{Text: c.AnswerText(), Tool: c.Service.Answer.Tool}
	if c.Task.Accept.Derived {
		// What the application reads out of it must stay as the charter wrote it.
		return answer
	}
	return answer.Marked(contentRule(c))
}

// MarksAnswers reports whether a released answer shows which reply it came from.
func MarksAnswers(c *schema.Charter) bool { return len(answerOf(c).Marks) > 0 }

var ruleWord = regexp.MustCompile(`\pL[\pL\d_ -]*`)

// OtherAnswer gives one that passes the content rule too, and from which no sound
// application releases the same text. It is empty if there is none.
func OtherAnswer(c *schema.Charter) string {
	accept := c.Task.Accept
	if accept.Derived || c.Service.OtherAnswer != "" {
		return c.Service.OtherAnswer
	}
	answer := answerOf(c)
	other := answer.Other(contentRule(c), ruleWord.FindAllString(accept.Pattern+"|"+accept.Shape, 64))
	if other == answer.Text {
		return ""
	}
	return other
}

func serviceRoute(t schema.Target, quotas schema.Quotas, latency *schema.Latency) inert.Route {
	route := inert.Route{
		Region: t.Region, Model: t.WireModel(), Burndown: t.Burndown, MaxTokens: t.Known().MaxTokens,
		Family: t.Family(), Media: t.Tokens.Media(),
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
	for name, quota := range c.Quotas.All() {
		if quota.Unknown() {
			names = append(names, name)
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
