package check_test

import (
	"encoding/xml"
	"html"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/explain"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func TestNothingPrivateIsStored(t *testing.T) {
	const account = "918273645546"
	p := newProject(t,
		"route.account="+account, "route.caller=arn:aws:iam::"+account+":role/CANARY-role",
		"route.profile=arn:aws:bedrock:us-east-1:"+account+":application-inference-profile/abc",
		"service.answer=CANARY answer", "subject.kind=http", "subject.command=sh app.sh --key CANARY-key-1", "subject.env.API_KEY=CANARY-key-2", "subject.startup=2s",
		`subject.http={path: "/?key=CANARY-key-3", headers: Authorization: "CANARY-key-4", body: {system: "CANARY prompt", text: "{prompt}"}}`)
	// The app gives its key and a prompt away as it fails to start.
	p.write("app.sh", "echo \"$API_KEY $2\"; echo CANARY prompt >&2; exit 1\n")
	search := func(kind string) {
		t.Helper()
		if r := p.check(); r.Decision.Kind != kind {
			t.Errorf("got %+v", r.Decision)
		}
		for name, text := range p.files("out") {
			if found := regexp.MustCompile(`.{0,60}(CANARY|` + account + `|cutoff-offline-secret)`).FindString(text); found != "" {
				t.Errorf("%s has %s", name, found)
			}
		}
	}
	search(record.Rejected)

	p.set = append(p.set, "subject.command=null", "subject.http=null", "subject.kind=envelope")
	search(record.Bounded)
	p.gate(gate.Options{}, verdict.Pass)
	p.write("scripts/own.txtar", "reply t1 ValidationException message='CANARY prompt'\nreply t2 ok text='CANARY answer 2'\nsubmit t1 t2\ndrain\nexpect task t2 text='CANARY other'\n")
	search(record.Rejected)
}

var hostile = []string{"<script>alert(1)</script>", "a|b", "=1+1", "[x](http://a.invalid)", `"><img src>`, "]]>&amp;`*"}

// hostileProject has a failed script, and so a timeline, for each awkward task ID.
func hostileProject(t *testing.T) *project {
	p := newProject(t, "task.name="+hostile[0], "workload.mix.0.name="+hostile[0], "acceptAssumptions="+hostile[2], "workload.rate=40")
	for i, id := range hostile {
		p.write("scripts/"+strconv.Itoa(i)+".txtar", strings.ReplaceAll("set retry.gateway.attempts=3\nreply ID ThrottlingException times=any\nsubmit ID\nexpect total tasks=1\n", "ID", "'"+id+"'"))
	}
	p.check()
	return p
}

func TestTaskIDsStayText(t *testing.T) {
	p := hostileProject(t)
	page, sheet := p.read("out/report.html"), p.read("out/worksheet.md")
	var junit struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	p.must(xml.Unmarshal([]byte(p.read("out/junit.xml")), &junit))

	if found := regexp.MustCompile(`<script|<img`).FindString(page + sheet); found != "" {
		t.Errorf("%s is markup", found)
	}
	// With its escapes taken out, each row has its table's cells, and nothing that Markdown or a spreadsheet acts on.
	escape, cells := regexp.MustCompile(`\\(.)`), 0
	for line := range strings.Lines(sheet) {
		bare := escape.ReplaceAllString(strings.ReplaceAll(line, "<br>", ""), "")
		switch {
		case !strings.HasPrefix(line, "|"):
			cells = 0
		case cells == 0:
			cells = strings.Count(bare, "|")
		case strings.Count(bare, "|") != cells || strings.ContainsAny(bare, "<>[]`*") || strings.Contains(bare, "| =") || strings.Contains(bare, "://"):
			t.Errorf("not plain: %s", line)
		}
	}
	for i, id := range hostile {
		quoted := strconv.Quote(id)
		for name, found := range map[string]bool{
			"the page": strings.Contains(html.UnescapeString(page), "“"+id+"”"), "the worksheet": strings.Contains(html.UnescapeString(escape.ReplaceAllString(sheet, "$1")), quoted),
			"JUnit": strings.Contains(strings.Join(junit.Failures, "\n"), quoted), "the record": p.record().Results.Failed[i].Task == id,
		} {
			if !found {
				t.Errorf("%s does not show %s", name, id)
			}
		}
		p.gate(gate.Options{}, verdict.Fail, quoted)
		if _, err := explain.Task(p.path("out"), id, explain.Options{Run: p.record().Results.Failed[i].Run}); err != nil {
			t.Error(err)
		}
	}
}

// browse opens a page in headless Chromium, and returns its DOM and what it wrote to the console.
func browse(p *project, name string) (dom string, console []string) {
	p.Helper()
	browser, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		p.Skip("chromium is not on PATH")
	}
	p.must(err)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=" + p.TempDir(), "--allow-file-access-from-files", "--enable-logging=stderr", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var log strings.Builder
	command := exec.CommandContext(p.Context(), browser, append(args, "file://"+p.path(name))...)
	command.Stderr, command.WaitDelay = &log, 10*time.Second
	out, err := command.Output()
	if err != nil {
		p.Fatalf("%v:\n%s", err, &log)
	}
	return string(out), regexp.MustCompile(`.*:CONSOLE.*`).FindAllString(log.String(), -1)
}

func TestPageInABrowser(t *testing.T) {
	p := hostileProject(t)
	// The last frame must be complained of, or a silent console would show nothing.
	p.write("control.html", strings.Replace(p.read("out/report.html"), "<main>", `<main><img src="missing.png">`, 1))
	p.write("frames.html", `<!doctype html><iframe src="out/report.html" width="360"></iframe><iframe src="out/report.html" width="1280"></iframe>
<iframe src="control.html"></iframe>
<script>onload = () => { document.title = [0, 1].map(i => {
	const page = frames[i].document, root = page.documentElement
	page.querySelectorAll("details").forEach(d => d.open = true)
	const charts = [...page.querySelectorAll("svg")].filter(svg => svg.getBoundingClientRect().width > 250 && svg.querySelector("path"))
	return "overflow " + (root.scrollWidth - root.clientWidth) + " charts " + charts.length + " active " + page.querySelectorAll("script, img, a, [src]").length
}).join(", ") }</script>`)
	dom, console := browse(p, "frames.html")
	if want := "<title>overflow 0 charts 2 active 0, overflow 0 charts 2 active 0</title>"; !strings.Contains(dom, want) {
		t.Errorf("want %s in:\n%s", want, dom)
	}
	if len(console) != 1 || !strings.Contains(console[0], "missing.png") {
		t.Errorf("want only the control's message, got %q", console)
	}
}

func TestChallengeIsKeptAndShownAsText(t *testing.T) {
	p := newProject(t, "service.refill=sliding")
	p.check()
	p.replace("charter.cue", "\tobjective:", `challenges: [{by: "Audit", text: "<script>night</script>"}, {by: "SRE", text: "Too short", response: "Made longer"}]`+"\n\tobjective:")
	p.gate(gate.Options{}, verdict.Unverified, "changed challenges")

	p.check()
	p.gate(gate.Options{}, verdict.Pass, `a challenge by "Audit" has no response`)
	if got := p.record().Challenges; len(got) != 2 || got[1].Response != "Made longer" {
		t.Errorf("the record has %+v", got)
	}
	for _, file := range []string{"out/worksheet.md", "out/report.html"} {
		text := p.read(file)
		shown := strings.Contains(text, "Challenge by Audit: &lt;script&gt;night") && strings.Contains(text, "Response to SRE: Made longer")
		if !shown || strings.Contains(text, "<script") || strings.Contains(text, "a review by someone else") {
			t.Errorf("%s does not show the challenges as text", file)
		}
	}
}
