package awsdata

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// QuotaRequest says which route to bind a listing to.
type QuotaRequest struct {
	Target schema.Target
	// Account is empty if the charter names none.
	Account string
	// Current is the charter's quotas, whose codes are kept if they fit the route.
	Current schema.Quotas
	// Codes has the user's choice for any of tpm, rpm and daily.
	Codes map[string]string
	// Source is "applied" or "default", or empty to go by each entry's ARN. An ARN with no account
	// is always a default's.
	Source string
	// Collected is when the listing was read, if that is known.
	Collected string
}

// Quotas is a listing bound to a route.
type Quotas struct {
	Model  string `json:"model"`
	Region string `json:"region"`
	// Bindings are tpm, rpm and daily.
	Bindings []Binding `json:"quotas"`
	Complete bool      `json:"complete"`
	Notes    Notes     `json:"notes"`
}

// Binding is one quota of a route.
type Binding struct {
	Field string       `json:"field"`
	Quota schema.Quota `json:"quota"`
	// Why says how the quota was chosen, or why it is UNKNOWN.
	Why string `json:"why"`
	// Kept is set if the listing has nothing to replace what the user wrote.
	Kept bool `json:"kept,omitempty"`
	// Candidates are the entries that were passed over.
	Candidates []Candidate `json:"candidates"`
}

// Candidate is an entry that is, or is easily taken for, the route's.
type Candidate struct {
	Code    string   `json:"code"`
	Name    string   `json:"name"`
	Value   *float64 `json:"value"`
	Source  string   `json:"source"`
	Differs string   `json:"differs,omitempty"`

	kinship kinship
}

// BindQuotas finds a route's quotas. Where no code is given, it binds only an
// entry that alone names both the route's model and its kind of routing.
func BindQuotas(listing Listing, request QuotaRequest) (*Quotas, error) {
	if (schema.Quota{Collected: request.Collected}).Age(time.Now()) < 0 {
		return nil, fmt.Errorf("--collected is %s, which is in the future: give the date on which the listing was read",
			request.Collected)
	}
	entries, err := index(listing, request)
	if err != nil {
		return nil, err
	}
	result := &Quotas{
		Model: request.Target.WireModel(), Region: request.Target.Region,
		Complete: len(listing.Incomplete) == 0, Notes: append(Notes{}, listing.Incomplete...),
	}
	b := binder{request, newRoute(request.Target), entries, result}
	if b.route.routing == "" {
		result.Notes.add("the route's ARN does not show its routing, so no quota is matched by name")
	}
	if request.Target.Tier == "reserved" {
		result.Notes.add("the reserved tier has its own capacity: these quotas govern only what overflows it")
	}
	for i, field := range []string{"tpm", "rpm", "daily"} {
		binding, err := b.bind(field,
			[]schema.Quota{request.Current.TPM, request.Current.RPM, request.Current.Daily}[i])
		if err != nil {
			return nil, err
		}
		result.Bindings = append(result.Bindings, binding)
	}
	if request.Collected == "" {
		result.Notes.add("a listing holds no date: give --collected to record when it was read")
	}
	if request.Current.OtherConsumers.Unknown() {
		result.Notes.add("a listing does not show who else draws on a quota: otherConsumers stays UNKNOWN")
	}
	return result, nil
}

// index keeps one entry for each code, an applied value before a default.
func index(listing Listing, request QuotaRequest) (map[string]Candidate, error) {
	if s := request.Source; s != "" && s != "applied" && s != "default" {
		return nil, fmt.Errorf(`--source is %q: want "applied" or "default"`, s)
	}
	resource, _ := arn.Parse(request.Target.WireModel()) // a plain ID has no account
	entries := map[string]Candidate{}
	account := cmp.Or(request.Account, resource.AccountID)
	for _, q := range listing.Quotas {
		if q.ServiceCode != "" && !strings.EqualFold(strings.TrimSpace(q.ServiceCode), "bedrock") {
			continue
		}
		entry := Candidate{
			Code:   strings.ToUpper(q.QuotaCode),
			Name:   strings.TrimSpace(q.QuotaName),
			Value:  q.Value,
			Source: cmp.Or(request.Source, "applied"),
		}
		switch region, owner, ok := q.scope(); {
		case !ok && request.Source == "":
			return nil, fmt.Errorf("%q has no QuotaArn to tell an applied value from a default: give --source",
				q.QuotaCode)
		case region != "" && !strings.EqualFold(region, request.Target.Region):
			return nil, fmt.Errorf("the listing is for %q, but the route is in %s: export it with --region %[2]s",
				region, request.Target.Region)
		case ok && owner == "":
			entry.Source = "default"
		case ok && account != "" && owner != account:
			return nil, errors.New("the listing has quotas of another account than that in route.account or the " +
				"route's ARN, or of two accounts")
		case ok:
			account = owner
		}
		if q.ErrorReason != nil {
			entry.Value = nil
		}
		switch known, seen := entries[entry.Code]; {
		case !seen || known.Value == nil ||
			entry.Value != nil && known.Source == "default" && entry.Source == "applied":
			entries[entry.Code] = entry
		case entry.Value != nil && known.Source == entry.Source && *known.Value != *entry.Value:
			return nil, fmt.Errorf("%q has two %s values, %s and %s: give only the latest listing",
				entry.Code, entry.Source, figure(known.Value), figure(entry.Value))
		}
	}
	if len(entries) == 0 && len(listing.Quotas) > 0 {
		return nil, errors.New("the listing has no Bedrock quota: export it with --service-code bedrock")
	}
	return entries, nil
}

type binder struct {
	QuotaRequest
	route   route
	entries map[string]Candidate
	result  *Quotas
}

func (b binder) candidates(field string) (all []Candidate, exact int) {
	for _, code := range slices.Sorted(maps.Keys(b.entries)) {
		c := b.entries[code]
		c.kinship, c.Differs = b.route.compare(c.Name, units[field])
		if c.kinship != unrelated {
			all = append(all, c)
		}
		if c.kinship == same {
			exact++
		}
	}
	slices.SortStableFunc(all, func(x, y Candidate) int {
		return cmp.Or(cmp.Compare(y.kinship, x.kinship),
			cmp.Compare(b.route.likeness(y.Name), b.route.likeness(x.Name)))
	})
	if exact > 0 {
		all = slices.DeleteFunc(all, func(c Candidate) bool { return c.kinship == cousin })
	}
	return all, exact
}

func (b binder) bind(field string, current schema.Quota) (Binding, error) {
	candidates, exact := b.candidates(field)
	binding := Binding{Field: field, Candidates: append([]Candidate{}, candidates...)}
	chosen := strings.ToUpper(strings.TrimSpace(b.Codes[field]))
	code := cmp.Or(chosen, current.Code)
	choose := fmt.Sprintf("choose with --%s CODE", field)
	switch {
	case chosen != "":
		binding.Why = "chosen with --" + field
	case code != "":
		binding.Why = "bound by the charter's code"
	case exact == 1:
		code = candidates[0].Code
		binding.Why = "the only entry for this model and routing"
	default:
		binding.Why = "no entry names this model and routing; " + choose
		if exact > 1 {
			binding.Why = "several entries name this model and routing; " + choose
		} else if field == "rpm" {
			binding.Why += `, or write "none" if the model has no such quota`
		}
		binding.Kept = !current.Unknown()
		if binding.Kept {
			binding.Quota = current
		}
		return binding, nil
	}

	entry, listed := b.entries[code]
	kinship, _ := b.route.compare(entry.Name, units[field])
	switch {
	case !listed:
		binding.Why = text.Quoted(code) + " is not in the listing, which omits quotas that have no applied value"
	case entry.Name != "" && !strings.Contains(normalName(entry.Name), units[field]):
		return binding, fmt.Errorf("%q is %q, which is not in %s, so it cannot be %s",
			code, entry.Name, units[field], field)
	case chosen == "" && kinship != same && exact > 0 && !strings.HasPrefix(normalName(entry.Name), "cross-model"):
		binding.Why = fmt.Sprintf("the charter's code is %s, but %s names this model and routing; %s",
			code, text.Quoted(candidates[0].Code), choose)
	case entry.Value == nil:
		binding.Why = text.Quoted(code) + " is listed with no value"
	case *entry.Value < 0 || *entry.Value > 1e15 || *entry.Value != math.Trunc(*entry.Value):
		return binding, fmt.Errorf("%q has the value %v: want a whole number from 0 to 10^15", code, *entry.Value)
	default:
		binding.Quota = schema.Quota{
			Value:     new(int64(*entry.Value)),
			Source:    entry.Source,
			Code:      code,
			Name:      entry.Name,
			Collected: b.Collected,
		}
		binding.Candidates = slices.DeleteFunc(binding.Candidates, func(c Candidate) bool { return c.Code == code })
		b.remark(field, entry, kinship)
	}
	return binding, nil
}

func (b binder) remark(field string, entry Candidate, kinship kinship) {
	notes := &b.result.Notes
	if kinship != same {
		notes.add("%s: the name of %s is not that of this model and routing: check that it governs the route",
			field, entry.Code)
	}
	if *entry.Value == 0 {
		notes.add("%s is 0, a real value: every request is throttled until it is raised", field)
	}
	if entry.Source == "default" {
		notes.add("%s is AWS's default: the account's applied value may be lower", field)
	}
	if b.route.routing == geographic && strings.Contains(normalName(entry.Name), "doubled for cross-region") {
		notes.add("%s is as listed, though its name says that cross-region calls get twice as much", field)
	}
}

// Settings gives the charter's fields, below the path of its quotas.
func (q *Quotas) Settings() (settings []Setting) {
	for _, b := range q.Bindings {
		if !b.Kept {
			settings = append(settings, Setting{b.Field, b.Quota})
		}
	}
	return settings
}

// Verified reports whether a whole listing gave the tokens a minute.
func (q *Quotas) Verified() bool {
	return q.Complete && !q.Bindings[0].Kept && !q.Bindings[0].Quota.Unknown()
}

// Report says what was bound, and what was passed over.
func (q *Quotas) Report() string {
	var page strings.Builder
	fmt.Fprintf(&page, "Quotas for %s in %s\n", q.Model, q.Region)
	for _, b := range q.Bindings {
		switch quota := b.Quota; {
		case b.Kept:
			fmt.Fprintf(&page, "%s: left as the charter has it: %s\n", b.Field, b.Why)
		case quota.Unknown():
			fmt.Fprintf(&page, "%s: UNKNOWN: %s\n", b.Field, b.Why)
		default:
			fmt.Fprintf(&page, "%s: %s = %d (%s), %s\n",
				b.Field, text.Quoted(quota.Code), *quota.Value, quota.Source, b.Why)
		}
		for _, c := range b.Candidates {
			label := "passed over"
			if b.Kept || b.Quota.Unknown() {
				label = "candidate"
			}
			fmt.Fprintf(&page, "  %s: %s = %s, %s [%s]\n",
				label, text.Quoted(c.Code), figure(c.Value), text.Quoted(c.Name), cmp.Or(c.Differs, "fits the route"))
		}
	}
	q.Notes.write(&page)
	return page.String()
}

func figure(value *float64) string {
	if value == nil {
		return "UNKNOWN"
	}
	return strconv.FormatFloat(*value, 'f', -1, 64)
}
