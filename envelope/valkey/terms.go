package valkey

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope"
)

const (
	// version is that of the stored hash, and the first of its terms.
	version = 1
	// maxUnits is the charter's own bound. It leaves sums exact in a double.
	maxUnits = 1e15
)

// terms are the settings that all workers must share, in the order that
// lua/terms.lua reads them. An absent limit is infinite.
type terms [14]float64

const (
	unitsTerm = 1
	// offlineTerm is the last, and is stored only if it is set.
	offlineTerm = len(terms{}) - 1
)

var termNames = [len(terms{})]struct {
	name string
	kind termKind
}{
	{"version", count}, {"allocation.units", count}, {"allocation.window", span}, {"allocation.concurrency", count},
	{"retry.maxAttempts", count}, {"task.calls", count}, {"the time gate", span}, {"task.deadline", span},
	{"task.deadline + retry.linger", span},
	// The scripts do not read these, but units mean the same only to workers that agree on them.
	{"route.burndown", count}, {"route.model", digested}, {"route.fallback.burndown", count},
	{"route.fallback.model", digested},
	// A worker with a longer one could send a task that the store has forgotten.
	{"task.offline.deadline", span},
}

type termKind int

const (
	count termKind = iota
	span
	digested
)

// digest is a whole number that a double holds exactly.
func digest(text string) float64 {
	sum := sha256.Sum256([]byte(text))
	return float64(binary.BigEndian.Uint64(sum[:]) >> 11)
}

func termsOf(c envelope.Config) (terms, error) {
	units := math.Inf(1)
	window := math.Inf(1)
	concurrency := math.Inf(1)
	if limit := c.Allocation.Units; limit != nil {
		units = float64(*limit)
		if units > maxUnits {
			return terms{}, errors.New("allocation.units must be at most 10^15")
		}
	}
	if c.Allocation.Window.Duration > 0 {
		window = micros(c.Allocation.Window.Duration)
	}
	if limit := c.Allocation.Concurrency; limit != nil {
		concurrency = float64(*limit)
	}
	if c.Deadline.Duration <= 0 || c.Calls < 1 || c.Retry.MaxAttempts < 1 {
		return terms{}, errors.New("the configuration is incomplete: read it with envelope.ParseConfig")
	}
	fallbackBurndown := math.Inf(1)
	fallbackModel := math.Inf(1)
	if f := c.Fallback; f != nil {
		fallbackBurndown = float64(f.Burndown)
		fallbackModel = digest(f.Model)
	}
	offline := math.Inf(1)
	if offlineExtra(c) > 0 {
		offline = micros(c.OfflineDeadline.Duration)
	}
	return terms{
		version, units, window, concurrency, float64(c.Retry.MaxAttempts), float64(c.Calls),
		micros(c.Deadline.Duration - c.Allowance.Duration - c.Validation.Duration - c.Margin.Duration),
		micros(c.Deadline.Duration), micros(c.Deadline.Duration + c.Retry.Linger.Duration),
		float64(c.Route.Burndown), digest(c.Route.Model), fallbackBurndown, fallbackModel, offline,
	}, nil
}

// offlineExtra is how much more time an offline task has than any other.
func offlineExtra(c envelope.Config) time.Duration {
	return max(c.OfflineDeadline.Duration-c.Deadline.Duration, 0)
}

func (t terms) packed() string {
	if math.IsInf(t[offlineTerm], 1) {
		return pack(t[:offlineTerm]...)
	}
	return pack(t[:]...)
}

// match returns an error that names each difference from the stored terms.
func (t terms) match(stored terms) error {
	var differences []string
	for i, term := range termNames {
		switch {
		case t[i] == stored[i]:
		case term.kind == digested:
			differences = append(differences, term.name+" is not the one in the store")
		default:
			differences = append(differences, fmt.Sprintf("%s is %s here and %s in the store",
				term.name, t.text(i), stored.text(i)))
		}
	}
	if differences == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrOtherLimits, strings.Join(differences, "; "))
}

func (t terms) text(i int) string {
	switch {
	case math.IsInf(t[i], 1):
		return "unset"
	case termNames[i].kind == span:
		return (time.Duration(t[i]) * time.Microsecond).String()
	}
	return strconv.FormatFloat(t[i], 'f', -1, 64)
}

// state is the part of the stored state that is of use outside the scripts.
type state struct {
	Balance
	epoch float64
	// untouched is set until the allocation's first Stop or Resume.
	untouched bool
}

var errDamaged = errors.New("the key holds something other than an allocation")

func parseState(data string) (state, error) {
	var n [6]float64
	if !unpack(data, n[:]) {
		return state{}, errDamaged
	}
	return state{epoch: n[1], untouched: n[0] == -1, Balance: Balance{
		Stopped: n[0] == 1, Reserved: int64(n[2]), Unknown: int64(n[3]), Spent: int64(n[4]), Awaited: int(n[5]),
	}}, nil
}

func parseTerms(data string) (t terms, err error) {
	if unpack(data, t[:1]) && t[0] != version {
		return t, fmt.Errorf("the allocation has version %v; this build reads version %d", t[0], version)
	}
	t[offlineTerm] = math.Inf(1)
	if !unpack(data, t[:]) && !unpack(data, t[:offlineTerm]) {
		return t, errDamaged
	}
	return t, nil
}
