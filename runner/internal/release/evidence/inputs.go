package evidence

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/schema"
)

// Binding is all that a result depends on, as it stands now.
type Binding struct {
	*private.Mask
	Inputs  []record.Input
	Subject Subject
	// Name says what is tested, with no private value.
	Name    string
	Exports []Export
	*revision
}

// Bind reads the inputs. charter is the spec's, and scripts are paths from the working
// folder. With none, those beside the charter are bound. tested is nil except at the
// gate, where it says what only the check could see.
func Bind(spec rig.Spec, charter *schema.Charter, scripts []string, tested *Runs) (*Binding, error) {
	tested = cmp.Or(tested, &Runs{})
	mask, err := private.NewMask(charter, spec.App)
	if err != nil {
		return nil, err
	}
	b := &Binding{Mask: mask}
	dir := filepath.Dir(charter.File)
	command := b.name(spec, charter)
	b.add(record.SubjectInput, b.Name, record.Assumed)

	var fields map[string]any
	if err := json.Unmarshal([]byte(private.JSON(mask.Charter)), &fields); err != nil {
		return nil, err
	}
	// Authority for a live exercise changes no offline result.
	delete(fields, "exercise")
	b.addFields("", fields)
	if charter.DeclaresRetries() {
		// Writing a default out makes it a promise, which the fixtures then test.
		b.add("declared retries", "yes", record.Assumed)
	}
	for _, q := range Quotas(mask.Charter, time.Now()) {
		if q.Source == "applied" && !q.Measured() {
			b.Inputs[slices.IndexFunc(b.Inputs, func(i record.Input) bool {
				return i.Name == q.Field
			})].Basis = record.Assumed
		}
	}

	sources, err := scenario.Sources(charter.File, scripts)
	if err != nil {
		return nil, err
	}
	app := b.locate(spec, charter, command, tested.Subject.Module)
	for _, source := range sources {
		if !source.Fixture {
			app.boundApart = append(app.boundApart, Relative(dir, source.File))
		}
	}
	b.revision, err = app.read(slices.Collect(maps.Keys(tested.Sources)))
	if err != nil {
		return nil, err
	}
	b.leaveOut(tested.Written)
	b.addRevision()
	b.Exports = app.exports(charter, app.shipped(), b.Sources)
	if err := b.addSDK(app.tree); err != nil {
		return nil, err
	}
	if w := charter.Workload; w != nil && w.Traced() {
		sum, err := hashFile(within(dir, w.Trace.File))
		if err != nil {
			return nil, err
		}
		b.add(record.TraceInput, abbreviate(sum), record.Measured)
	}
	return b, b.addScripts(dir, sources)
}

func (b *Binding) add(name, value, basis string) {
	b.Inputs = append(b.Inputs, record.Input{Name: name, Value: value, Basis: basis})
}

// name also gives the command that starts the subject, if any does.
func (b *Binding) name(spec rig.Spec, charter *schema.Charter) []string {
	declared := cmp.Or(charter.Subject, &schema.Subject{})
	b.Subject = Subject{Kind: declared.Kind}
	command := declared.Command
	if spec.Build != nil {
		b.Subject.Kind = "go"
	} else if spec.App != "" {
		command = []string{spec.App}
		if declared.Kind != "http" {
			b.Subject.Kind = "process"
		}
	}
	b.Name = cmp.Or(b.Subject.Kind, "envelope (standing in: the charter declares no subject)")
	if b.Subject.IsProcess() {
		b.Name += ": " + private.Command(command)
		return command
	}
	return nil
}

// addRevision makes an input of the sources, or brings that up to date.
func (b *Binding) addRevision() {
	b.Inputs = slices.DeleteFunc(b.Inputs, func(i record.Input) bool { return i.Name == record.RevisionInput })
	if len(b.Sources) > 0 {
		b.add(record.RevisionInput, short(private.JSON(b.Sources)), record.Measured)
	}
}

// Settle takes the inputs as they were midway through a check and at its end, and leaves out of
// b what the check itself wrote. It names the other inputs that changed, and the files among them.
func (b *Binding) Settle(middle, end *Binding) (inputs, files []string) {
	written := append(writtenBy(b.stamps, middle.stamps, end.stamps), b.Written...)
	for _, binding := range []*Binding{b, middle, end} {
		binding.leaveOut(written)
		binding.addRevision()
	}
	for _, later := range []*Binding{middle, end} {
		for _, change := range Changes(b.Inputs, later.Inputs) {
			inputs = append(inputs, change.Name)
		}
		for _, change := range Differences(b.Sources, later.Sources) {
			files = append(files, change.Name)
		}
	}
	slices.Sort(inputs)
	slices.Sort(files)
	return slices.Compact(inputs), slices.Compact(files)
}

// addFields makes an input of each scalar, list and quota.
func (b *Binding) addFields(path string, value any) {
	fields, isStruct := value.(map[string]any)
	if isQuota := fields["value"] != nil && strings.Contains(path, "quotas."); isStruct && !isQuota {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			b.addFields(strings.TrimPrefix(path+"."+name, "."), fields[name])
		}
		return
	}
	text, isString := value.(string)
	if !isString {
		text = private.JSON(value)
	}
	if runes := []rune(text); len(runes) > 400 {
		text = string(runes[:300]) + "… " + short(text)
	}
	basis := record.Assumed
	switch {
	case text == record.Unknown:
		basis = record.Unknown
	case fields["source"] == "applied", b.measuredLatency(path):
		basis = record.Measured
	case fields["source"] == "default":
		basis = record.Default
	}
	b.add(path, text, basis)
}

func (b *Binding) measuredLatency(path string) bool {
	return slices.ContainsFunc(b.Charter.Routes(), func(route schema.NamedRoute) bool {
		return strings.HasPrefix(path, route.LatencyField+".") && route.Latency.Source == "measured"
	})
}

var freeNames = regexp.MustCompile(`\.(env|headers|revisions)\.`)

// MarkDefaults finds the assumed fields that would be the same if the charter left them out.
func (b *Binding) MarkDefaults(charter *schema.Charter) {
	whole := private.JSON(charter)
	for i, input := range b.Inputs {
		// Removing what is not there, as a key with a dot in it would, changes nothing either.
		if input.Basis != record.Assumed || freeNames.MatchString(input.Name) {
			continue
		}
		if without, err := charter.Set(input.Name + "=null"); err == nil && private.JSON(without) == whole {
			b.Inputs[i].Basis = record.Default
		}
	}
}

func (b *Binding) addScripts(dir string, sources []scenario.Source) error {
	for _, source := range sources {
		if source.Fixture {
			b.add(record.FixtureInput+source.Name, short(string(source.Data)), record.Default)
			continue
		}
		sum, err := hashFile(source.File)
		if err != nil {
			return err
		}
		b.add(record.ScriptInput+Relative(dir, source.File), abbreviate(sum), record.Measured)
	}
	return nil
}

func short(text string) string { return abbreviate(fmt.Sprintf("%x", sha256.Sum256([]byte(text)))) }

func abbreviate(sum string) string { return "sha256:" + sum[:16] }

// Changes compares two lists of inputs.
func Changes(was, now []record.Input) []record.Change {
	values := func(inputs []record.Input) map[string]string {
		byName := map[string]string{}
		for _, input := range inputs {
			byName[input.Name] = cmp.Or(input.Value, `""`)
		}
		return byName
	}
	return slices.DeleteFunc(Differences(values(was), values(now)), func(c record.Change) bool {
		return c.Name == record.ToolInput && (c.Was == unreleased || c.Now == unreleased)
	})
}

// Differences compares two sets of named values.
func Differences(was, now map[string]string) (changes []record.Change) {
	all := map[string]string{}
	maps.Copy(all, was)
	maps.Copy(all, now)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if was[name] != now[name] {
			changes = append(changes, record.Change{Name: name, Was: was[name], Now: now[name]})
		}
	}
	return changes
}

// HasScripts reports whether path is a script, or a folder that has some.
func HasScripts(path string) bool {
	_, err := scenario.Sources("", []string{path})
	return err == nil
}
