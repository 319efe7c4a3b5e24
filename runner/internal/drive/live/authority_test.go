package live_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/fortests/livetest"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func TestCharterRefusals(t *testing.T) {
	const phase = `{name: "a", duration: "1s"}`
	for want, set := range map[string][]string{
		"exercise.invoke: is not set":                {"exercise=null"},
		"exercise.read never does":                   {"exercise.invoke=null", livetest.ReadGrant},
		"exercise.invoke.models: does not list":      {"route.model=amazon.nova-pro-v1:0"},
		`does not list "us.amazon.nova-lite-v1:0"`:   {"route.profile=us.amazon.nova-lite-v1:0"},
		"is outside the account or Region":           {"route.profile=arn:aws:bedrock:us-east-1:999999999999:inference-profile/x", `exercise.invoke.models=["arn:aws:bedrock:us-east-1:999999999999:inference-profile/x"]`},
		"exercise.invoke.region":                     {"route.region=eu-west-1"},
		`route.account: is "999999999999"`:           {`route.account="999999999999"`},
		`route.account: is ""`:                       {"route.account=null"},
		`route.caller: is "someone"`:                 {"route.caller=someone"},
		`route.caller: is ""`:                        {"route.caller=null"},
		"exercise.invoke.approver":                   {"exercise.invoke.approver=TBD"},
		"exercise.expires: the authority ended":      {`exercise.expires="2001-01-01T00:00:00Z"`},
		"exercise.stopOwner":                         {"exercise.stopOwner=UNKNOWN"},
		"exercise.isolation":                         {"exercise.isolation=none"},
		"exercise.prices: is not set":                {"exercise.prices=null"},
		"needs cacheRead and cacheWrite":             {"route.caching=true"},
		"exercise.caps.spend: has no room":           {"exercise.caps.spend=0"},
		"exercise.caps.tokens: has no room":          {"exercise.caps.tokens=1655"},
		"retry.gateway: resends":                     {"retry.gateway.attempts=2"},
		"needs stsEndpoint":                          {"exercise.stsEndpoint=null"},
		"tokens of prompts":                          {"workload.rate=100000", "workload.duration=1m", "workload.mix.0.input=1000000"},
		"objective: is not set":                      {"objective=null"},
		"task.allowance":                             {"task.allowance=10s"},
		"quotas.tpm: is UNKNOWN":                     {"quotas.tpm=UNKNOWN"},
		"quotas.rpm: is UNKNOWN":                     {"quotas.rpm=UNKNOWN"},
		"quotas.otherConsumers: is UNKNOWN":          {"quotas.otherConsumers=UNKNOWN"},
		"quotas.tpm: leaves 5,000":                   {`quotas.otherConsumers={value: 9995000, source: "assumed"}`},
		"quotas.rpm: leaves 10":                      {`quotas.rpm={value: 10, source: "applied"}`},
		"quotas.daily: leaves 20,000":                {`quotas.daily={value: 20000, source: "applied"}`},
		"changes rate and maxTokens":                 {`exercise.phases=[` + phase + `, {name: "b", duration: "1s", rate: 99, maxTokens: 150}]`},
		"is above route.maxTokens":                   {`exercise.phases=[{name: "a", duration: "1s", maxTokens: 201}]`},
		"is above allocation.concurrency":            {"allocation.concurrency=2", `exercise.phases=[{name: "a", duration: "1s", concurrency: 3}]`},
		"which only a simulation plays":              {"workload.duration=null", `workload.phases=[{name: "a", duration: "1s", burst: 500}]`},
		"past the limit of 1,000,000 tasks":          {"workload.duration=1000h", "workload.runsPerDay=null"},
		`exercise.corpus.0: "*.txt" matches no file`: {`exercise.corpus=["*.txt"]`},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t, set...)
			t.Setenv("AWS_ENDPOINT_URL", w.aws.URL)
			w.refused(want)
			equal(t, "requests of any kind", len(w.aws.Requests()), 0)
			if _, err := os.Stat(w.options.Folder); err == nil {
				t.Error("a refusal left a folder")
			}
		})
	}
}

func TestCallerRefusals(t *testing.T) {
	t.Parallel()
	for caller, want := range map[string]string{
		"": "STS could not confirm the caller",
		"arn:aws:sts::999999999999:assumed-role/exercise/test":       `are of account "999999999999"`,
		"arn:aws:sts::111122223333:assumed-role/exercise-admin/test": "are those of",
		"arn:aws:sts::111122223333:assumed-role/team/exercise":       "are those of",
		"arn:aws-cn:sts::111122223333:assumed-role/exercise/test":    "are those of",
		"arn:aws:iam::111122223333:user/exercise":                    "are those of",
	} {
		w := newWorld(t, livetest.ReadGrant)
		w.aws.Behave(func(b *livetest.Behaviour) { b.Caller = func(string) string { return caller } })
		w.refused(want)
		_, err := live.Read(t.Context(), w.options.Charter, w.options.Folder)
		contains(t, err, want)
		equal(t, "requests beyond STS", len(w.aws.Requests()), len(w.aws.Requests("GetCallerIdentity")))
	}
}

func TestEndpointRefusals(t *testing.T) {
	for variable, want := range map[string]string{
		"AWS_ENDPOINT_URL":                 "exercise.endpoint",
		"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "exercise.endpoint",
		"AWS_ENDPOINT_URL_STS":             "exercise.stsEndpoint",
		"AWS_ENDPOINT_URL_SERVICE_QUOTAS":  "exercise.quotasEndpoint",
		"AWS_ENDPOINT_URL_CLOUDWATCH":      "exercise.metricsEndpoint",
		"AWS_CONFIG_FILE":                  "exercise.endpoint",
	} {
		t.Run(variable, func(t *testing.T) {
			w, other := newWorld(t, livetest.ReadGrant), newWorld(t)
			value := strings.Replace(other.aws.URL, "//", "//me:hunter2@", 1)
			if variable == "AWS_CONFIG_FILE" {
				value = w.write("config", "[default]\nendpoint_url = "+value)
			}
			t.Setenv(variable, value)
			_, err := w.try(t.Context())
			contains(t, err, fmt.Sprintf("%s: does not name %q", want, other.aws.URL))
			equal(t, "the password is shown", strings.Contains(fmt.Sprint(err), "hunter2"), false)
			equal(t, "requests of any kind", len(w.aws.Requests())+len(other.aws.Requests()), 0)
		})
	}
	t.Run("the charter names none", func(t *testing.T) {
		w := newWorld(t, "exercise.endpoint=null", "exercise.stsEndpoint=null", "exercise.quotasEndpoint=null", "exercise.metricsEndpoint=null")
		t.Setenv("AWS_ENDPOINT_URL", w.aws.URL)
		w.refused("exercise.endpoint: does not name")
		equal(t, "requests of any kind", len(w.aws.Requests()), 0)
	})
}

func TestHostSettingsCannotChangeTheCaller(t *testing.T) {
	w := newWorld(t)
	t.Setenv("AWS_ENDPOINT_URL", w.aws.URL+"/")
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", "unchecked")
	t.Setenv("AWS_REGION", "eu-west-1")
	equal(t, "verdict", w.run().Verdict, verdict.Pass)
	for _, r := range w.aws.Requests("converse") {
		contains(t, r.Authorization, "Credential=AKIAFAKE/")
		contains(t, r.Authorization, "/us-east-1/bedrock/")
	}
}

func TestRenewedCredentialsAreCheckedAgain(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the credential process is cat")
	}
	w := newWorld(t, "workload.duration=1m")
	keys := func(key string) {
		next := w.write("next", fmt.Sprintf(`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": "fake", "Expiration": "2001-01-01T00:00:00Z"}`, key))
		check(t, os.Rename(next, next+".json"))
	}
	keys("AKIAFIRST")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_CONFIG_FILE", w.write("config", fmt.Sprintf("[default]\ncredential_process = cat %s.json", w.write("next", ""))))
	w.aws.Behave(func(b *livetest.Behaviour) {
		b.Caller = func(key string) string {
			return map[string]string{"AKIAFIRST": livetest.Session, "AKIAOTHER": "arn:aws:iam::111122223333:root"}[key]
		}
	})
	wait := w.start(t.Context())
	keys("AKIAOTHER")
	result := wait()
	contains(t, result.StoppedBy, `are those of "arn:aws:iam::111122223333:root"`)
	equal(t, "verdict", result.Verdict, verdict.Unverified)
	for _, r := range w.aws.Requests("converse") {
		contains(t, r.Authorization, "Credential=AKIAFIRST/")
	}
}

func TestExpiryStopsSending(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload.duration=1m")
	expires := time.Now().Add(2 * time.Second)
	w.options.Charter.Exercise.Expires = expires
	result := w.run()
	contains(t, result.StoppedBy, "the authority ended")
	equal(t, "verdict", result.Verdict, verdict.Unverified)
	if last := w.lastSend(); last.IsZero() || !last.Before(expires) {
		t.Errorf("the last send was at %v, want one before %v", last, expires)
	}

	w.options.Resume = true
	w.refused("the authority ended")
	w.options.Charter.Exercise.Expires = time.Now().Add(time.Second)
	equal(t, "runs after a renewal", len(w.run().Phases[0].Runs), 2)
}

func TestAPlanIsCheckedAgainWhenItRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, livetest.ReadGrant)
	plan, err := live.Prepare(w.options)
	check(t, err)
	w.options.Charter.Exercise.Expires = time.Now()
	_, err = plan.Run(t.Context())
	contains(t, err, "the authority ended")
	equal(t, "requests of any kind", len(w.aws.Requests()), 0)
}
