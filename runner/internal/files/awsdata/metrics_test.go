package awsdata_test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/awsdata"
)

var noon = time.Date(2026, 11, 30, 12, 0, 0, 0, time.UTC)

// ledgerOf has a successful attempt of two seconds at each of the seconds after noon.
func ledgerOf(t *testing.T, seconds ...time.Duration) []string {
	path := filepath.Join(t.TempDir(), "ledger")
	file, err := ledger.OpenFile(path, ledger.FileOptions{})
	must(t, err)
	must(t, file.Append(ledger.Event{Kind: ledger.Open, Time: noon, Terms: &ledger.Terms{Deadline: time.Minute}}))
	for _, second := range seconds {
		at, id, took := noon.Add(second*time.Second), second.String(), 2*time.Second
		must(t, file.Append(ledger.Event{Kind: ledger.Dispatch, Time: at, Task: id, Attempt: 1, Request: &ledger.Request{Route: ledger.MainRoute, Reserved: 70}}))
		must(t, file.Append(ledger.Event{
			Kind: ledger.Reply, Time: at.Add(took), Elapsed: took, Task: id, Attempt: 1,
			Response: &ledger.Response{Status: 200, FirstToken: second * 10 * time.Millisecond, Usage: &ledger.Usage{Input: 20, Output: 6, CacheRead: 1, Units: 50}},
		}))
	}
	must(t, file.Close())
	return []string{path}
}

// result is a constructed page of get-metric-data. Points alternate a minute after noon and its value.
func result(label, status string, points ...int) string {
	var times, values []string
	for i := 0; i < len(points); i += 2 {
		times = append(times, noon.Add(time.Duration(points[i])*time.Minute).Format(`"`+time.RFC3339+`"`))
		values = append(values, fmt.Sprint(points[i+1]))
	}
	return fmt.Sprintf(`{"MetricDataResults":[{"Id":"m","Label":%q,"StatusCode":%q,"Timestamps":[%s],"Values":[%s]}]}`,
		label, status, strings.Join(times, ","), strings.Join(values, ","))
}

func TestComparingMetrics(t *testing.T) {
	const calls, whole = "Invocations", "Complete"
	const profile = "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/abc123"
	query := func(stat, model string) string {
		return `{"StartTime":"2026-11-30T12:00:00Z","EndTime":"2026-11-30T12:05:00Z","MetricDataQueries":[{"Id":"m","MetricStat":{"Period":60,"Stat":"` + stat +
			`","Metric":{"Namespace":"AWS/Bedrock","MetricName":"Invocations","Dimensions":[{"Name":"ModelId","Value":"` + model + `"}]}}}]}`
	}
	ledgers := ledgerOf(t, 10, 59, 70, 130)
	for _, c := range []struct {
		results, query string
		model          string
		period         time.Duration
		want           []string
	}{
		{results: result(calls, whole, 2, 1, 1, 1, 0, 2), want: []string{"complete true", "CloudWatch 4, ledger 4; 0 of 3 windows differ"}},
		{results: result(calls, whole, 2, 1, 1, 2, 0, 1), want: []string{"2 of 3 windows differ", "1 of the ledger's count was sent in one window", "1 / 2 *"}},
		{results: result(calls, "PartialData", 2, 1) + result(calls, whole, 1, 1, 0, 2), want: []string{"complete true", "CloudWatch 4, ledger 4"}},
		{results: result(calls, "PartialData", 1, 1, 0, 2), want: []string{"complete false", `its status is "PartialData"`, "1 attempt fell outside"}},
		{results: result(calls, whole, 1, 1, 0, 2), query: query("Sum", "m"), want: []string{"CloudWatch 3, ledger 4", "- / 1 *"}},
		{results: result(calls, whole), want: []string{"complete false", "CloudWatch no datapoint, ledger 4", "wrong ModelId"}},
		{results: result(calls, whole, 1, 2, -4, 2), want: []string{"give --period"}},
		{results: result(calls, whole, 1, 2, -4, 2), period: 5 * time.Minute, want: []string{"CloudWatch 4, ledger 4; 0 of 2"}},
		{results: result(calls, whole, 1, 2, 0, 2), period: 5 * time.Minute, want: []string{"not a whole number of 5m0s periods"}},
		{results: result("m CacheReadInputTokens", whole, 1, 1, 0, 2), want: []string{"CacheReadInputTokenCount (m): CloudWatch 3, ledger 3"}},
		{results: result("TimeToFirstToken", whole, 1, 690, 0, 340), want: []string{"Average in ms", "12:00:00  340         345", "12:01:00  690         700"}},
		{results: result("TimeToFirstToken p99", whole, 1, 690, 0, 580), want: []string{"p99 in ms", "580         590"}},
		{results: result("EstimatedTPMQuotaUsage", whole, 1, 50, 0, 100), want: []string{"ledger 150", "without the reservations"}},
		{results: result(calls, whole, 0, 2), query: query("Average", "m"), want: []string{"no series is the Sum"}},
		{results: result(calls, whole, 0, 2), query: query("Sum", "other"), want: []string{`its ModelId is "other"`}},
		{results: result(calls, whole, 0, 2), query: query("Sum", "abc123"), model: profile, want: []string{"CloudWatch 2, ledger 4"}},
		{results: result(calls, whole), query: query("Sum", profile), model: profile, want: []string{`query the ModelId "abc123"`}},
		{results: result(calls, whole, 0, 2), query: query("Sum", "us."+sonnet), model: "arn:aws:bedrock:r:1:inference-profile/us." + sonnet, want: []string{"CloudWatch 2"}},
		{results: result("global."+sonnet+" "+calls, whole, 0, 2), model: "us." + sonnet, want: []string{`its ModelId is "global.`}},
		{results: result(calls, whole, 0, 2, 0, 3), want: []string{"has both 2 and 3"}},
	} {
		var metrics awsdata.Metrics
		if c.query != "" {
			must(t, metrics.ReadQuery("query", strings.NewReader(c.query)))
		}
		var comparison *awsdata.Comparison
		err := metrics.Read("f", strings.NewReader(c.results))
		if err == nil {
			comparison, err = awsdata.CompareMetrics(&metrics, ledgers, awsdata.CompareOptions{Model: cmp.Or(c.model, "m"), Period: c.period})
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintln("complete", comparison.Complete, comparison.Report())
		}
		for _, want := range c.want {
			if !strings.Contains(got, want) {
				t.Errorf("%s: no %q in:\n%s", c.results, want, got)
			}
		}
	}
}
