package tabular_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

func spec() tabular.Spec {
	return tabular.Spec{DecimalOption: "--decimal", Fields: []tabular.Field{
		{What: "the latency", Option: "--latency", Names: []string{"latency_ms", "metrics.latencyMs"}, Fallbacks: []string{"took"}, Required: true},
		{What: "the tokens", Option: "--tokens", Names: []string{"tokens"}, Required: true},
	}}
}

// read gives "line:latency/tokens" for each record, or the error.
func read(src io.Reader, spec tabular.Spec) string {
	r, err := tabular.NewReader("f", src, spec)
	if err != nil {
		return err.Error()
	}
	var got []string
	for r.Next() {
		whole, fraction, err := r.Digits(0)
		if err != nil {
			return err.Error()
		}
		tokens, err := r.Count(1, 1e7)
		if err != nil {
			return err.Error()
		}
		got = append(got, fmt.Sprintf("%d:%s.%s/%d", r.Line(), whole, fraction, tokens))
	}
	if err := r.Err(); err != nil {
		return err.Error()
	}
	return strings.Join(got, " ")
}

const probe = "Permissions are correctly set for Amazon Bedrock logs."

// results is the output of get-query-results, up to its last members.
var results = fmt.Sprintf(`{"results":[[{"field":"@message","value":%q},{"field":"@ptr","value":"x"}]],`, record)

func zip(t *testing.T, text string) string {
	t.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	if _, err := io.WriteString(w, text); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

const (
	clean  = "latency_ms,tokens\n1.5,2000\n30,4\n"
	record = `{"latency_ms":1.5,"tokens":2000}`
)

func TestOrdinaryFiles(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	const both = "2:1.5/2000 3:30./4"
	for name, c := range map[string]struct{ file, want string }{
		"clean":           {clean, both},
		"BOM":             {"\ufeff" + clean, both},
		"UTF-16":          {utf16, both},
		"gzip":            {zip(t, utf16), both},
		"CRLF":            {strings.ReplaceAll(clean, "\n", "\r\n"), both},
		"CR":              {strings.ReplaceAll(clean, "\n", "\r"), both},
		"tabs":            {"x\tlatency_ms\ttokens\n\t1.5\t2000\n\t30\t4", both},
		"semicolons":      {"Latency (ms);TOKENS;\n1,5;2 000;\n30;4,0\n;;\n", both},
		"spaced quotes":   {"\"latency_ms\", \"tokens\"\n\"1.50\", \"2,000\"\n3e1, 4\n", both},
		"title":           {"A \"title, 2024\n\nsep=,\n" + clean, "5:1.5/2000 6:30./4"},
		"empty rows":      {"latency_ms,tokens\n\n  \n,\n30,4\n", "5:30./4"},
		"quoted newline":  {"p,latency_ms,tokens\n\"a\nb\",1,2\nc,3,4\n", "2:1./2 4:3./4"},
		"learnt mark":     {"latency_ms;tokens\n0,5;1\n1.234;1\n1,234;1\n", "2:0.5/1 3:1234./1 4:1.234/1"},
		"both marks":      {"latency_ms;tokens\n1.234,5;1.000.000\n", "2:1234.5/1000000"},
		"fallback":        {"took,tokens\n1,2\n", "2:1./2"},
		"name first":      {"took,latency_ms,tokens\n9,1,2\n", "2:1./2"},
		"lines":           {record + "\n\n" + record, "1:1.5/2000 3:1.5/2000"},
		"joined gzip":     {zip(t, record) + zip(t, record), "1:1.5/2000 1:1.5/2000"},
		"array":           {"[\n {\n \"tokens\": \"4\", \"p\": \"}\\\"\\\\\",\n \"metrics\": {\"latencyMs\": 1.234}\n },\n {\"tokens\":1,\"metrics.latencyMs\":2}]", "2:1.234/4 6:2./1"},
		"Insights CSV":    {"\ufeff@timestamp,@message\nx,\"" + strings.ReplaceAll(record, `"`, `""`) + "\"\n", "2:1.5/2000"},
		"Insights object": {`[{"@message":` + record + `}]`, "1:1.5/2000"},
		"log event":       {fmt.Sprintf(`[{"message":%q}]`, record), "1:1.5/2000"},
		"pages of events": {fmt.Sprintf("{\"events\":[\n{\"timestamp\":1,\n\"message\":%q}],\"nextToken\":\"x\"}\n{\"events\":[{\"message\":%[1]q}]}", record), "2:1.5/2000 4:1.5/2000"},
		"query results":   {results + `"statistics":{"recordsMatched":1.0},"status":"Complete"}`, "1:1.5/2000"},
		"subscription":    {fmt.Sprintf(`{"messageType":"CONTROL_MESSAGE","logEvents":[{"message":"hello"}]}{"messageType":"DATA_MESSAGE","subscriptionFilters":["a"],"logEvents":[{"message":%q}]}`, record), "1:1.5/2000"},
		"export to S3":    {"2024-01-01T00:00:00.000Z " + probe + "\n2024-01-01T00:00:01.000Z " + record + "\n", "2:1.5/2000"},
		"Bedrock's probe": {fmt.Sprintf(`[{"message":%q},{"message":%q}]`, probe, record), "1:1.5/2000"},
		"own events":      {`{"events":[{"name":"a"}],"latency_ms":1,"tokens":2}`, "1:1./2"},
		"own message":     {`{"latency_ms":1,"tokens":2,"message":{"tokens":9}}`, "1:1./2"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, src := range []io.Reader{strings.NewReader(c.file), iotest.OneByteReader(strings.NewReader(c.file))} {
				if got := read(src, spec()); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	const header, prompt = "latency_ms,tokens\n", "a prompt that is far too long to be any sort of number"
	long := zip(t, header+strings.Repeat("1,2\n", 50_000))
	for _, c := range []struct{ file, want string }{
		{" \n", "f: the file is empty"},
		{"PK\x03\x04\x00\x00", "not CSV or JSON text"},
		{long[:len(long)-4], "gzip data is cut short"},
		{"title\nms,tokens\n1,2\n", `f:2: found no column for the latency among "ms", "tokens": set --latency`},
		{"latency_ms,Latency MS,tokens\n", `f:1: both "latency_ms" and "Latency MS" could hold the latency: set --latency`},
		{`{"latency_ms":1,"tokens":1,"tokens":2}`, `f:1: two columns are called "tokens"`},
		{"1,2\n" + clean, "f:1: this row of numbers stands above the header on line 2"},
		{clean + clean, "f:4: the header appears again"},
		{header + "1,2,000\n", "f:2: the row has 3 cells but the header has 2"},
		{"latency_ms,tokens,\n1,2,000\n", "f:2: the row has 3 cells but the header has 2"},
		{header + "1\n", "f:2: the row that starts with \"1\" has 1 of"},
		{header + "1,2\n\"1,2\n3,4\n", "f:3: extraneous or missing \""},
		{header + "1,\n", `f:2: column "tokens" has no value`},
		{header + "1,-2\n", `f:2: "-2" in column "tokens" is negative`},
		{header + "NaN,2\n", `"NaN" in column "latency_ms" is not a number`},
		{header + "1,2.5\n", "not a whole number"},
		{header + "1,99999999999999999999\n", "past the limit of 10000000"},
		{header + "1,4.000\n", `"4.000" in column "tokens" may have a decimal mark or a thousands mark: set --decimal`},
		{header + "\"1,234\",4\n", "set --decimal"},
		{"latency_ms;tokens\n1.234;4\n", "set --decimal"},
		{"latency_ms\ttokens\n1.234\t4\n1.234.567\t4\n", `f:3: "1.234.567" in column "latency_ms" is not a number with "." as its decimal mark`},
		{header + "1," + prompt + "\n", "a text of 54 bytes in column"},
		{record + "\n" + `{"took":1,"tokens":2}`, `f:2: the latency is in "took" here but in "latency_ms" above`},
		{record + "\n" + `{"p":"` + prompt + "\n" + record, "f:2: a JSON string is not closed"},
		{record + "\n" + `{"p" "` + prompt + `"}`, "f:2: the record is not valid JSON"},
		{record + "\n{\"tokens\":1\n" + record, "f:2: the JSON record is not closed"},
		{"[" + record + ",", "the JSON array is not closed"},
		{record + "\n# note\n", "f:2: want a JSON object"},
		{fmt.Sprintf(`{"events":[{"timestamp":1,"message":%q}`, record), "f:1: the CloudWatch Logs export is cut short"},
		{fmt.Sprintf(`{"events":[{"timestamp":1,"message":%q}],"nextToken":"x"}`, record), "ends with a nextToken"},
		{results + `"status":"Running"}`, `the query's status is "Running"`},
		{results + `"statistics":{"recordsMatched":2.0},"status":"Complete"}`, "matched 2 records and returned 1"},
		{"INFO " + record, "f:1: text stands before the JSON records"},
		{`{"@message":"{\"tokens\":"}`, "the nested message is not valid JSON"},
		{`{"a":[` + strings.Repeat("0,", 250_001) + "0]}", "f:1: the record is past the limit of 250000 commas"},
		{strings.Repeat(`{"a":`, 400) + "1" + strings.Repeat("}", 400), "nested more than 300 deep"},
	} {
		if got := read(strings.NewReader(c.file), spec()); !strings.Contains(got, c.want) || strings.Contains(got, prompt) {
			t.Errorf("%.80q: got %.200s, want %s", c.file, got, c.want)
		}
	}
}

func TestOptions(t *testing.T) {
	s := spec()
	s.Decimal = ","
	s.Fields[0].Column = "@took"
	if got, want := read(strings.NewReader("took;@took;tokens\n9;1,234;4.000\n"), s), "2:1.234/4000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	s = spec()
	s.Fields = append(s.Fields, tabular.Field{Option: "--extra", Column: "typo"})
	for _, file := range []string{clean, record} {
		if got, want := read(strings.NewReader(file), s), `no column is called "typo", as --extra says`; !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestEndlessRecordIsRefused(t *testing.T) {
	for start, filler := range map[string]endless{clean: '1', clean + `"`: '\n', clean + "\n": '\n', record: ' ', `{"p":"`: 'x'} {
		if got := read(io.MultiReader(strings.NewReader(start), filler), spec()); !strings.Contains(got, "limit of 4 MiB") {
			t.Errorf("%q and then %q without end: got %.200s", start, filler, got)
		}
	}
}

func TestLongRecordsWithinTheLimit(t *testing.T) {
	prompt := strings.Repeat(`\"x`, tabular.MaxRecordBytes/3-20)
	line := `{"p":"` + prompt + `","latency_ms":1,"tokens":2}` + "\n"
	if got, want := read(strings.NewReader(line+line), spec()), "1:1./2 2:1./2"; got != want {
		t.Errorf("got %.200s, want %s", got, want)
	}
}
