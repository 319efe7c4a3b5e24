package schema

import (
	"strings"
	"time"
)

// otherResources are the ARN types that Converse takes but on-demand quotas do not govern.
var otherResources = []struct{ marker, what string }{
	{":provisioned-model/", "Provisioned Throughput"},
	{":imported-model/", "an imported model"},
	{":custom-model/", "a custom model"},
	{":custom-model-deployment/", "a custom model deployment"},
	{":prompt/", "a managed prompt, which hides its model"},
	{"prompt-router/", "a prompt router, whose model varies"},
	{":sagemaker:", "a Marketplace endpoint"},
}

// Unmodelled lists what puts the target at field, such as "route", outside the model of on-demand quotas.
func (t Target) Unmodelled(field string) (problems []Problem) {
	add := func(name, why string) {
		problems = append(problems, Problem{
			Field:   field + name,
			Message: "is outside on-demand Converse: " + why + ", so the quota model does not apply",
		})
	}
	modelField := ".model"
	if t.Profile != "" {
		modelField = ".profile"
	}
	for _, other := range otherResources {
		if strings.Contains(t.WireModel(), other.marker) {
			add(modelField, "it names "+other.what)
		}
	}
	if t.Tier == "reserved" {
		add(".tier", "the reserved tier has its own capacity")
	}
	return problems
}

// Age is how long before now the quota was collected: 0 if it has no date, and negative if that is still to come.
func (q Quota) Age(now time.Time) time.Duration {
	if at, err := time.Parse(time.RFC3339, q.Collected); err == nil {
		return now.Sub(at)
	}
	day, err := time.Parse(time.DateOnly, q.Collected)
	// A date has no zone, and the earliest is 14 hours ahead of UTC.
	if age := now.Sub(day); err == nil && (age > 0 || age < -14*time.Hour) {
		return age
	}
	return 0
}
