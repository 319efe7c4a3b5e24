package script

import (
	"fmt"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// Sends sets one task's sends beside what the charter declares.
type Sends struct {
	Task    string `json:"task"`
	Total   int    `json:"total"`
	Allowed int    `json:"allowed"`
	// ByLayer counts the sends that each layer made.
	ByLayer map[string]int `json:"byLayer"`
	// Seen and Declared give the most attempts of each layer within one of the next.
	Seen     Layers `json:"seen"`
	Declared Layers `json:"declared"`
	SDK      string `json:"sdk,omitempty"`
	// SingleAttempt is the total in a second run with the SDK's retries turned off, if that worked.
	SingleAttempt int `json:"singleAttempt,omitempty"`
}

// Layers has a number of attempts for each retry layer.
type Layers struct {
	Worker  int `json:"worker"`
	App     int `json:"app"`
	SDK     int `json:"sdk"`
	Gateway int `json:"gateway"`
}

func countSends(t *rules.Task, c *schema.Charter) Sends {
	r := c.Retry
	s := Sends{
		Task: t.ID, Total: len(t.Attempts), Allowed: r.MaxAttempts * c.Task.Calls, ByLayer: map[string]int{},
		SDK: t.Attempts[0].Request.SDK,
		Declared: Layers{
			Worker:  r.Worker.Attempts,
			App:     r.App.Attempts,
			SDK:     r.SDK.Attempts,
			Gateway: r.Gateway.Attempts,
		},
	}
	run := Layers{Worker: 1}
	for _, a := range t.Attempts {
		s.ByLayer[a.Layer]++
		switch a.Layer {
		case "gateway":
			run.Gateway++
		case "sdk":
			run.Gateway = 1
		case "app":
			run.App++
			run.Gateway = 1
		case "worker":
			run = Layers{Worker: run.Worker + 1, App: 1, Gateway: 1}
		default:
			run.App = 1
			run.Gateway = 1
		}
		s.Seen = Layers{
			run.Worker, max(s.Seen.App, run.App), max(s.Seen.SDK, a.Request.SDKAttempt),
			max(s.Seen.Gateway, run.Gateway),
		}
	}
	return s
}

// Surprising reports whether the task was sent more than the charter says it can be.
// A script may deliver a task as often as it likes, so the worker layer is left out.
func (s Sends) Surprising() bool {
	return s.Total > s.Allowed || s.Seen.App > s.Declared.App || s.Seen.SDK > s.Declared.SDK ||
		s.Seen.Gateway > s.Declared.Gateway
}

// Explain gives the arithmetic, and then what differs from the charter and how to change it.
func (s Sends) Explain() []string {
	seen := s.Seen
	factors := text.When(seen.Worker > 1, text.BareCount(seen.Worker, "delivery")+" × ") +
		text.BareCount(seen.App, "call") + " × " + text.BareCount(seen.SDK, "SDK attempt") +
		text.When(seen.Gateway > 1, fmt.Sprintf(" × %d gateway sends", seen.Gateway))
	sum := fmt.Sprintf("%s = %d", factors, s.Total)
	if seen.Worker*seen.App*seen.SDK*seen.Gateway != s.Total {
		sum = fmt.Sprintf("%d sends, in up to %s", s.Total, factors)
	}
	lines := []string{fmt.Sprintf("%s: %s; the charter allows %d%s",
		s.Task, sum, s.Allowed, text.When(s.SDK != "", " ("+s.SDK+")"))}

	if s.SingleAttempt > 0 {
		lines = append(lines, fmt.Sprintf("with the SDK's retries off, the same script gives %d", s.SingleAttempt))
	}
	if seen.SDK > s.Declared.SDK {
		lines = append(lines, fmt.Sprintf("SDK attempts: declared %d, saw %d. %s",
			s.Declared.SDK, seen.SDK, sdkSetting(s.SDK, s.Declared.SDK)))
	} else if s.Total > s.Allowed && seen.SDK > 1 {
		lines = append(lines, "The layers multiply. Leave retries to one of them. "+sdkSetting(s.SDK, 1))
	}
	if seen.App > s.Declared.App {
		lines = append(lines, fmt.Sprintf("application tries: declared %d, saw %d. "+
			"Bound the application's own loop, or correct retry.app.attempts", s.Declared.App, seen.App))
	}
	if seen.Gateway > s.Declared.Gateway {
		lines = append(lines, fmt.Sprintf("gateway sends: declared %d, saw %d. "+
			"Something below the SDK resends: turn its retries off", s.Declared.Gateway, seen.Gateway))
	}
	return lines
}

func sdkSetting(sdk string, attempts int) string {
	switch name, _, _ := strings.Cut(sdk, "/"); name {
	case "Anthropic", "AnthropicBedrock", "AsyncAnthropicBedrock":
		return fmt.Sprintf("Set the client's max_retries, or maxRetries, to %d", attempts-1)
	case "Boto3", "Botocore":
		return fmt.Sprintf(`Set Config(retries={"total_max_attempts": %d}); "max_attempts" there counts retries, not attempts`, attempts)
	case "aws-sdk-js":
		return fmt.Sprintf("Set new BedrockRuntimeClient({maxAttempts: %d})", attempts)
	case "aws-sdk-go-v2":
		return fmt.Sprintf("Set RetryMaxAttempts = %d on the client's options", attempts)
	case "aws-sdk-java":
		return fmt.Sprintf("Set retryStrategy(b -> b.maxAttempts(%d)) in the client's override configuration", attempts)
	}
	return fmt.Sprintf("Set AWS_MAX_ATTEMPTS=%d", attempts)
}
