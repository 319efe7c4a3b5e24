package calllog

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

// totalSlack allows for the few tokens that a gateway's own count may add.
const totalSlack = 10

var (
	// notCached and notTokens match folded names.
	notCached = regexp.MustCompile(`cost|price|usd|saving|discount|ratio$|rate$|percent|pct|miss|uncached|no[nt]?cache`)
	notTokens = regexp.MustCompile(`hit|key|ttl|id$|age$|at$|time|latency|duration|ms$|seconds|bytes|size|status|enabled|control|points?$|version|expir`)

	groupMarks = strings.NewReplacer(",", "", ".", "", " ", "", "'", "", "\u00a0", "", "\u202f", "")
)

func mayCountCached(folded string) bool {
	if !strings.Contains(folded, "cache") || notCached.MatchString(folded) {
		return false
	}
	return strings.Contains(folded, "token") || !notTokens.MatchString(folded)
}

// checkStrays refuses cached tokens that would be dropped, since that understates the load.
func (r *Reader) checkStrays(u Usage) error {
	for _, stray := range r.Strays() {
		err := r.checkStray(stray, u)
		if err != nil {
			return err
		}
	}
	if r.Text(cachedFlag) == "" || r.chosen(r.Column(cachedFlag)) {
		return nil
	}
	return r.checkStray(tabular.Stray{Column: r.Column(cachedFlag), Text: r.Text(cachedFlag)}, u)
}

func (r *Reader) chosen(column string) bool {
	name := tabular.Fold(column)
	return name == tabular.Fold(r.format.CacheRead.Value) || name == tabular.Fold(r.format.CacheWrite.Value)
}

func (r *Reader) checkStray(stray tabular.Stray, u Usage) error {
	count := roughCount(stray.Text)
	// A 1 is a flag, and a count that was read elsewhere is a copy.
	if count <= 1 || count == u.CacheRead || count == u.CacheWrite || count == u.CacheRead+u.CacheWrite {
		return nil
	}
	name := tabular.Fold(stray.Column)
	reads := r.format.CacheRead
	writes := r.format.CacheWrite
	options := reads.Option + " and " + writes.Option
	settled := reads.Value != "" && writes.Value != ""
	switch {
	case hasAny(name, "ephemeral") && count < u.CacheWrite:
		// Anthropic divides its writes by their lifetime.
		return nil
	case hasAny(name, "writ", "creat"):
		options = writes.Option
		settled = writes.Value != ""
	case hasAny(name, "read"):
		options = reads.Option
		settled = reads.Value != ""
	}
	if settled {
		return nil
	}
	return r.Errorf(`column %.100q may count cached tokens, and is not read: set %s to the column that has them, or to "none"`, stray.Column, options)
}

// roughCount is 0 for what is no count. It takes any mark to group thousands, since it need only spot a count.
func roughCount(text string) int {
	if isZero(text) || text[0] < '1' || text[0] > '9' {
		return 0
	}
	count, err := strconv.Atoi(groupMarks.Replace(strings.TrimSuffix(text, ".0")))
	if err != nil {
		return 0
	}
	return count
}

// checkTotal refuses a total that shows tokens which no column gave.
func (r *Reader) checkTotal(u Usage) error {
	f := &r.format
	if u.Input < 0 || r.Text(total) == "" || f.CacheRead.Value == none && f.CacheWrite.Value == none {
		return nil
	}
	read := u.Input + u.Output + u.CacheRead + u.CacheWrite
	// A total that is no count shows nothing.
	sum, _ := r.optional(total)
	if sum <= read+totalSlack {
		return nil
	}
	return r.Faultf(total,
		`is more than the %d tokens that were read: set %s or %s to the column that has the rest, or add reasoning tokens to the output. If the total is wrong, remove it or set both options to "none"`,
		read, f.CacheRead.Option, f.CacheWrite.Option)
}
