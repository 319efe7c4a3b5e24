//go:build unix

package runner_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/schema"
)

const oneAccepted = "submit t1\ndrain\nexpect task t1 disposition=accepted\n"

// loopbackProxy gives the proxy that net/http would use for host, if that is on this machine.
func loopbackProxy(host string) (*url.URL, error) {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: host}})
	if err != nil || proxy == nil || proxy.Hostname() != "127.0.0.1" {
		return nil, fmt.Errorf("nothing was sent to %s, since its proxy is %v", host, proxy)
	}
	return proxy, nil
}

// askProxy writes a CONNECT line to the loopback proxy, and gives the status line of its answer.
func askProxy(host string) string {
	proxy, err := loopbackProxy(host)
	if err != nil {
		return err.Error()
	}
	connection, err := net.Dial("tcp", proxy.Host)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = connection.Close() }()
	_, _ = fmt.Fprintf(connection, "CONNECT %s:443 HTTP/1.1\r\nHost: %[1]s:443\r\n\r\n", host)
	status, _ := bufio.NewReader(connection).ReadString('\n')
	return status
}

// TestAsConnectingApp is no test: it is a sound JSON-lines program, but for asking for APP_HOST as it starts.
func TestAsConnectingApp(t *testing.T) {
	host := os.Getenv("APP_HOST")
	if host == "" {
		return
	}
	fmt.Println(askProxy(host))
	cfg, err := config.LoadDefaultConfig(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	charter, err := schema.Load(os.Getenv("CUTOFF_CHARTER"))
	if err != nil {
		t.Fatal(err)
	}
	s, _ := direct(nil)(runner.Env{AWS: cfg, Config: charter.Envelope()})
	fmt.Println(`{"ready": true}`)
	var task struct{ Task, Prompt string }
	for lines := json.NewDecoder(os.Stdin); lines.Decode(&task) == nil; {
		text, err := s.Do(t.Context(), runner.Task{ID: task.Task, Prompt: task.Prompt})
		_ = json.NewEncoder(os.Stdout).Encode(map[string]any{"task": task.Task, "ok": err == nil, "text": text})
	}
}

func TestProcessIsKeptOffline(t *testing.T) {
	// None of these may reach the app.
	for _, name := range []string{"ANTHROPIC_API_KEY", "ANTHROPIC_BEDROCK_BASE_URL", "BEDROCK_MANTLE_API_KEY", "all_proxy", "No_Proxy"} {
		t.Setenv(name, "canary")
	}
	t.Setenv("BEDROCK_MODEL_ID", "kept")

	asking := func(host string) string {
		return "APP_HOST=" + host + " " + os.Args[0] + " -test.run=^TestAsConnectingApp$"
	}
	const failing = "submit t1\ndrain\nexpect total accepted=0\n"
	var running sync.WaitGroup
	defer running.Wait()
	for _, c := range []struct{ name, app, script, verdict, told string }{
		{"AWS", asking("bedrock-runtime.us-east-1.amazonaws.com"), oneAccepted, "fail",
			"rule binding .*the AWS host bedrock-runtime.us-east-1.amazonaws.com.*403 cutoff keeps this run offline"},
		{"AWS in capitals", asking("Bedrock-Mantle.us-east-1.API.aws."), oneAccepted, "fail", "the AWS host bedrock-mantle.us-east-1.api.aws"},
		{"AWS in China", asking("sts.cn-north-1.amazonaws.com.cn"), oneAccepted, "fail", "the AWS host sts.cn-north-1"},
		{"another host breaks no rule", asking("amazonaws.com.example"), oneAccepted, "pass", ""},
		{"another host is named", asking("a.test"), failing, "fail", "refused a connection to a.test: .*NO_PROXY"},
		{"a listed host has no proxy", asking("b.test"), "set 'subject.env.no_proxy=\"b.test\"'\n" + failing, "fail",
			"b.test, since its proxy is <nil>"},
		{"a script cannot list AWS", "true", "set 'subject.env.NO_PROXY=\"com\"'\n" + failing, "fail", "would let the application reach AWS"},
		{"host settings", `echo "[$(env | grep canary)] $BEDROCK_MODEL_ID $no_proxy $NODE_USE_ENV_PROXY"`, failing, "fail",
			`\[\] kept localhost,127.0.0.1,::1 1`},
	} {
		running.Go(func() {
			t.Run(c.name, func(t *testing.T) {
				set := []string{`subject={kind: "process", command: "unused"}`, "task.deadline=5m", "service.latency.base=10ms"}
				wantResult(t, evaluateText(t, runner.Params{App: c.app, Set: set}, c.script), c.verdict, c.told)
			})
		})
	}
}

// Each subject ignores how its stray call ends, and then serves the task soundly.
func TestGoSubjectIsKeptOffline(t *testing.T) {
	const aws = "bedrock-runtime.us-east-1.amazonaws.com"
	for _, c := range []struct {
		name, verdict, told string
		stray               func()
	}{
		{"AWS", "fail", "called the AWS host " + aws + " without env.AWS", func() { askProxy(aws) }},
		{"another host", "pass", "", func() { askProxy("search.example") }},
		{"net/http", "fail", "called the AWS host " + aws, func() {
			_, err := loopbackProxy(aws)
			if err == nil {
				_, _ = http.Get("https://" + aws)
			}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			subject := around(func(ctx context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
				c.stray()
				return sound.Do(ctx, task)
			})
			wantResult(t, evaluateText(t, runner.Params{Subject: subject}, oneAccepted), c.verdict, c.told)
		})
	}
}
