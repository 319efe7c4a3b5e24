package live

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// refusals collects every reason against an exercise, so that one attempt shows them all.
type refusals struct {
	file     string
	problems schema.Problems
}

func (r *refusals) unless(ok bool, field, format string, args ...any) bool {
	if !ok {
		r.problems = append(r.problems, schema.Problem{
			File:    r.file,
			Field:   field,
			Message: fmt.Sprintf(format, args...),
		})
	}
	return ok
}

func (r *refusals) err() error {
	if r.problems == nil {
		return nil
	}
	return r.problems
}

// mayInvoke checks all that the charter alone can say of the authority for inference.
func mayInvoke(c *schema.Charter) error {
	r := &refusals{file: c.File}
	x := c.Exercise
	if !r.unless(x != nil && x.Invoke != nil, "exercise.invoke",
		"is not set, so nothing permits inference; exercise.read never does") {
		return r.err()
	}
	r.grant(c, "exercise.invoke", x.Invoke)
	r.unless(c.Route.Caller == x.Invoke.Caller, "route.caller", "is %q, but exercise.invoke covers %q",
		c.Route.Caller, x.Invoke.Caller)
	r.unless(named(x.Invoke.Caller), "exercise.invoke.caller", "must name a principal")
	r.unless(named(x.StopOwner), "exercise.stopOwner", "must name who can stop the exercise")
	r.unless(named(x.Isolation), "exercise.isolation", "must name the isolated environment")
	r.unless(x.Caps != nil, "exercise.caps", "must cap calls, tokens, spend and duration")
	if r.unless(x.Prices != nil, "exercise.prices",
		"is not set, so spend is UNKNOWN and cannot be capped: give the price of a million input and output tokens") {
		r.unless(!c.Route.Caching || x.Prices.CacheRead != nil && x.Prices.CacheWrite != nil, "exercise.prices",
			"needs cacheRead and cacheWrite, since route.caching is true")
	}
	gateway := c.Retry.Gateway
	r.unless(gateway.Guarded || gateway.Attempts == 1, "retry.gateway",
		"resends where the guard cannot see, so neither Stop nor a cap would hold: every phase is withheld")
	r.unless(c.Objective != nil, "objective", "is not set, so no phase has a gate to pass")
	for _, finding := range c.Findings() {
		// With too low a burndown, the cap on tokens would not hold.
		if finding.Fatal || slices.Contains(c.Contradictions(), finding) {
			r.problems = append(r.problems, finding.Problem)
		}
	}
	return r.err()
}

// mayRead is [mayInvoke] for quotas, metrics and token counts.
func mayRead(c *schema.Charter) error {
	r := &refusals{file: c.File}
	x := c.Exercise
	if r.unless(x != nil && x.Read != nil, "exercise.read",
		"is not set, so nothing permits reading; exercise.invoke never does") {
		r.grant(c, "exercise.read", x.Read)
		r.unless(x.Endpoint == "" || x.QuotasEndpoint != "" && x.MetricsEndpoint != "", "exercise.endpoint",
			"needs quotasEndpoint and metricsEndpoint for reading, so that a rehearsal does not reach AWS by oversight")
	}
	return r.err()
}

func (r *refusals) grant(c *schema.Charter, field string, g *schema.Grant) {
	x := c.Exercise
	route := c.Route
	r.unless(named(g.Approver), field+".approver", "must name who granted it")
	r.unless(route.Account == g.Account, "route.account", "is %q, but %s covers %q", route.Account, field, g.Account)
	r.unless(route.Region == g.Region, field+".region", "is %q, but the route is in %q", g.Region, route.Region)
	r.unless(slices.Contains(g.Models, route.WireModel()), field+".models", "does not list %q, which the route calls",
		route.WireModel())
	if model, err := arn.Parse(route.WireModel()); err == nil {
		within := (model.AccountID == "" || model.AccountID == g.Account) &&
			(model.Region == "" || model.Region == g.Region)
		r.unless(within, field+".models", "%q is outside the account or Region that is covered", route.WireModel())
	}
	r.unless(time.Now().Before(x.Expires), "exercise.expires", "the authority ended at %s", text.Stamp(x.Expires))
	r.unless(x.Endpoint == "" || x.STSEndpoint != "", "exercise.endpoint",
		"needs stsEndpoint, so that a rehearsal does not reach AWS by oversight")
}

// named is false for what a worksheet holds until someone fills it in.
func named(text string) bool {
	word := strings.TrimFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return !slices.Contains([]string{"", "UNKNOWN", "TBD", "TODO", "NONE", "NOBODY", "N/A"}, strings.ToUpper(word))
}

// identity is what STS says of a set of credentials.
type identity struct{ account, arn string }

func (id identity) coveredBy(g *schema.Grant) error {
	switch {
	case id.account != g.Account:
		return fmt.Errorf("the credentials are of account %q, but the grant covers %q", id.account, g.Account)
	case id.arn != g.Caller && !id.isSessionOf(g.Caller):
		return fmt.Errorf("the credentials are those of %q, but the grant covers %q", id.arn, g.Caller)
	}
	return nil
}

// isSessionOf matches a role's ARN to that of its session, which has the role's name but not its path.
func (id identity) isSessionOf(caller string) bool {
	role, roleErr := arn.Parse(caller)
	session, sessionErr := arn.Parse(id.arn)
	return errors.Join(roleErr, sessionErr) == nil && role.Service == "iam" && session.Service == "sts" &&
		role.Partition == session.Partition && role.AccountID == session.AccountID &&
		strings.HasPrefix(role.Resource, "role/") &&
		strings.HasPrefix(session.Resource, "assumed-role/"+path.Base(role.Resource)+"/")
}
