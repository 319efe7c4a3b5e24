package evidence

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

const maxExportBytes = 1 << 20

// Export is a file that cutoff export wrote for production, set beside the charter.
type Export struct {
	File string `json:"file"`
	// Problem says why it could not be compared.
	Problem string `json:"problem,omitempty"`
	// Changes are from the charter's values to the file's.
	Changes []record.Change `json:"changes,omitempty"`
}

// exports compares the files of subject.config, or else each export in the folders or among the sources.
func (t tree) exports(charter *schema.Charter, folders []string, sources map[string]string) (exports []Export) {
	var names []string
	for _, file := range cmp.Or(charter.Subject, &schema.Subject{}).Config {
		names = append(names, t.join(".", file))
	}
	if names == nil {
		names = t.findExports(folders, sources)
	}
	for _, name := range names {
		export := Export{File: name}
		shipped, err := readExport(t.path(name))
		if err != nil {
			export.Problem = err.Error()
		} else {
			export.Changes = compareConfigs(charter.Envelope(), shipped)
		}
		exports = append(exports, export)
	}
	return exports
}

// findExports looks in what git or the charter ignores too, since a file that is made for a build is still shipped.
func (t tree) findExports(folders []string, sources map[string]string) []string {
	found := map[string]bool{}
	visit := func(name string) {
		if !found[name] && t.isExport(name) && t.isOwn(name) {
			found[name] = true
		}
	}
	skip := func(name string, isDir bool) bool { return isDir && (t.isGenerated(name, true) || t.isInstalled(name)) }
	for _, dir := range folders {
		_ = walk{tree: t, skip: skip, visit: visit, lenient: true}.from(dir) // a lenient walk has no error
	}
	for name := range sources {
		visit(name)
	}
	return slices.Sorted(maps.Keys(found))
}

func (t tree) isExport(name string) bool {
	if !bytes.HasPrefix(bytes.TrimSpace(t.head(name)), []byte("{")) {
		return false
	}
	data, _ := text.ReadFile(t.path(name), maxExportBytes)
	return looksExported(data)
}

// isOwn is false for a file under testdata, and for one that is nearer to another charter.
func (t tree) isOwn(name string) bool {
	if slices.Contains(strings.Split(name, "/"), "testdata") {
		return false
	}
	for _, dir := range t.upward(path.Dir(name)) {
		if resolve(t.path(dir)) == string(t) {
			return true
		}
		if _, err := schema.Find(t.path(dir)); err == nil {
			return false
		}
	}
	return true
}

// looksExported allows for fields that were taken out by hand.
func looksExported(data []byte) bool {
	var fields map[string]json.RawMessage
	// Text after the first value does not make it any less of an export.
	_ = json.NewDecoder(bytes.NewReader(data)).Decode(&fields)
	known := 0
	for _, name := range []string{
		"revision", "allowance", "validation", "margin", "calls", "accept", "retry", "allocation",
	} {
		if fields[name] != nil {
			known++
		}
	}
	return fields["deadline"] != nil && fields["route"] != nil && known >= 3
}

func readExport(file string) (config envelope.Config, err error) {
	data, err := text.ReadFile(file, maxExportBytes)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return config, failed.Err // the path would tie the record to one checkout
	} else if err != nil {
		return config, err
	} else if !looksExported(data) {
		return config, errors.New("it is not the output of cutoff export")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&config); err != nil {
		return config, errors.New(private.Accounts(err.Error()))
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return config, errors.New("more text follows the configuration")
	}
	return config, nil
}

func compareConfigs(tested, shipped envelope.Config) []record.Change {
	changes := Differences(fieldsOf(tested), fieldsOf(shipped))
	for i, c := range changes {
		changes[i].Was = private.Accounts(c.Was)
		changes[i].Now = private.Accounts(c.Now)
	}
	return changes
}

// fieldsOf spells each value in one way. The revision is left out, since an edit by hand leaves it as it was.
func fieldsOf(config envelope.Config) map[string]string {
	config.Revision = ""
	slices.Sort(config.Accept.StopReasons)
	slices.Sort(config.Accept.Contains)
	fields := map[string]string{}
	var add func(name string, value json.RawMessage)
	add = func(name string, value json.RawMessage) {
		var inner map[string]json.RawMessage
		if json.Unmarshal(value, &inner) != nil {
			fields[name] = string(value)
		}
		for key, value := range inner {
			add(strings.TrimPrefix(name+"."+key, "."), value)
		}
	}
	add("", json.RawMessage(private.JSON(config)))
	return fields
}
