package trace_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/runner/internal/files/trace"
)

type options = trace.Options

func show(t *trace.Trace) string {
	var rows []string
	for r := range t.All() {
		rows = append(rows, strings.TrimSpace(fmt.Sprintf("%v %d/%d/%d/%d %s", r.At, r.Input, r.Output, r.CacheRead, r.CacheWrite, r.Name)))
	}
	return strings.Join(rows, "; ")
}

func mustRead(t testing.TB, file string, o options) *trace.Trace {
	t.Helper()
	got, err := trace.Read("f", strings.NewReader(file), o)
	if err != nil {
		t.Fatalf("%.200q: %v", file, err)
	}
	return got
}

// timed is a trace with the given time column.
func timed(column string, times ...string) string {
	return column + ",input,output\n\"" + strings.Join(times, "\",1,2\n\"") + "\",1,2\n"
}

func logged(second int, model, rest string) string {
	return fmt.Sprintf(`{"schemaType":"ModelInvocationLog","timestamp":"2025-06-18T19:18:%02dZ","modelId":%q,%s}`+"\n", second, model, rest)
}

const (
	mooncake  = `{"timestamp":0,"input_length":10,"output_length":2,"hash_ids":[0,1]}` + "\n"
	answered  = `"input":{"inputBodyJson":{"input_tokens":9,"text":"secret"},"inputTokenCount":10},"output":{"outputTokenCount":2}`
	throttled = `"errorCode":"ThrottlingException","input":{}`
)

var readable = map[string]struct {
	file    string
	options options
	want    string
}{
	"Azure": {
		file: "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 23:59:59.9000001,40,1\r\n2023-11-17 00:00:01.0000000,30,8\r\n",
		want: "0s 40/1/0/0; 1.0999999s 30/8/0/0",
	},
	"Mooncake": {
		file: mooncake + `{"timestamp":1500,"input_length":20,"output_length":3,"hash_ids":[]}`,
		want: "0s 10/2/0/0; 1.5s 20/3/0/0",
	},
	"Bailian": {
		file: `{"chat_id":1,"parent_chat_id":-1,"timestamp":0,"input_length":10,"output_length":2,"hash_ids":[]}
			{"chat_id":2,"parent_chat_id":1,"timestamp":61.114,"input_length":20,"output_length":3,"hash_ids":[]}`,
		want: "0s 10/2/0/0; 1m1.114s 20/3/0/0",
	},
	"BurstGPT": {
		file: "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n5,A,40,1,41,API log\n45,B,30,2,32,API log\n",
		want: "0s 40/1/0/0; 40s 30/2/0/0",
	},
	"cache counts in a log, lifted or not": {
		file: logged(1, "m", `"input":{"inputTokenCount":1,"cacheReadInputTokenCount":3,"cacheWriteInputTokenCount":4},"output":{"outputTokenCount":2}`) +
			logged(2, "m", `"input":{"inputTokenCount":1},"output":{"outputTokenCount":2,"outputBodyJson":{"usage":{"cacheReadInputTokens":5,"cacheWriteInputTokens":6}}}`) +
			logged(3, "m", `"input":{"inputTokenCount":1},"output":{"outputTokenCount":2,"outputBodyJson":{"usage":{"cache_creation_input_tokens":7}}}`),
		want: "0s 1/2/3/4; 1s 1/2/5/6; 2s 1/2/0/7",
	},
	"Logs Insights takes the record's time": {
		file: "\ufeff@timestamp,@message\n" + insights("2025-06-18 19:30:00.000", logged(9, "m", answered)) + insights("2025-06-18 19:30:00.000", logged(2, "m", answered)),
		want: "0s 10/2/0/0; 7s 10/2/0/0",
	},
	"Logs Insights columns": {
		file: "@timestamp,input.inputTokenCount,output.outputTokenCount\n2025-06-18 19:30:02.500,1,2\n2025-06-18 19:30:00.000,3,4\n",
		want: "0s 3/4/0/0; 2.5s 1/2/0/0",
	},
	"one model, by ID or ARN": {
		file:    logged(0, "embed", `"input":{"inputTokenCount":5}`) + logged(1, "us.m:0", answered) + logged(4, "arn:aws:bedrock:r:1:inference-profile/us.m:0", answered),
		options: options{Model: "us.m:0"}, want: "0s 10/2/0/0; 3s 10/2/0/0",
	},
	"every model":    {file: logged(0, "a", answered) + logged(1, "b", answered), options: options{Model: "*"}, want: "0s 10/2/0/0; 1s 10/2/0/0"},
	"failed skipped": {file: logged(0, "m", throttled) + logged(1, "m", answered), options: options{Failed: "skip"}, want: "0s 10/2/0/0"},
	"failed replayed": {
		file:    logged(0, "m", throttled) + logged(1, "m", answered) + logged(2, "m", `"input":{"inputTokenCount":30},"output":{"outputTokenCount":5}`),
		options: options{Failed: "replay"}, want: "0s 20/4/0/0; 1s 10/2/0/0; 2s 30/5/0/0",
	},
	"own columns": {
		file:    "when;q;a;r;w;team\n2;1;2;3;4;chat\n0,5;5;6;;;\n",
		options: options{TimeUnit: "m", Columns: trace.Columns{Time: "When", Input: "q", Output: "a", CacheRead: "r", CacheWrite: "w", Name: "team"}},
		want:    "0s 5/6/0/0; 1m30s 1/2/3/4 chat",
	},
	"prompts beside counts": {
		file: `{"created":1700000000,"input":"secret","output":"secret","usage":{"prompt_tokens":1,"completion_tokens":2}}`,
		want: "0s 1/2/0/0",
	},
}

func insights(at, record string) string {
	return at + `,"` + strings.ReplaceAll(strings.TrimSpace(record), `"`, `""`) + "\"\n"
}

func TestFormats(t *testing.T) {
	for name, c := range readable {
		t.Run(name, func(t *testing.T) {
			got := mustRead(t, c.file, c.options)
			if show(got) != c.want {
				t.Errorf("got %s, want %s", show(got), c.want)
			}
			if strings.Contains(fmt.Sprint(got.Notes(), got.Names()), "secret") {
				t.Error("a prompt was kept")
			}
		})
	}
}

func TestTimes(t *testing.T) {
	for _, c := range []struct {
		file    string
		options options
		want    string
	}{
		{file: timed("time_ms", "5", "1505"), want: "1.5s"},
		{file: timed("Arrival time (s)", "0", "1.5"), want: "1.5s"},
		{file: timed("timestampUs", "0", "1500"), want: "1.5ms"},
		{file: timed("time", "1700000000", "1700000001.000000001"), want: "1.000000001s"},
		{file: timed("time", "1.7e12", "1700000001500"), want: "1.5s"},
		{file: timed("time", "1700000000000000001", "1700000000000000003"), want: "2ns"},
		{file: timed("time_ms", "0", "2"), options: options{TimeUnit: "s"}, want: "2s"},
		{file: timed("time", "45246.5", "45246.75"), options: options{TimeUnit: "d"}, want: "6h0m0s"},
		{file: timed("time", "2024-03-10T01:59:00-05:00", "2024-03-10 03:00:00-0400"), want: "1m0s"},
		{file: timed("time", "2024-03-10 10:00:00 UTC", "2024-03-10 12:00:01+02"), want: "1s"},
		{file: timed("time", "31/01/2024 23:59", "01/02/2024 00:01"), want: "2m0s"},
		{file: timed("time", "1/31/2024 11:59:00 PM", "2/1/2024 12:01:00 AM"), want: "2m0s"},
		{file: timed("time", "31.01.2024 10:00:00,5", "31.01.2024 10:00:02"), want: "1.5s"},
		{file: timed("time", "31 Jan 2024 10:00:00", "2024/01/31 10:00:02"), want: "2s"},
		{file: timed("time", "01/02/24 10:00", "02/02/24 10:00"), options: options{TimeFormat: "day-first"}, want: "24h0m0s"},
		{file: timed("time", "01/02/2024 10:00", "02/02/2024 10:00"), options: options{TimeFormat: "month-first"}, want: "744h0m0s"},
		{file: timed("time", "20240131235959", "20240201000001"), options: options{TimeFormat: "%Y%m%d%H%M%S"}, want: "2s"},
	} {
		if got := mustRead(t, c.file, c.options).Duration().String(); got != c.want {
			t.Errorf("%q: got %s, want %s", c.file, got, c.want)
		}
	}
}

var refused = []struct {
	file    string
	options options
	want    string
}{
	{file: "time,input,output\n", want: "f: the trace has no rows"},
	{file: timed("timestamps", "5"), want: `f:2: "5" in column "timestamps" is a time with no unit: set workload.trace.timeUnit`},
	{file: `{"timestamp":0,"input_length":1,"output_length":2}`, want: "Mooncake counts in ms and Qwen Bailian in s"},
	{file: mooncake + strings.Replace(mooncake, ":0,", ":61.114,", 1), want: `f:2: "61.114" in column "timestamp" is a time with no unit`},
	{file: "start_time,timestamp,input,output\n", want: "could hold the arrival time: set workload.trace.columns.time"},
	{file: "time,prompt_tokens,input_tokens,output\n2024-01-01 00:00:00,1,2,3\n", want: "set workload.trace.columns.input"},
	{file: `{"time_s":1,"q":1,"output":2}`, want: `f:1: found no column for the input tokens among "time_s", "q", "output"`},
	{file: timed("time", "01/02/2024 10:00"), want: `f:2: "01/02/2024 10:00" in column "time" may have the day or the month first: set workload.trace.timeFormat`},
	{file: timed("time", "24-01-31 10:00"), want: "two-digit year"},
	{file: timed("time", "13/01/2024 10:00", "01/14/2024 10:00"), want: `f:3: "01/14/2024 10:00" in column "time" is not a day-first date`},
	{file: timed("time", "2024-01-31"), want: "with a time of day"},
	{file: timed("time", "17:04.0"), want: "neither a number nor a date"},
	{file: timed("time", "2024-01-31 10:00:00 CST"), want: "neither a number nor a date"},
	{file: timed("time", "2024-01-31 10:00:00", "2024-01-31 10:00:00Z"), want: "only one of them states a time zone"},
	{file: timed("time", "2024-01-31 10:00:00", "Total"), want: `f:3: "Total"`},
	{file: timed("time", "1.70001E+12", "1.70002E+12"), want: "a spreadsheet has rounded them"},
	{file: timed("time", "1700000000", "1700000000000"), want: "past the limit of 400 days"},
	{file: timed("time", "2024-01-31 10:00:00", "0001-01-01 00:00:00"), want: "past the limit of 400 days"},
	{file: "time_s,input,output\n0,10000001,1\n", want: "past the limit of 10000000"},
	{file: "time_s,input,output,slice\n0,1,1,caf\xe9\n", want: "is not UTF-8"},
	{file: "time_s,input,output,slice\n0,1,1," + strings.Repeat("secret ", 20), want: "is not a label"},
	{file: logged(0, "a", answered) + logged(1, "b", answered), want: `f:2: the trace has calls to both "a" and "b": set workload.trace.model`},
	{file: logged(0, "m-2", answered), options: options{Model: "m"}, want: `no row is for "m"`},
	{file: mooncake, options: options{Model: "m"}, want: "names no model"},
	{file: logged(0, "m", throttled), want: "set workload.trace.failed"},
	{file: logged(0, "m", throttled), options: options{Failed: "replay"}, want: "all 1 calls failed"},
	{file: mooncake, options: options{Failed: "drop"}, want: `failed is "drop"`},
	{file: mooncake, options: options{TimeUnit: "sec"}, want: `timeUnit is "sec"`},
	{file: mooncake, options: options{TimeFormat: "%H:%M:%S"}, want: "a full date and time"},
	{file: mooncake, options: options{TimeFormat: "%Y-%m-%d %I:%M"}, want: "a full date and time"},
}

func TestRefusals(t *testing.T) {
	for _, c := range refused {
		_, err := trace.Read("f", strings.NewReader(c.file), c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.100q: got %v, want %s", c.file, err, c.want)
		}
	}
}

func TestNotes(t *testing.T) {
	got := mustRead(t, "ts,input,output,cache_hits,model,errorCode\n1700000000,1,2,3,a,\n1700000060,1,2,3,a,\n1700000061,1,2,3,b,\n1700000062,,,,a,429\n",
		options{Model: "a", Failed: "skip"})
	want := []string{
		`arrivals are from "ts", in seconds (a Unix time, by its size); input tokens are from "input" and output tokens from "output"`,
		"times are whole minutes, so the rows of one minute arrive together",
		`rows for other models are left out: 1, the first for "b"`,
		"failed calls are left out: 1",
		`column "cache_hits" is not used: if it counts cached tokens, set workload.trace.columns.cacheRead or workload.trace.columns.cacheWrite`,
	}
	if diff := cmp.Diff(want, got.Notes()); diff != "" {
		t.Error(diff)
	}
}

func TestTiesKeepFileOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var file strings.Builder
	file.WriteString("time_s,input,output\n")
	want := make([]trace.Row, 5000)
	for i := range want {
		second := random.IntN(40)
		fmt.Fprintf(&file, "%d,%d,1\n", second+100, i)
		want[i] = trace.Row{At: time.Duration(second) * time.Second, Input: i, Output: 1}
	}
	slices.SortStableFunc(want, func(a, b trace.Row) int { return int((a.At - b.At).Seconds()) })
	if !slices.Equal(slices.Collect(mustRead(t, file.String(), options{}).All()), want) {
		t.Error("rows differ from a stable sort of the file")
	}
}

type repeated struct {
	row string
	at  int
}

func (r *repeated) Read(p []byte) (int, error) {
	n := copy(p, r.row[r.at:])
	r.at = (r.at + n) % len(r.row)
	return n, nil
}

func TestRowAndSliceLimits(t *testing.T) {
	var file strings.Builder
	file.WriteString("time_s,input,output,slice\n")
	for i := range trace.MaxSlices + 1 {
		fmt.Fprintf(&file, "0,1,1,s%d\n", i)
	}
	if _, err := trace.Read("f", strings.NewReader(file.String()), options{}); err == nil || !strings.Contains(err.Error(), "f:1002: \"s1000\"") {
		t.Errorf("got %v, want the slice limit", err)
	}
	if testing.Short() {
		t.Skip("the row limit takes seconds to reach")
	}
	// Rows for another model count too, and take no memory.
	endless := io.MultiReader(strings.NewReader("time_s,input,output,model\n"), &repeated{row: strings.Repeat("0,1,1,a\n", 4096)})
	if _, err := trace.Read("f", endless, options{Model: "b"}); err == nil || !strings.Contains(err.Error(), "limit of 10000000 rows") {
		t.Errorf("got %v, want the row limit", err)
	}
}

// The totals were worked out apart from this package, with Python's csv and json.
func TestPublicSamples(t *testing.T) {
	dir := os.Getenv("CUTOFF_SAMPLES")
	if dir == "" {
		t.Skip("CUTOFF_SAMPLES is not set")
	}
	for file, want := range map[string]string{
		"AzureLLMInferenceTrace_code.csv":        "8819 rows, 57m15.948056s, 18059974 in, 245896 out",
		"mooncake_conversation_first10min.jsonl": "1750 rows, 9m57s, 24486514 in, 619615 out",
		"invocation_log_s3_invokemodel.jsonl":    "2 rows, 5s, 4380 in, 377 out",
	} {
		read, err := trace.ReadFile(filepath.Join(dir, file), options{})
		if err != nil {
			t.Fatal(err)
		}
		input, output := 0, 0
		for row := range read.All() {
			input, output = input+row.Input, output+row.Output
		}
		if got := fmt.Sprintf("%d rows, %v, %d in, %d out", read.Len(), read.Duration(), input, output); got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range readable {
		f.Add(c.file, c.options.TimeUnit, c.options.TimeFormat)
	}
	for _, c := range refused {
		f.Add(c.file, c.options.TimeUnit, c.options.TimeFormat)
	}
	f.Fuzz(func(t *testing.T, file, unit, format string) {
		o := options{TimeUnit: unit, TimeFormat: format, Failed: "replay"}
		got, err := trace.Read("f", strings.NewReader(file), o)
		if err != nil {
			if text := err.Error(); !strings.HasPrefix(text, "f:") && !strings.HasPrefix(text, "workload.trace.") {
				t.Fatalf("the message names neither file nor option: %s", text)
			}
			return
		}
		var last time.Duration
		for r := range got.All() {
			if r.At < last || r.At > trace.MaxDuration || min(r.Input, r.Output, r.CacheRead, r.CacheWrite) < 0 || max(r.Input, r.Output, r.CacheRead, r.CacheWrite) > trace.MaxTokens {
				t.Fatalf("row %+v after %v", r, last)
			}
			last = r.At
		}
		// Other line ends must not change a text file's result.
		if !strings.ContainsAny(file, "\r\x00") && file[0] != 0x1f && file[0] < 0xfe {
			if again := mustRead(t, strings.ReplaceAll(file, "\n", "\r\n"), o); show(again) != show(got) {
				t.Fatalf("with CRLF got %s, want %s", show(again), show(got))
			}
		}
	})
}
