package schema

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	docsPath  = "../docs/charter.md"
	docsBegin = "<!-- Generated from schema/schema.cue. To rewrite: CUTOFF_UPDATE=1 go test ./schema -->\n"
	docsEnd   = "<!-- End of the generated part. -->\n"
)

func TestDocsMatchSchema(t *testing.T) {
	page, err := os.ReadFile(docsPath)
	if err != nil {
		t.Fatal(err)
	}
	head, rest, _ := strings.Cut(string(page), docsBegin)
	got, tail, ok := strings.Cut(rest, docsEnd)
	if !ok {
		t.Fatalf("%s has lost the marks around its generated part", docsPath)
	}

	r := reference{t: t, described: map[string]string{}}
	r.write()
	if os.Getenv("CUTOFF_UPDATE") == "1" {
		if err := os.WriteFile(docsPath, []byte(head+docsBegin+r.page.String()+docsEnd+tail), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(r.page.String(), got); diff != "" {
		t.Errorf("%s is stale; run this test with CUTOFF_UPDATE=1 (-want +got):\n%s", docsPath, diff)
	}

	_, example, _ := strings.Cut(head, "```cue\n")
	example, _, _ = strings.Cut(example, "```")
	if c, err := Parse("example.cue", []byte(example)); err != nil {
		t.Error(err)
	} else if findings := c.Findings(); findings != nil {
		t.Errorf("the example has findings: %v", findings)
	}
}

type reference struct {
	t    *testing.T
	page strings.Builder
	// described maps a definition to the first field that lists it.
	described map[string]string
	rules     []string
}

func (r *reference) printf(format string, args ...any) { fmt.Fprintf(&r.page, format, args...) }

func (r *reference) write() {
	s := theSchema()
	r.printf("\n## Fields\n")
	r.table(s.charter, "", false)
	// The route's fallback repeats fields that are better described at the top level.
	r.described["#Quotas"], r.described["#Latency"] = "quotas", "service.latency"
	for _, section := range s.charter.fields {
		if section.fields != nil {
			r.printf("\n### %s\n", section.name)
			r.table(section, section.name, true)
		}
	}

	r.printf("\n## Outcome fields\n")
	r.table(s.outcome, "", true)

	r.printf("\n## Limits\n\n| Limit | Value |\n|---|---|\n")
	r.printf("| Size of a charter or outcome file | %d MiB |\n", maxFileBytes>>20)
	r.printf("| Nesting in a file or a JSON answer | %d levels |\n", maxNesting)
	r.printf("| Values in a charter, with aliases and references expanded | %d |\n", maxValues)
	r.printf("| Entries in all of its lists together, such as empirical sizes | %d |\n", maxItems)
	r.printf("| Structs among those entries, such as those of `mix` and `phases` | %d |\n", maxStructItems)
	r.printf("| Fields in one struct | %d |\n", maxFields)
	r.printf("| Text in a charter, with aliases and references expanded | %d MiB |\n", maxTextBytes>>20)
	r.printf("| Errors reported at once | %d |\n\n", maxProblems)
}

func (r *reference) table(n *spec, path string, deep bool) {
	r.printf("\n| Field | Value | Default | Meaning |\n|---|---|---|---|\n")
	r.rules = nil
	r.rows(n, path, deep)
	if r.rules != nil {
		r.printf("\n%s\n", strings.Join(r.rules, "\n"))
	}
}

func (r *reference) rows(n *spec, path string, deep bool) {
	for _, rule := range n.rules {
		for _, message := range rule.messages {
			r.rules = append(r.rules, fmt.Sprintf("- `%s` %s.", join(path, rule.field), message))
		}
	}
	for _, f := range n.fields {
		name := join(path, f.name)
		if f.doc == "" {
			r.t.Errorf("%s has no comment in schema.cue", name)
		}
		inner, innerPath := f, name
		if f.item != nil {
			inner, innerPath = f.item, name+".N"
		} else if f.entry != nil {
			inner, innerPath = f.entry, name+".ID"
		}

		meaning, descend := strings.Join(strings.Fields(f.doc), " "), deep
		if first, ok := r.described[inner.definition]; ok && first != innerPath && deep {
			meaning, descend = meaning+" Fields as in `"+first+"`.", false
		} else if inner.definition != "" && deep {
			r.described[inner.definition] = innerPath
		}
		preset := ""
		if f.required {
			preset = "required"
		} else if f.preset != "" {
			preset = "`" + f.preset + "`"
		}
		r.printf("| `%s` | %s | %s | %s |\n", name, valueOf(f), preset, meaning)
		if descend {
			r.rows(inner, innerPath, deep)
		}
	}
}

// valueOf shortens a spec's error message to a table cell.
func valueOf(n *spec) string {
	want := strings.NewReplacer("want ", "", "a struct of fields", "fields", " that is not blank", "").Replace(n.want)
	switch {
	case n.key != nil && n.entry.fields == nil:
		return fmt.Sprintf("names and strings; each name is %s", valueOf(n.key))
	case n.item != nil && want == "a list":
		return "a list of strings"
	case n.item != nil && strings.HasSuffix(want, "stop reason"):
		return want + ": " + valueOf(n.item)
	case want == "":
		return "any JSON"
	}
	return want
}
