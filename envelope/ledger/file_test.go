package ledger_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

const header = `{"format":"cutoff-ledger","version":2}` + "\n"

func encode(t testing.TB, events ...ledger.Event) []byte {
	t.Helper()
	var file bytes.Buffer
	writer := ledger.NewWriter(&file)
	for _, e := range events {
		must(t, writer.Append(e))
	}
	return file.Bytes()
}

func decode(data []byte) (events []ledger.Event, torn bool, err error) {
	torn, err = ledger.Read("f", bytes.NewReader(data), func(e *ledger.Event) error {
		events = append(events, *e)
		return nil
	})
	return events, torn, err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fill reaches every field by reflection, so that one added to Event must be added to the codec.
func fill(v reflect.Value, random *rand.Rand) {
	texts := []string{"", "t1", "<script>", "a|b", "=1+1", `"}\`, "a\nb\x1b\u2028", "日本", `,"sum":"00000000"}`, header}
	switch v.Kind() {
	case reflect.Pointer:
		if random.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), random)
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			v.Set(reflect.ValueOf(time.Unix(random.Int64N(1<<33), random.Int64N(2)*random.Int64N(1e9)).UTC()))
			return
		}
		for i := range v.NumField() {
			fill(v.Field(i), random)
		}
	case reflect.String:
		v.SetString(texts[random.IntN(len(texts))])
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Int64:
		v.SetInt(random.Int64() * (random.Int64N(3) - 1))
	default:
		v.SetInt(int64(random.Int32()) * random.Int64N(2))
	}
}

func TestEventsAreOrdinaryJSONAndReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	events := make([]ledger.Event, 2000)
	for i := range events {
		fill(reflect.ValueOf(&events[i]).Elem(), random)
		events[i].Kind = ledger.Stop
	}
	data := encode(t, events...)
	sum := regexp.MustCompile(`,"sum":"[0-9a-f]{8}"}$`)
	for i, line := range strings.Split(string(data), "\n")[1 : len(events)+1] {
		if want, _ := json.Marshal(events[i]); sum.ReplaceAllString(line, "}") != string(want) {
			t.Fatalf("wrote %s\nwant  %s", line, want)
		}
	}
	if got, torn, err := decode(data); err != nil || torn || !reflect.DeepEqual(got, events) {
		t.Fatalf("read back %d other events, torn %t, error %v", len(got), torn, err)
	}
}

func sample() []ledger.Event {
	w := newWorker()
	w.accept("<a>", 0)
	return w.close(20)
}

func TestEveryChangedByteIsRefusedWithItsLine(t *testing.T) {
	data := encode(t, sample()...)
	for i := range len(data) - 1 {
		damaged := slices.Clone(data)
		damaged[i] ^= 1
		want := fmt.Sprintf("f:%d: ", 1+bytes.Count(data[:i], []byte("\n")))
		if _, _, err := decode(damaged); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Fatalf("byte %d changed: got %v, want an error at %s", i, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	lines := strings.SplitAfter(string(encode(t, sample()...)), "\n")
	for name, c := range map[string]struct{ file, want string }{
		"lost line":     {lines[0] + lines[1] + lines[3], "f:3: damaged"},
		"repeated line": {lines[0] + lines[1] + lines[1], "f:3: damaged"},
		"torn middle":   {lines[0] + lines[1][:30] + "\n" + lines[2], "f:2: damaged"},
		"later version": {lines[0] + lines[1] + strings.Replace(header, "2", "3", 1), `f:3: ledger version "3" is unknown`},
		"no header":     {lines[1], "f:1: not a ledger"},
		"other text":    {"notes", "f:1: not a ledger"},
		"long line":     {header + strings.Repeat("x", 1<<20), "f:2: the line is longer"},
		"unknown field": {sealed(`{"kind":"stop","time":"2026-01-01T00:00:00Z","extra":1`), "f:2: damaged"},
		"unknown kind":  {sealed(`{"kind":"pause","time":"2026-01-01T00:00:00Z"`), "f:2: damaged"},
	} {
		if _, _, err := decode([]byte(c.file)); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

// sealed makes a ledger of one event, with the checksum as documented.
func sealed(event string) string {
	return fmt.Sprintf("%s%s,\"sum\":\"%08x\"}\n", header, event, crc32.Checksum([]byte(event), crc32.MakeTable(crc32.Castagnoli)))
}

func FuzzEvent(f *testing.F) {
	for _, line := range strings.Split(string(encode(f, sample()...)), "\n") {
		event, _, _ := strings.Cut(line, `,"sum"`)
		f.Add(event)
	}
	f.Fuzz(func(t *testing.T, event string) {
		events, _, err := decode([]byte(sealed(event)))
		var want ledger.Event
		if err == nil && len(events) == 1 && json.Unmarshal([]byte(event+"}"), &want) == nil && !reflect.DeepEqual(events[0], want) {
			t.Fatalf("got %+v, but encoding/json gives %+v", events[0], want)
		}
	})
}

func TestWindowsLineEndsAndMark(t *testing.T) {
	data := "\ufeff" + strings.ReplaceAll(string(encode(t, sample()...)), "\n", "\r\n") + "\r\n"
	if got, torn, err := decode([]byte(data)); err != nil || torn || !reflect.DeepEqual(got, sample()) {
		t.Fatalf("got %d events, torn %t, error %v", len(got), torn, err)
	}
}

func TestACutAtAnyByteLosesOneLineAndReopens(t *testing.T) {
	events, path := sample()[:3], filepath.Join(t.TempDir(), "ledger")
	data := encode(t, events...)
	for n := range len(data) {
		whole := max(bytes.Count(data[:n+1], []byte("\n"))-1, 0)
		wantTorn := n == 0 || data[n] != '\n' && data[n-1] != '\n'
		if got, torn, err := decode(data[:n]); err != nil || len(got) != whole || torn != wantTorn {
			t.Fatalf("cut at %d: got %d events, torn %t, error %v; want %d, torn %t", n, len(got), torn, err, whole, wantTorn)
		}
		must(t, os.WriteFile(path, data[:n], 0o600))
		file, err := ledger.OpenFile(path, ledger.FileOptions{})
		must(t, err)
		must(t, errors.Join(file.Append(events[0]), file.Close()))
		reopened, err := os.ReadFile(path)
		must(t, err)
		if got, torn, err := decode(reopened); err != nil || torn || !reflect.DeepEqual(got, append(events[:whole:whole], events[0])) {
			t.Fatalf("cut at %d and reopened: got %d events, torn %t, error %v", n, len(got), torn, err)
		}
	}
}

func TestOpenFileLeavesOtherFilesAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	for _, text := range []string{"notes", "a\nb", strings.Replace(header, "2", "3", 1) + `{"ki`} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := ledger.OpenFile(path, ledger.FileOptions{})
		if after, _ := os.ReadFile(path); err == nil || string(after) != text {
			t.Errorf("%q became %q, with error %v", text, after, err)
		}
	}
}

func TestDurableAppendsFromManyGoroutines(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	file, err := ledger.OpenFile(path, ledger.FileOptions{Durable: true})
	must(t, err)
	if _, err := ledger.OpenFile(path, ledger.FileOptions{}); !errors.Is(err, ledger.ErrInUse) {
		t.Errorf("a second writer got %v", err)
	}
	var workers sync.WaitGroup
	for range 16 {
		workers.Go(func() {
			for _, e := range sample() {
				if err := file.Append(e); err != nil {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
	data, err := os.ReadFile(path)
	must(t, errors.Join(err, file.Close()))
	if got, _, err := decode(data); err != nil || len(got) != 16*len(sample()) {
		t.Errorf("got %d events, error %v", len(got), err)
	}
	if file.Append(sample()[0]) == nil {
		t.Error("a closed file took an event")
	}
}

type failsOnce struct{ writes int }

func (f *failsOnce) Write(p []byte) (int, error) {
	if f.writes++; f.writes == 2 {
		return 1, errors.New("disk full")
	}
	return len(p), nil
}

func TestWriterRefusals(t *testing.T) {
	out := &failsOnce{}
	writer := ledger.NewWriter(out)
	long := ledger.Event{Kind: ledger.Start, Time: epoch, Task: strings.Repeat("x", 1<<16)}
	for i, e := range []ledger.Event{{Kind: ledger.Stop}, {Kind: ledger.Dispatch, Time: epoch}, long, sample()[0], sample()[0]} {
		if writer.Append(e) == nil {
			t.Errorf("event %d was taken", i)
		}
	}
	if out.writes != 2 {
		t.Errorf("got %d writes, want the header and the one that failed", out.writes)
	}
}
