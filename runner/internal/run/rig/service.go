package rig

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/schema"
)

// defaultLatency applies when the charter has none.
const defaultLatency = time.Second

// Service gives the inert Bedrock the charter's assumptions. The caller adds a
// clock and an observer. A refill of "worst" is taken as sliding.
func Service(c *schema.Charter, seed uint64) bedrock.Config {
	config := bedrock.Config{
		Refill:           c.Service.Refill,
		DefaultMaxTokens: int64(c.Service.DefaultMaxTokens),
		Answer:           answerOf(c),
		Passes:           contentRule(c),
		NumberBodies:     c.Task.Calls > 1,
		Seed:             seed,
		Headers:          c.Service.Headers,
	}
	if idle := c.Retry.IdleTimeout.Duration; idle > 0 {
		// A healthy stream must not look idle for the want of frames.
		config.Pace = min(bedrock.DefaultPace, max(idle/4, 1))
	}
	for _, route := range c.Routes() {
		config.Routes = append(config.Routes, serviceRoute(route, c.LatencyOf(route)))
	}
	for _, pool := range c.Pools() {
		limits := bedrock.Limits{
			TPM:    pool.TPM.Value,
			RPM:    pool.RPM.Value,
			Daily:  pool.Daily.Value,
			Others: pool.Others(),
		}
		config.Pools = append(config.Pools, limits)
	}
	if gateway := c.Retry.Gateway; !gateway.Guarded {
		config.Gateway = bedrock.Gateway{Attempts: gateway.Attempts,
			Backoff: func(try int, random *rand.Rand) time.Duration {
				return hopBackoff(gateway.Layer, try, random)
			}}
	}
	return config
}

func contentRule(c *schema.Charter) func(string) bool {
	return func(text string) bool { return strings.TrimSpace(text) != "" && c.CheckText(text) == nil }
}

// answerOf marks the answer, so that a released text shows which reply it came from.
func answerOf(c *schema.Charter) bedrock.Answer {
	if c.Service.Answer == nil {
		text := strings.Join(append([]string{"This is the whole answer."}, c.Task.Accept.Contains...), " ")
		return bedrock.Answer{Text: text, Marks: []int{len(text)}, Padded: c.Task.Calls > 1}
	}
	answer := bedrock.Answer{Text: c.AnswerText(), Tool: c.Service.Answer.Tool}
	if c.Task.Accept.Derived {
		// What the application reads out of it must stay as the charter wrote it.
		return answer
	}
	return answer.Marked(contentRule(c))
}

// MarksAnswers reports whether a released answer shows which reply it came from.
func MarksAnswers(c *schema.Charter) bool { return len(answerOf(c).Marks) > 0 }

// AwkwardAnswer gives the default answer with what applications tend to lose from a stream, if the charter allows.
func AwkwardAnswer(c *schema.Charter) string {
	text := answerOf(c).Text + " Its second line\nis about a café and its guests."
	if c.Service.Answer != nil || !contentRule(c)(text) {
		return ""
	}
	return text
}

var ruleWord = regexp.MustCompile(`\pL[\pL\d_ -]*`)

// OtherAnswer gives one that passes the content rule too, and from which no sound
// application releases the same text. It is empty if there is none.
func OtherAnswer(c *schema.Charter) string {
	accept := c.Task.Accept
	if c.Route.Format().Embeds() {
		return ""
	}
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

func serviceRoute(r schema.NamedRoute, latency *schema.Latency) bedrock.Route {
	route := bedrock.Route{
		Name:      r.Name,
		Region:    r.Region,
		Model:     r.WireModel(),
		BaseModel: r.Model,
		Burndown:  r.Burndown,
		MaxTokens: r.Known().MaxTokens,
		Pool:      r.Pool,
		Family:    r.Family(),
		Media:     r.Tokens.Media(),
		Latency:   bedrock.Latency{Base: defaultLatency},
	}
	if latency != nil {
		route.Latency = bedrock.Latency{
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
