package exercise

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// Framing covers a prompt's marker, and what a model adds around one message.
const Framing = 256

// Money counts billionths of the currency of the prices, so that sums are exact.
type Money int64

const (
	moneyUnit = 1e9
	// vast is above every cap, and can be added to itself.
	vast = 1 << 61
)

func (m Money) String() string { return strconv.FormatFloat(float64(m)/moneyUnit, 'f', -1, 64) }

// MarshalJSON writes whole units of the currency.
func (m Money) MarshalJSON() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalJSON reads whole units of the currency.
func (m *Money) UnmarshalJSON(data []byte) error {
	var amount float64
	err := json.Unmarshal(data, &amount)
	*m = moneyOf(amount)
	return err
}

func moneyOf(amount float64) Money { return Money(min(math.Round(amount*moneyUnit), vast)) }

// Cost is an amount of what the caps limit. Tokens are quota units.
type Cost struct {
	Calls  int64 `json:"calls"`
	Tokens int64 `json:"tokens"`
	Spend  Money `json:"spend"`
}

// CapsOf gives the limits of an exercise.
func CapsOf(x *schema.Exercise) Cost {
	return Cost{int64(x.Caps.Calls), x.Caps.Tokens, moneyOf(x.Caps.Spend)}
}

// Plus adds, and stops at a sum above every cap.
func (c Cost) Plus(d Cost) Cost {
	return Cost{min(c.Calls+d.Calls, vast), min(c.Tokens+d.Tokens, vast), min(c.Spend+d.Spend, vast)}
}

// Minus subtracts.
func (c Cost) Minus(d Cost) Cost {
	return Cost{c.Calls - d.Calls, c.Tokens - d.Tokens, c.Spend - d.Spend}
}

// Times multiplies, and stops likewise.
func (c Cost) Times(n int64) Cost {
	product := func(v int64) int64 { return min(v, vast/n) * n }
	return Cost{product(c.Calls), product(c.Tokens), Money(product(int64(c.Spend)))}
}

// Within cuts each part to its limit.
func (c Cost) Within(limit Cost) Cost {
	return Cost{min(c.Calls, limit.Calls), min(c.Tokens, limit.Tokens), min(c.Spend, limit.Spend)}
}

// Passes names the first part of limit that c is above, or is empty.
func (c Cost) Passes(limit Cost) string {
	switch {
	case c.Calls > limit.Calls:
		return "calls"
	case c.Tokens > limit.Tokens:
		return "tokens"
	case c.Spend > limit.Spend:
		return "spend"
	}
	return ""
}

func (c Cost) String() string {
	return fmt.Sprintf("%s calls, %s tokens and a spend of %v", text.Number(c.Calls), text.Number(c.Tokens), c.Spend)
}

// Send is one attempt, as the caps see it.
type Send struct {
	At             time.Time
	Input, Ceiling int64
	// Usage is nil while it is UNKNOWN.
	Usage *ledger.Usage
}

// Worst is the most that the send can cost. No tokenizer makes more than a token
// of a byte, and a prompt has at most BytesPerToken bytes for each token that was
// declared or estimated. A size from CountTokens has the same room to spare.
func (s *Send) Worst(c *schema.Charter) Cost {
	prices := c.Exercise.Prices
	input := s.Input*wire.BytesPerToken + Framing
	price := prices.Input
	if c.Route.Caching {
		price = max(price, *prices.CacheRead, *prices.CacheWrite)
	}
	return Cost{1, c.Route.Units(input, s.Ceiling), charge(input, price) + charge(s.Ceiling, prices.Output)}
}

// Cost is the known usage, or else the worst.
func (s *Send) Cost(c *schema.Charter) Cost {
	u := s.Usage
	prices := c.Exercise.Prices
	if u == nil {
		return s.Worst(c)
	}
	spend := charge(u.Input, prices.Input) + charge(u.Output, prices.Output) +
		charge(u.CacheRead, *cmp.Or(prices.CacheRead, &prices.Input)) +
		charge(u.CacheWrite, *cmp.Or(prices.CacheWrite, &prices.Input))
	if u.CacheRead > 0 && prices.CacheRead == nil || u.CacheWrite > 0 && prices.CacheWrite == nil {
		// The service cached unasked, at a price that is UNKNOWN.
		spend = max(spend, s.Worst(c).Spend)
	}
	return Cost{1, u.Units, min(spend, vast)}
}

// charge rounds up, past the noise of a decimal price in binary.
func charge(tokens int64, perMillion float64) Money {
	return Money(min(math.Ceil(float64(tokens)*perMillion*(moneyUnit/1e6)-1e-4), vast/2))
}

// Row is the cost in a table.
func (c Cost) Row(name string) []string {
	return []string{name, text.Number(c.Calls), text.Number(c.Tokens), c.Spend.String()}
}
