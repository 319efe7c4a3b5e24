package check_test

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func TestWhatACommandReachesIsBound(t *testing.T) {
	p := newProject(t)
	p.write("release/charter.cue", charter)
	for _, name := range []string{"py/my app.py", "py/helper.py", "web/server.js", "app.toml", "app.txt", "other/x.py"} {
		p.write(name, "text")
	}
	python := []string{"../py/helper.py", "../py/my app.py"}
	for subject, want := range map[string][]string{
		`command: "app --config=../app.toml missing.py > ../app.txt 2>&1"`: {"../app.toml"},
		`command: "python3 '../py/my app.py'"`:                             python,
		`command: ["python3", "../py/my app.py"]`:                          python,
		`command: "python3 -m helper", env: PYTHONPATH: "../py"`:           python,
		`command: "cd ../web && npm start"`:                                {"../web/server.js"},
	} {
		spec := rig.Spec{Charter: p.path("release/charter.cue"), Set: []string{`subject={kind: "process", ` + subject + "}"}}
		charter, err := spec.Load()
		p.must(err)
		b, err := evidence.Bind(spec, charter, nil, nil)
		p.must(err)
		if diff := cmp.Diff(want, slices.Sorted(maps.Keys(b.Sources))); diff != "" {
			t.Errorf("%s: %s", subject, diff)
		}
	}
}

func TestDataThatIsEditedOnceDuringACheckIsHeld(t *testing.T) {
	p := newProject(t, `subject={kind: "process", command: "exit 1"}`, "service.refill=sliding")
	p.write("examples.jsonl", "{}\n")
	c := p.prepare()
	c.Tell = func(stage string) {
		if strings.HasPrefix(stage, "offering") {
			p.write("examples.jsonl", "{}\n{}\n")
		}
	}
	p.run(c)
	p.gate(gate.Options{}, verdict.Fail, "steady inputs", `ignore: ["examples.jsonl"]`)
}

func TestCopyInAnIgnoredFolderHasItsRevision(t *testing.T) {
	p := newProject(t, `subject={kind: "process", command: "exit 1"}`)
	p.write(".gitignore", "*\n")
	p.must(os.CopyFS(p.path("unpacked"), os.DirFS(newProject(t).dir)))
	p.dir = p.path("unpacked")
	p.check()
	p.gate(gate.Options{}, verdict.Fail, "from 1 source file")
}

func TestExportIsComparedByValue(t *testing.T) {
	p := newProject(t, "service.refill=sliding")
	p.check()
	exported := p.export()
	for name, encoding := range map[string]interface{ String(string) (string, error) }{
		"UTF-8 with a mark": unicode.UTF8BOM.NewEncoder(), "UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder(),
	} {
		for deadline, outcome := range map[string]verdict.Verdict{"15000ms": verdict.Pass, "120s": verdict.Fail} {
			t.Run(name+" "+deadline, func(t *testing.T) {
				p := p.moved(t)
				text, err := encoding.String(strings.Replace(exported, `"deadline":"15s"`, `"deadline":"`+deadline+`"`, 1))
				p.must(err)
				p.write("deploy/envelope.json", text)
				p.gate(gate.Options{}, outcome, "export deploy/envelope.json")
			})
		}
	}
}

func (p *project) export() string {
	data, err := json.Marshal(p.prepare().Bench.Charter.Envelope())
	p.must(err)
	return string(data)
}
