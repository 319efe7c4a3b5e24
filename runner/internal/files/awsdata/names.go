package awsdata

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/schema"
)

// routing is how requests reach a model. Each way has quotas of its own.
type routing string

const (
	onDemand   routing = "on-demand"
	geographic routing = "cross-region"
	global     routing = "global cross-region"
	// regional is a daily quota that on-demand and geographic routes share.
	regional routing = "regional"
)

// modelName is a model, reduced to what its ID and its display name have in common.
type modelName struct {
	words   []string
	version string
}

var (
	// Geographies are an open set, but no provider's name has two letters.
	profilePrefix = regexp.MustCompile(`^([a-z]{2}|apac|us-gov|global)\.`)
	idVersion     = regexp.MustCompile(`(?:-\d{8})?(?:-v(\d+)|-(\d+):\d+)?(?::\d+)?$`)
	nameVersion   = regexp.MustCompile(` v(\d+)$`)
	releaseStamp  = regexp.MustCompile(` \d{4}$`)
	word          = regexp.MustCompile(`[a-z]+|[0-9]+|\+`)

	perMinute = regexp.MustCompile(`^(on-demand|cross-region|global cross-region) (?:model inference|invokemodel) (tokens per minute|requests per minute|tokens per day) for (.+)$`)
	perDay    = regexp.MustCompile(`^model invocation max tokens per day for (.+?)(?: \(doubled for cross-region calls\))?$`)

	units = map[string]string{"tpm": "tokens per minute", "rpm": "requests per minute", "daily": "tokens per day"}
)

// splitID takes a model's or profile's ID or ARN. Routing is empty if the ID hides it.
func splitID(id string) (base string, how routing) {
	base = id[strings.LastIndexByte(id, '/')+1:]
	switch prefix := profilePrefix.FindString(base); {
	case base != id && !strings.Contains(id, ":inference-profile/") && !strings.Contains(id, ":foundation-model/"):
		return base, ""
	case prefix == "global.":
		return base[len(prefix):], global
	case prefix != "":
		return base[len(prefix):], geographic
	}
	return base, onDemand
}

// route is a charter's route, as quota names describe it.
type route struct {
	routing  routing
	provider string
	model    modelName
	// names are the model's own and its aliases, and taken those that are another model's.
	names, taken []modelName
}

func newRoute(t schema.Target) route {
	base, how := splitID(t.WireModel())
	if how == "" {
		base, _ = splitID(t.Model)
	}
	provider, name, _ := strings.Cut(strings.ToLower(base), ".")
	r := route{routing: how, provider: provider}
	suffix := idVersion.FindStringSubmatch(name)
	name = strings.TrimSuffix(name, suffix[0])
	r.model = r.reduce(name, suffix[1]+suffix[2])
	// Gemma's display names leave out the "it" of instruction-tuned.
	r.names = []modelName{r.model, r.reduce(strings.TrimSuffix(name, "-it"), r.model.version)}
	for id, names := range aliases {
		for _, alias := range names {
			reduced := r.reduce(strings.ToLower(alias), "")
			if strings.EqualFold(id, base) {
				r.names = append(r.names, reduced)
			} else {
				r.taken = append(r.taken, reduced)
			}
		}
	}
	return r
}

func (m modelName) equal(other modelName) bool {
	return m.version == other.version && slices.Equal(m.words, other.words)
}

func (r route) isCalled(display modelName) bool { return slices.ContainsFunc(r.names, display.equal) }

// reduce drops the provider, which display names spell out or leave out.
func (r route) reduce(name, version string) modelName {
	words := word.FindAllString(name, -1)
	provider := word.FindAllString(r.provider, -1)
	// A provider's name may be written as two words, as in Z.ai for zai.
	if len(words) > 2 && words[0]+words[1] == r.provider {
		words = words[2:]
	}
	for len(words) > 1 && (slices.Contains(provider, words[0]) || words[0] == "ai" || words[0] == "labs") {
		words = words[1:]
	}
	return modelName{words, cmp.Or(version, "1")}
}

func normalName(name string) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(strings.ToLower(name)), " "), ".")
}

// kinship is how close a quota is to a route's. Higher is closer.
type kinship int

const (
	unrelated kinship = iota
	// cousin is for a model of the same family, and twin for this model or one whose name extends its own.
	cousin
	twin
	same
)

// quotaName is what the name of a model's quota says.
type quotaName struct {
	routing routing
	unit    string
	model   modelName
}

// parse takes a normal name. It reports false for any form but AWS's for one model.
func (r route) parse(name string) (q quotaName, ok bool) {
	var model, version string
	if m := perMinute.FindStringSubmatch(name); m != nil {
		q.routing = routing(m[1])
		q.unit = m[2]
		model = m[3]
	} else if m := perDay.FindStringSubmatch(name); m != nil {
		q.routing = regional
		q.unit = units["daily"]
		model = m[1]
	} else {
		return q, false
	}
	if m := nameVersion.FindStringSubmatch(model); m != nil {
		model = strings.TrimSuffix(model, m[0])
		version = m[1]
	}
	q.model = r.reduce(model, version)
	return q, true
}

func (r route) goesBy(how routing) bool {
	return how == r.routing || how == regional && (r.routing == onDemand || r.routing == geographic)
}

// Foreign says what the name of a tpm, rpm or daily quota is for, if that is plainly not the target.
// A name in the user's own words, or one that the target's ARN gives no way to judge, is not foreign.
func Foreign(t schema.Target, field, name string) string {
	r := newRoute(t)
	// The long context is a choice of each request, which a charter does not show.
	q, ok := r.parse(strings.TrimSuffix(normalName(name), " 1m context length"))
	switch {
	case !ok || units[field] == "":
	case q.unit != units[field]:
		return q.unit
	case len(r.model.words) > 0 && !r.mayBe(q.model):
		return "another model"
	case r.routing != "" && !r.goesBy(q.routing):
		return string(q.routing) + " routes"
	}
	return ""
}

// mayBe allows for what a display name leaves out of an ID, or spells otherwise.
func (r route) mayBe(display modelName) bool {
	if r.isCalled(display) {
		return true
	}
	if slices.ContainsFunc(r.taken, display.equal) {
		return false
	}
	spell := func(words []string) string {
		return strings.NewReplacer(" instruct", "", " chat", "", "+", "plus").Replace(strings.Join(words, " "))
	}
	id := spell(r.model.words)
	name := spell(display.words)
	return r.model.version == display.version && (id == name || releaseStamp.ReplaceAllString(id, "") == name)
}

// compare says how close a quota of the given unit is, and what sets it apart.
func (r route) compare(name, unit string) (kinship, string) {
	name = normalName(name)
	q, ok := r.parse(name)
	if strings.HasPrefix(name, "cross-model") && strings.Contains(name, unit) {
		return twin, "shared by all models, by a conversion that AWS does not publish"
	} else if !ok || q.unit != unit {
		return unrelated, ""
	}

	other := q.model
	own := r.model
	how := q.routing
	sameRouting := r.goesBy(q.routing)
	switch {
	case len(own.words) == 0:
		return unrelated, ""
	case !r.isCalled(other):
	case sameRouting:
		return same, ""
	case how == regional:
		return twin, "for on-demand and cross-region routes"
	default:
		return twin, "for " + string(how) + " routes"
	}
	if len(other.words) >= len(own.words) && slices.Equal(other.words[:len(own.words)], own.words) {
		return twin, "another model or variant"
	}
	if !slices.Contains(other.words, own.family()) || !sameRouting && r.routing != "" {
		return unrelated, ""
	}
	return cousin, "another name in the model's family"
}

// family is the first word that is neither a number nor a lone letter, such as llama.
func (m modelName) family() string {
	i := slices.IndexFunc(m.words, func(w string) bool { return len(w) > 1 && w[0] > '9' })
	return m.words[max(i, 0)]
}

// likeness orders the names of one family: words that are shared count for it, and others against.
func (r route) likeness(name string) (score int) {
	q, _ := r.parse(normalName(name))
	for _, w := range q.model.words {
		if slices.Contains(r.model.words, w) {
			score += 2
		} else {
			score--
		}
	}
	return score
}
