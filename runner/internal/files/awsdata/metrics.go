package awsdata

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/calllog"
	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

// Series is one CloudWatch result, with as much of its query as is known.
type Series struct {
	ID, Label string
	// Metric, Stat, Period and Dimensions come from the query, which a result does not echo.
	Metric, Stat string
	Period       time.Duration
	Dimensions   map[string]string
	// Status is the StatusCode of the series' last page.
	Status string
	// Points has each value under the Unix second that starts its period.
	Points map[int64]float64
}

// Metrics is what CloudWatch returned.
type Metrics struct {
	Series []*Series
	// Start and End are the query's, or zero if they are not known.
	Start, End time.Time
	// Incomplete says why data may be missing, if any may be.
	Incomplete Notes
}

// Get returns the series with an ID, which it adds if it is new.
func (m *Metrics) Get(id string) *Series {
	i := slices.IndexFunc(m.Series, func(s *Series) bool { return s.ID == id })
	if i < 0 {
		i = len(m.Series)
		m.Series = append(m.Series, &Series{ID: id, Points: map[int64]float64{}})
	}
	return m.Series[i]
}

// Add takes one point. Pages may repeat it, but not with another value.
func (s *Series) Add(at time.Time, value float64) error {
	if known, ok := s.Points[at.Unix()]; ok && known != value {
		return fmt.Errorf("%q has both %v and %v at %s: give each query its own Id, and only the latest export",
			s.ID, known, value, at.UTC().Format(time.RFC3339))
	} else if at.IsZero() {
		return fmt.Errorf("%q has a point with no timestamp", s.ID)
	}
	s.Points[at.Unix()] = value
	return nil
}

// instant is a timestamp as the AWS CLI prints it, in either of its formats, or as Python does.
type instant struct{ time.Time }

func (t *instant) UnmarshalJSON(data []byte) (err error) {
	text := strings.Trim(string(data), `"`)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 && seconds < 1e11 {
		t.Time = time.Unix(int64(math.Floor(seconds)), 0)
		return nil
	}
	t.Time, err = time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		return fmt.Errorf("the timestamp %.40q is neither RFC 3339, with its zone, nor Unix seconds", text)
	}
	return nil
}

type message struct{ Code, Value string }

type metricResult struct {
	ID, Label, StatusCode string
	Timestamps            []instant
	Values                []*float64
	Messages              []message
}

// Read adds the AWS CLI's JSON for get-metric-data or get-metric-statistics.
func (m *Metrics) Read(name string, r io.Reader) error {
	type page struct {
		MetricDataResults []metricResult
		NextToken         string
		Messages          []message

		Label      string
		Datapoints []struct {
			Timestamp    instant
			Sum, Average *float64
		}
	}
	more := false
	err := readJSON(name, r, func(p *page, results []metricResult) error {
		switch {
		case p == nil:
			m.Incomplete.add("%s is a bare list, which cannot show that it is whole: export it with no --query", name)
		case p.Datapoints != nil:
			s := m.Get(p.Label)
			s.Label = p.Label
			s.Stat = "Sum"
			s.Status = "Complete"
			if p.Label == firstTokenMetric {
				s.Stat = "Average"
			}
			for _, point := range p.Datapoints {
				value := map[string]*float64{"Sum": point.Sum, "Average": point.Average}[s.Stat]
				if value == nil {
					return fmt.Errorf("a datapoint has no %s: export it with --statistics %[1]s", s.Stat)
				} else if err := s.Add(point.Timestamp.Time, *value); err != nil {
					return err
				}
			}
		case p.MetricDataResults == nil:
			return errors.New(`found no "MetricDataResults": want the output of aws cloudwatch get-metric-data or get-metric-statistics`)
		default:
			results = p.MetricDataResults
			more = p.NextToken != ""
			m.warn(p.Messages)
		}
		for _, result := range results {
			if err := m.addResult(result); err != nil {
				return err
			}
		}
		return nil
	})
	if more {
		m.Incomplete.add("%s is incomplete: it ends with a NextToken", name)
	}
	return err
}

func (m *Metrics) warn(messages []message) {
	for _, message := range messages {
		m.Incomplete.add("CloudWatch says %s: %s", message.Code, message.Value)
	}
}

func (m *Metrics) addResult(result metricResult) error {
	if len(result.Timestamps) != len(result.Values) || slices.Contains(result.Values, nil) {
		return fmt.Errorf("%q does not have one value for each timestamp", result.ID)
	}
	s := m.Get(cmp.Or(result.ID, result.Label))
	if s.Label != "" && s.Label != result.Label {
		return fmt.Errorf("the Id %q stands for both %q and %q: give each query its own Id",
			s.ID, s.Label, result.Label)
	}
	// Only PartialData is mended by a later page.
	s.Label = result.Label
	if s.Status == "" || s.Status == "PartialData" || s.Status == "Complete" {
		s.Status = result.StatusCode
	}
	m.warn(result.Messages)
	for i, at := range result.Timestamps {
		if err := s.Add(at.Time, *result.Values[i]); err != nil {
			return err
		}
	}
	return nil
}

type metricQuery struct {
	ID         string
	ReturnData *bool
	MetricStat *struct {
		Period json.Number
		Stat   string
		Metric struct {
			Namespace, MetricName string
			Dimensions            []struct{ Name, Value string }
		}
	}
}

// ReadQuery adds the file given to get-metric-data as --metric-data-queries or --cli-input-json.
//
// Inlined into its method value, Go 1.26 puts the closure below on the heap and leaves m on
// the caller's stack. What is read is then lost whenever that stack grows.
//
//go:noinline
func (m *Metrics) ReadQuery(name string, r io.Reader) error {
	type input struct {
		MetricDataQueries  []metricQuery
		StartTime, EndTime instant
	}
	return readJSON(name, r, func(in *input, queries []metricQuery) error {
		if in != nil {
			queries = in.MetricDataQueries
			m.Start = in.StartTime.Time
			m.End = in.EndTime.Time
		}
		if len(queries) == 0 {
			return errors.New(`found no "MetricDataQueries": want the input of aws cloudwatch get-metric-data`)
		}
		for _, q := range queries {
			if q.ReturnData != nil && !*q.ReturnData {
				continue
			}
			s := m.Get(q.ID)
			s.Stat = "an expression"
			if q.MetricStat == nil {
				continue
			}
			seconds, err := strconv.ParseInt(q.MetricStat.Period.String(), 10, 32)
			if err != nil || seconds <= 0 {
				return fmt.Errorf("%q has no Period in whole seconds", q.ID)
			}
			metric := q.MetricStat.Metric
			s.Metric = metric.MetricName
			s.Stat = q.MetricStat.Stat
			s.Period = time.Duration(seconds) * time.Second
			s.Dimensions = map[string]string{}
			if metric.Namespace != "AWS/Bedrock" {
				s.Metric = metric.Namespace + "/" + s.Metric
			}
			for _, d := range metric.Dimensions {
				s.Dimensions[d.Name] = d.Value
			}
		}
		return nil
	})
}

// model is the series' ModelId, or empty. A label has it if the queries were of several models.
func (s *Series) model() string {
	if s.Dimensions != nil {
		return s.Dimensions["ModelId"]
	}
	for word := range strings.FieldsSeq(s.Label) {
		// The digit tells an ID from a label such as bedrock.calls.
		if calllog.IsBedrockID(word) && strings.ContainsAny(word, "0123456789") {
			return word
		}
	}
	return ""
}

// counter finds the ledger's counterpart of a series. Without a query it goes by
// the label, in which CloudWatch puts the metric's name unless the user chose one.
func (s *Series) counter() (counter, bool) {
	names := []string{s.Metric}
	if s.Metric == "" {
		names = append(strings.Fields(s.Label), s.Label, s.ID)
		for _, stat := range []string{"Average", "Maximum", "Minimum", "SampleCount"} {
			if slices.Contains(names, stat) {
				return 0, false
			}
		}
	}
	for _, name := range names {
		for c, metric := range metricNames {
			// Older pages spell the cache metrics with "Tokens" for "TokenCount".
			if strings.Replace(tabular.Fold(name), "tokens", "tokencount", 1) == tabular.Fold(metric) {
				return counter(c), s.Stat == "" || s.Stat == "Sum"
			}
		}
	}
	return 0, false
}
