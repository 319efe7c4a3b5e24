// Package livetest stands in for AWS on loopback, for tests of live exercises.
package livetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/smithy-go/encoding/cbor"
)

// What [Charter] grants, and what STS says of the fake keys.
const (
	Account = "111122223333"
	Role    = "arn:aws:iam::" + Account + ":role/team/exercise"
	Session = "arn:aws:sts::" + Account + ":assumed-role/exercise/test"
	Model   = "amazon.nova-lite-v1:0"
)

// Environment has fake keys and no AWS files or metadata service. Its proxy is a
// closed loopback port, so a request for any other host would fail on this machine.
var Environment = map[string]string{
	"AWS_ACCESS_KEY_ID": "AKIAFAKE", "AWS_SECRET_ACCESS_KEY": "fake-secret", "AWS_EC2_METADATA_DISABLED": "true",
	"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	"HTTPS_PROXY": "http://127.0.0.1:1", "HTTP_PROXY": "http://127.0.0.1:1", "NO_PROXY": "", "no_proxy": "",
}

// Charter permits an exercise of under a second, with every endpoint at url.
func Charter(url string) string {
	grant := fmt.Sprintf(`{approver: "security", account: %q, caller: %q, region: "us-east-1", models: [%q]}`,
		Account, Role, Model)
	return fmt.Sprintf(`charter: {
	task: {deadline: "10s", allowance: "1s"}
	route: {region: "us-east-1", model: %q, maxTokens: 200, burndown: 5, account: %q, caller: %q}
	retry: {linger: "2s", app: backoff: "10ms"}
	quotas: {tpm: {value: 10000000, source: "assumed"}, rpm: "none", daily: "none", otherConsumers: "none"}
	service: {refill: "sliding", latency: base: "20ms"}
	workload: {rate: 1800, duration: "500ms", runsPerDay: 1, mix: [{name: "summary", input: 100, output: 100}]}
	objective: onTime: 0.25
	exercise: {
		stopOwner: "on-call"
		isolation: "sandbox account"
		invoke: %s
		expires: "2200-01-01T00:00:00Z"
		caps: {calls: 1000, tokens: 1000000, spend: 5, duration: "10m"}
		prices: {input: 3, output: 15}
		endpoint: %q
		stsEndpoint: %[5]q
		quotasEndpoint: %[5]q
		metricsEndpoint: %[5]q
	}
}
`, Model, Account, Role, grant, url)
}

// ReadGrant is the override that adds read authority to [Charter].
var ReadGrant = fmt.Sprintf(`exercise.read={approver: "security", account: %q, caller: %q, region: "us-east-1", models: [%q]}`, Account, Role, Model)

// Behaviour is how the services answer. The zero value fits [Charter].
type Behaviour struct {
	// Bedrock is the URL that Bedrock Runtime's requests are passed on to.
	Bedrock string
	// Caller gives STS's answer for an access key, or "" to refuse it.
	Caller func(key string) string
	// TPM is the applied quota, which is on the listing's second page.
	TPM float64
	// BrokenPages denies each second page.
	BrokenPages bool
}

// AWS is STS, Service Quotas, CloudWatch and Bedrock Runtime on one port.
type AWS struct {
	*httptest.Server

	mu        sync.Mutex
	behaviour Behaviour
	requests  []Request
}

// Request is one that arrived.
type Request struct{ Operation, Authorization, Body string }

// Start listens until Close.
func Start() *AWS {
	a := &AWS{}
	a.Server = httptest.NewServer(http.HandlerFunc(a.serve))
	return a
}

// Behave changes how the services answer.
func (a *AWS) Behave(change func(*Behaviour)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.behaviour)
}

// Requests lists those of the given operations so far, or all if none is given.
func (a *AWS) Requests(operations ...string) []Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.requests), func(r Request) bool {
		return len(operations) > 0 && !slices.Contains(operations, r.Operation)
	})
}

func (a *AWS) serve(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	body := string(data)
	operation := path.Base(r.URL.Path)
	if _, target, ok := strings.Cut(r.Header.Get("X-Amz-Target"), "."); ok {
		operation = target
	} else if form, err := url.ParseQuery(body); err == nil && operation == "/" {
		operation = form.Get("Action")
	}
	a.mu.Lock()
	a.requests = append(a.requests, Request{operation, r.Header.Get("Authorization"), body})
	b := a.behaviour
	a.mu.Unlock()

	second := strings.Contains(body, "page-two")
	switch {
	case second && b.BrokenPages:
		http.Error(w, "", http.StatusForbidden)
	case operation == "GetCallerIdentity":
		b.identify(w, r)
	case operation == "ListServiceQuotas" && second:
		listQuota(w, Account, "L-AAAAAAAA", "tokens", cmp.Or(b.TPM, 20_000_000), "")
	case operation == "ListServiceQuotas":
		listQuota(w, Account, "L-BBBBBBBB", "requests", 50_000, "page-two")
	case operation == "ListAWSDefaultServiceQuotas":
		listQuota(w, "", "L-AAAAAAAA", "tokens", 99_000_000, "")
	case operation == "GetMetricData":
		a.metrics(w, second)
	default:
		target, _ := url.Parse(b.Bedrock)
		r.Body = io.NopCloser(strings.NewReader(body))
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
		proxy.ServeHTTP(w, r)
	}
}

func (b Behaviour) identify(w http.ResponseWriter, r *http.Request) {
	caller := Session
	if b.Caller != nil {
		_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		key, _, _ := strings.Cut(scope, "/")
		caller = b.Caller(key)
	}
	if caller == "" {
		http.Error(w, `<ErrorResponse><Error><Code>InvalidClientTokenId</Code></Error></ErrorResponse>`,
			http.StatusForbidden)
		return
	}
	_, _ = fmt.Fprintf(w,
		`<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>%s</Arn><Account>%s</Account></GetCallerIdentityResult></GetCallerIdentityResponse>`,
		caller, strings.Split(caller, ":")[4])
}

func listQuota(w io.Writer, account, code, unit string, value float64, next string) {
	page := map[string]any{"Quotas": []any{map[string]any{
		"ServiceCode": "bedrock", "QuotaCode": code, "Value": value, "QuotaArn": "arn:aws:servicequotas:us-east-1:" +
			account + ":bedrock/" + code,
		"QuotaName": "On-demand model inference " + unit + " per minute for Amazon Nova Lite",
	}}}
	if next != "" {
		page["NextToken"] = next
	}
	_ = json.NewEncoder(w).Encode(page)
}

// metrics has every Converse request as an invocation in the present minute, on the second page.
func (a *AWS) metrics(w http.ResponseWriter, second bool) {
	result := cbor.Map{
		"Id":         cbor.String("invocations"),
		"Label":      cbor.String("Invocations"),
		"StatusCode": cbor.String("PartialData"),
	}
	page := cbor.Map{"MetricDataResults": cbor.List{result}, "NextToken": cbor.String("page-two")}
	if second {
		delete(page, "NextToken")
		result["StatusCode"] = cbor.String("Complete")
		result["Timestamps"] = cbor.List{&cbor.Tag{ID: 1, Value: cbor.Float64(time.Now().Truncate(time.Minute).Unix())}}
		result["Values"] = cbor.List{cbor.Float64(len(a.Requests("converse")))}
	}
	w.Header().Set("Smithy-Protocol", "rpc-v2-cbor")
	_, _ = w.Write(cbor.Encode(page))
}
