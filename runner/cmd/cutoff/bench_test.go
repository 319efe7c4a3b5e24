package main

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const repoScripts = "../../../scripts/"

// built returns the command as users install it, without the test binary's extra weight.
func built(b testing.TB) string {
	path := filepath.Join(b.TempDir(), "cutoff")
	if out, err := exec.Command("go", "build", "-o", path, ".").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return path
}

// timeTest runs cutoff test, and returns how long it took and the longest script's own time.
func timeTest(b *testing.B, binary string, args ...string) (took, longest time.Duration) {
	start := time.Now()
	out, err := exec.Command(binary, append([]string{"test", "--json"}, args...)...).Output()
	took = time.Since(start)
	var report struct {
		Scripts []struct{ SpanNs time.Duration }
	}
	if err != nil || json.Unmarshal(out, &report) != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	for _, script := range report.Scripts {
		longest = max(longest, script.SpanNs)
	}
	return took, longest
}

func BenchmarkFixtures(b *testing.B) {
	binary := built(b)
	var took, simulated time.Duration
	for b.Loop() {
		once, longest := timeTest(b, binary, "-c", repoScripts+"scenarios/charter.cue")
		took, simulated = took+once, simulated+longest
	}
	b.ReportMetric(float64(simulated)/float64(took), "×real-time")
}

func BenchmarkScripts(b *testing.B) {
	binary := built(b)
	for _, count := range []int{1, 200, 2000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			dir := b.TempDir()
			for i := range count {
				text := fmt.Sprintf("set retry.sdk.attempts=3 allocation.units=%d\nreply t1 ThrottlingException after=100ms times=2\nsubmit t1\ndrain\nexpect task t1 attempts=3\n", 20000+i)
				if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("s%d.txtar", i)), []byte(text), 0o600); err != nil {
					b.Fatal(err)
				}
			}
			for b.Loop() {
				timeTest(b, binary, "-c", repoScripts+"scenarios/charter.cue", dir)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*count), "ms/script")
		})
	}
}

// BenchmarkServe needs wrk, and CUTOFF_MOCKSERVER naming MockServer 8's jar. With CUTOFF_AIMOCK
// naming aimock's cli.js, streams are set beside the faster of the two.
func BenchmarkServe(b *testing.B) {
	jar := os.Getenv("CUTOFF_MOCKSERVER")
	if _, err := exec.LookPath("wrk"); err != nil || jar == "" {
		b.Skip("it needs wrk and CUTOFF_MOCKSERVER")
	}
	dir := b.TempDir()
	write := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	start := func(command *exec.Cmd) {
		command.Dir = dir
		if err := command.Start(); err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	}

	charter, err := os.ReadFile(repoScripts + "scenarios/charter.cue")
	if err != nil {
		b.Fatal(err)
	}
	// The quotas are counted, and too large to throttle.
	own := exec.Command(built(b), "serve", "-c", write("charter.cue", string(charter)), "--log", filepath.Join(dir, "log"), "--set", "service.latency.base=0s",
		"--set", `quotas.tpm={value: 1000000000000, source: "assumed"}`, "--set", `quotas.rpm={value: 1000000000, source: "assumed"}`, "--set", `quotas.daily={value: 1000000000000, source: "assumed"}`)
	stdout, _ := own.StdoutPipe()
	start(own)
	ownURL, _ := bufio.NewReader(stdout).ReadString('\n')

	const body = `{"messages":[{"role":"user","content":[{"text":"hello"}]}],"inferenceConfig":{"maxTokens":1000}}`
	const plain, stream = "/model/m/converse", "/model/m/converse-stream"
	ownURL = strings.TrimSpace(ownURL)
	// ask waits for a server to answer.
	ask := func(url string) []byte {
		for range 600 {
			if response, err := http.Post(url, "application/json", strings.NewReader(body)); err == nil {
				reply, _ := io.ReadAll(response.Body)
				if response.Body.Close() == nil && response.StatusCode == http.StatusOK {
					return reply
				}
			}
			time.Sleep(100 * time.Millisecond)
		}
		b.Fatalf("%s does not answer", url)
		return nil
	}
	freePort := func() string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			b.Fatal(err)
		}
		defer func() { _ = listener.Close() }()
		return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}

	// MockServer's stream is a stub with the very bytes of cutoff's.
	port := freePort()
	reply := strconv.Quote(`{"output":{"message":{"role":"assistant","content":[{"text":"ok"}]}},"stopReason":"end_turn","usage":{"inputTokens":2,"outputTokens":100,"totalTokens":102},"metrics":{"latencyMs":0}}`)
	stubs := write("stubs.json", `[{"httpRequest": {"method": "POST", "path": "/model/.*/converse"}, "httpResponse": {"statusCode": 200, "body": `+reply+`}},
		{"httpRequest": {"method": "POST", "path": "/model/.*/converse-stream"}, "httpResponse": {"statusCode": 200,
		"body": {"type": "BINARY", "contentType": "application/vnd.amazon.eventstream", "base64Bytes": "`+base64.StdEncoding.EncodeToString(ask(ownURL+stream))+`"}}}]`)
	start(exec.Command("java", "-Dmockserver.localBoundIP=127.0.0.1", "-Dmockserver.dashboardAnalyticsEnabled=false", "-Dmockserver.otelMetricsEnabled=false",
		"-Dmockserver.otelTracesEnabled=false", "-Dmockserver.attemptToProxyIfNoMatchingExpectation=false", "-Dmockserver.maxLogEntries=1000",
		"-Dmockserver.initializationJsonPath="+stubs, "-jar", jar, "-serverPort", port, "-logLevel", "WARN"))
	mockServer := "http://127.0.0.1:" + port
	type rival struct{ name, url, path, warmUp string }
	rivals := []rival{{"MockServer", mockServer, plain, "25s"}, {"MockServer-stream", mockServer, stream, "15s"}}
	if cli := os.Getenv("CUTOFF_AIMOCK"); cli != "" {
		port := freePort()
		fixtures := write("aimock.json", `{"fixtures": [{"match": {"userMessage": "hello"}, "response": {"content": "This is the whole answer."}}]}`)
		start(exec.Command("node", cli, "-h", "127.0.0.1", "-p", port, "-f", fixtures, "--log-level", "warn"))
		rivals = append(rivals, rival{"aimock-stream", "http://127.0.0.1:" + port, stream, "5s"})
	}

	request := write("post.lua", `wrk.method = "POST"; wrk.headers["Content-Type"] = "application/json"; wrk.body = '`+body+`'`)
	rate := func(url, duration string) float64 {
		out, err := exec.Command("wrk", "-t1", "-c16", "-d"+duration, "-s", request, url).CombinedOutput()
		found := regexp.MustCompile(`Requests/sec: +([\d.]+)`).FindSubmatch(out)
		if err != nil || found == nil || strings.Contains(string(out), "Non-2xx") {
			b.Fatalf("%v\n%s", err, out)
		}
		perSecond, _ := strconv.ParseFloat(string(found[1]), 64)
		return perSecond
	}
	for b.Loop() {
		for _, r := range rivals {
			ask(r.url + r.path)
			rate(r.url+r.path, r.warmUp)
			var owns, peers []float64
			for range 3 {
				peers, owns = append(peers, rate(r.url+r.path, "4s")), append(owns, rate(ownURL+r.path, "4s"))
			}
			slices.Sort(owns)
			slices.Sort(peers)
			b.ReportMetric(owns[1], path.Base(r.path)+"/s")
			b.ReportMetric(owns[1]/peers[1], "×"+r.name)
		}
	}
	// A full sliding window is the most that the server ever holds.
	rate(ownURL+plain, "65s")
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", own.Process.Pid))
	if found := regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status); found != nil {
		kib, _ := strconv.ParseFloat(string(found[1]), 64)
		b.ReportMetric(kib/1024, "peak-MiB")
	}
}

// BenchmarkBurst has every task in flight at one instant.
func BenchmarkBurst(b *testing.B) {
	binary := built(b)
	for _, tasks := range []int{5000, 50000} {
		b.Run(strconv.Itoa(tasks), func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "burst.txtar")
			if err := os.WriteFile(path, fmt.Appendf(nil, "set allocation=null\nsubmit t count=%d\ndrain\nexpect total accepted=%[1]d\n", tasks), 0o600); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				timeTest(b, binary, "-c", repoScripts+"scenarios/charter.cue", path)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*tasks), "µs/task")
		})
	}
}
