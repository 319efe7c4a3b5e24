package live_test

import (
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/fortests/livetest"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func (w *world) read() (*live.Reading, string) {
	w.t.Helper()
	reading, err := live.Read(w.t.Context(), w.options.Charter, w.options.Folder)
	check(w.t, err)
	var page strings.Builder
	check(w.t, reading.Write(&page))
	return reading, page.String()
}

func TestInferenceNeverPermitsReading(t *testing.T) {
	t.Parallel()
	for want, set := range map[string][]string{
		"exercise.invoke never does": nil,
		"exercise.read.region":       {livetest.ReadGrant, "exercise.read.region=eu-west-1"},
		"exercise.read.models":       {livetest.ReadGrant, `exercise.read.models=["other.model"]`},
		"exercise.read covers":       {livetest.ReadGrant, `exercise.read.account="999999999999"`},
		`the grant covers "reader"`:  {livetest.ReadGrant, "exercise.read.caller=reader"},
	} {
		w := newWorld(t, set...)
		_, err := live.Read(t.Context(), w.options.Charter, w.options.Folder)
		contains(t, err, want)
		equal(t, "verdict", w.run().Verdict, verdict.Pass)
		equal(t, "requests beyond STS and inference", len(w.aws.Requests()), len(w.aws.Requests("GetCallerIdentity", "converse")))
	}
}

func TestReadingTakesEveryPageAndNoInference(t *testing.T) {
	t.Parallel()
	w := newWorld(t, livetest.ReadGrant, "exercise.invoke=null", "quotas.tpm=UNKNOWN")
	reading, page := w.read()
	equal(t, "verdict", reading.Verdict, verdict.Pass)
	contains(t, page, "tpm: L-AAAAAAAA = 20000000 (applied)")
	contains(t, page, "rpm: L-BBBBBBBB = 50000 (applied)")
	contains(t, page, "nothing here is an observation of AWS")

	w.aws.Behave(func(b *livetest.Behaviour) { b.BrokenPages = true })
	reading, page = w.read()
	equal(t, "verdict", reading.Verdict, verdict.Unverified)
	equal(t, "complete", reading.Quotas.Complete, false)
	contains(t, page, "quotas.json is partial")
	equal(t, "inference requests", w.sends(), 0)
}

func TestAnApplicationProfilesMetricsGoByItsBareID(t *testing.T) {
	t.Parallel()
	const profile = "arn:aws:bedrock:us-east-1:" + livetest.Account + ":application-inference-profile/abc123"
	models := `.models=["` + profile + `"]`
	w := newWorld(t, livetest.ReadGrant, "route.profile="+profile, "exercise.invoke"+models, "exercise.read"+models)
	result := w.run()
	query := w.aws.Requests("GetMetricData")[0].Body
	contains(t, query, "abc123")
	equal(t, "the query has an ARN", strings.Contains(query, "arn:"), false)
	equal(t, "ModelId", result.Reading.Metrics.Metrics[0].Dimensions["ModelId"], "abc123")
}

func TestAnExerciseReads(t *testing.T) {
	t.Parallel()
	w := newWorld(t, livetest.ReadGrant, `exercise.corpus=["*.txt"]`)
	w.write("a.txt", strings.Repeat("word", 90))
	w.write("b.txt", strings.Repeat("word", 110))
	w.aws.Behave(func(b *livetest.Behaviour) { b.TPM = 5000 })
	w.refused("that were just read")

	w.aws.Behave(func(b *livetest.Behaviour) { b.TPM = 0 })
	before := len(w.aws.Requests("count-tokens"))
	result := w.run()
	equal(t, "verdict", result.Verdict, verdict.Pass)
	equal(t, "files counted", len(w.aws.Requests("count-tokens"))-before, 2)
	equal(t, "pages of metrics", len(w.aws.Requests("GetMetricData")), 2)
	contains(t, text(t, result), "the latest data may not have arrived")
	equal(t, "complete", result.Reading.Metrics.Complete, false)
	invocations := result.Reading.Metrics.Metrics[0]
	equal(t, "invocations in the ledger", invocations.Ledger, int64(w.sends()))
	// The mock dates its datapoint by its own clock, which may have left the ledger's last minute.
	if invocations.Service != nil {
		equal(t, "invocations in CloudWatch", *invocations.Service, float64(w.sends()))
	}

	w.aws.Behave(func(b *livetest.Behaviour) { b.BrokenPages = true })
	_, page := w.read()
	contains(t, page, "metrics.json is partial")
	contains(t, page, `its status is "PartialData"`)
}
