package explain

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// Gate is the time gate's arithmetic at one decision.
type Gate struct {
	// Terms are elapsed, wait, and then allowance, validation and margin, apart or as one.
	Terms    []time.Duration `json:"termsNs"`
	Total    time.Duration   `json:"totalNs"`
	Deadline time.Duration   `json:"deadlineNs"`
	Open     bool            `json:"open"`
	Text     string          `json:"text"`
}

func newGate(deadline time.Duration, terms ...time.Duration) *Gate {
	g := &Gate{Terms: terms, Total: sum(terms, 1), Deadline: deadline}
	g.Open = g.Total < deadline
	// The figures are rounded only as far as they still add up to the decision.
	unit := time.Millisecond
	for unit > 1 && sum(terms, unit) < deadline != g.Open {
		unit /= 1000
	}
	words := make([]string, len(terms))
	for i, term := range terms {
		words[i] = exact(term.Round(unit))
	}
	g.Text = fmt.Sprintf("%s = %s s, %sbefore %s s",
		strings.Join(words, " + "), exact(sum(terms, unit)), text.When(!g.Open, "not "), exact(deadline))
	return g
}

func sum(terms []time.Duration, unit time.Duration) (total time.Duration) {
	for _, term := range terms {
		total += term.Round(unit)
	}
	return total
}

// beforeCutoff compares a release with the cutoff.
func beforeCutoff(elapsed, deadline time.Duration) string {
	words := seconds(elapsed)
	if elapsed.Round(time.Millisecond) < deadline != (elapsed < deadline) {
		words = exact(elapsed) + " s"
	}
	return fmt.Sprintf("%s, %sbefore the cutoff at %s",
		words, text.When(elapsed >= deadline, "not "), seconds(deadline))
}

func exact(d time.Duration) string { return strconv.FormatFloat(float64(d)/1e9, 'f', -1, 64) }

func seconds(d time.Duration) string { return exact(d.Round(time.Millisecond)) + " s" }
