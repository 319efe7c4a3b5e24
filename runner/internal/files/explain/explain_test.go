package explain_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/explain"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/schema"
)

const canary = "CANARY"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// echo throttles each first send, and repeats the prompt in its errors and answers.
type echo struct{ sends int }

func (e *echo) Do(request *http.Request) (*http.Response, error) {
	time.Sleep(2 * time.Second)
	body, err := io.ReadAll(request.Body)
	said := strconv.Quote(string(body) + request.Header.Get("Authorization"))
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"X-Amzn-Requestid": {"r\x1b[2J"}}}
	text := `{"output":{"message":{"role":"assistant","content":[{"text":` + said + `}]}},"stopReason":"end_turn","usage":{"inputTokens":20,"outputTokens":6}}`
	if e.sends++; e.sends%2 == 1 {
		response.StatusCode, text = http.StatusTooManyRequests, `{"__type":"ThrottlingException","message":`+said+`}`
	}
	response.Body = io.NopCloser(strings.NewReader(text))
	return response, err
}

// work runs a production envelope with a ledger file. Call it in a bubble.
func work(t *testing.T, path string, intake time.Time, ids ...string) {
	serve(t, path, exported(t), func(e *envelope.Envelope) {
		for _, id := range ids {
			do(e, envelope.Task{ID: id, Intake: intake})
		}
	})
}

func exported(t *testing.T) envelope.Config {
	charter, err := schema.Load("../../../../scripts/scenarios/charter.cue")
	must(t, err)
	return charter.Envelope()
}

func serve(t *testing.T, path string, config envelope.Config, use func(*envelope.Envelope)) {
	file, err := ledger.OpenFile(path, ledger.FileOptions{Durable: true})
	must(t, err)
	cfg := baseline.Config()
	cfg.HTTPClient, cfg.Credentials = &echo{}, credentials.NewStaticCredentialsProvider(canary+"KEY", canary+"SECRET", canary+"TOKEN")
	e, err := envelope.New(cfg, config, envelope.Options{Ledger: file})
	must(t, err)
	use(e)
	must(t, errors.Join(e.Close(), file.Close()))
}

func do(e *envelope.Envelope, task envelope.Task) {
	task.Input, task.InputTokens = baseline.Input(canary+" prompt"), 20
	if task.Intake.IsZero() {
		task.Intake = time.Now()
	}
	_, _ = e.Do(context.Background(), task) // the ledger says how it went
}

func tell(t *testing.T, path, id string) (*explain.Explanation, string) {
	t.Helper()
	x, err := explain.Task(path, id, explain.Options{})
	must(t, err)
	var text strings.Builder
	must(t, x.Write(&text))
	return x, text.String()
}

func wantAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestSecretsStayOutAndIDsStayText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "production.log")
	ids := []string{"<script>alert(1)</script>", "a|b", "=1+1", "a\n  released", "\x1b[2J", "\u202eabc", `"},{"`}
	synctest.Test(t, func(t *testing.T) { work(t, path, time.Time{}, ids...) })
	output, err := os.ReadFile(path)
	must(t, err)
	for _, id := range ids {
		x, text := tell(t, path, id)
		wantAll(t, text, "task "+strconv.Quote(id), "2 + 1 + 6 + 2 + 1 = 12 s, before 15 s", "released from attempt 2 at 5 s")
		data, err := json.Marshal(x)
		must(t, err)
		var back explain.Explanation
		if must(t, json.Unmarshal(data, &back)); back.Task != id || len(back.Stories[0].Attempts) != 2 {
			t.Errorf("%q came back as %+v", id, back)
		}
		if strings.ContainsAny(text, "\x1b\u202e") {
			t.Errorf("a control character reached the terminal: %q", text)
		}
		output = append(append(output, text...), data...)
	}
	if bytes.Contains(output, []byte(canary)) {
		t.Errorf("a secret is in:\n%s", output)
	}
}

func TestWorkersLedgersTellOneStory(t *testing.T) {
	dir := t.TempDir()
	a, b := filepath.Join(dir, "a.log"), filepath.Join(dir, "b.log")
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour)
		intake := time.Now()
		work(t, a, intake, "t")
		// Worker a dies while writing the reply to its first send.
		data, err := os.ReadFile(a)
		must(t, err)
		must(t, os.Truncate(a, int64(bytes.Index(data, []byte(`"reply"`)))))
		work(t, b, intake, "t")
		time.Sleep(time.Hour)
		work(t, b, intake, "t")
		work(t, b, time.Time{}, "t")
	})
	x, text := tell(t, dir, "t")
	if len(x.Stories) != 2 || x.Stories[0].Disposition != "unresolved" || x.Stories[1].Disposition != "accepted" || x.Stories[0].Simulated {
		t.Errorf("want an unresolved task, and then an accepted one of the same ID:\n%s", text)
	}
	wantAll(t, text, "7 + 1 + 6 + 2 + 1 = 17 s, not before 15 s", "starts delivery 3", "its 5020 units stay held", "a.log ends in a torn line")
}

func TestRoundingNeverHidesTheDecision(t *testing.T) {
	for queued, want := range map[time.Duration]string{
		6*time.Second - 1:          "5.999999999 + 0 + 6 + 2 + 1 = 14.999999999 s, before 15 s",
		6 * time.Second:            "6 + 0 + 6 + 2 + 1 = 15 s, not before 15 s",
		1234567 * time.Microsecond: "1.235 + 0 + 6 + 2 + 1 = 10.235 s, before 15 s",
	} {
		path := filepath.Join(t.TempDir(), "ledger")
		synctest.Test(t, func(t *testing.T) { work(t, path, time.Now().Add(-queued), "t") })
		_, text := tell(t, path, "t")
		wantAll(t, text, want)
	}
}

func TestGateWithoutAllowance(t *testing.T) {
	path, config := filepath.Join(t.TempDir(), "ledger"), exported(t)
	config.Allowance.Duration = 0
	synctest.Test(t, func(t *testing.T) {
		serve(t, path, config, func(e *envelope.Envelope) {
			do(e, envelope.Task{ID: "t", Intake: time.Now().Add(-9 * time.Second)})
		})
	})
	_, text := tell(t, path, "t")
	wantAll(t, text, "9 + 0 + 0 + 2 + 1 = 12 s, before 15 s", "11 + 1 + 0 + 2 + 1 = 15 s, not before 15 s")
}

func TestOfflineTaskIsToldByItsOwnDeadline(t *testing.T) {
	path, config := filepath.Join(t.TempDir(), "ledger"), exported(t)
	config.OfflineDeadline.Duration = time.Hour
	synctest.Test(t, func(t *testing.T) {
		serve(t, path, config, func(e *envelope.Envelope) {
			batch := envelope.Task{ID: "batch", Intake: time.Now().Add(-100 * time.Second), Offline: true}
			do(e, batch)
			time.Sleep(10 * time.Minute)
			do(e, envelope.Task{ID: "chat"})
			do(e, batch)
		})
	})
	_, text := tell(t, path, "batch")
	wantAll(t, text, "deadline 3600 s", "100 + 0 + 6 + 2 + 1 = 109 s, before 3600 s", "before the cutoff at 3600 s", "delivery 2")
	_, text = tell(t, path, "chat")
	wantAll(t, text, "deadline 15 s", "before the cutoff at 15 s")
}

func TestTaskThatSpansARotation(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open ledger cannot be renamed")
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "worker.jsonl")
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour)
		time.AfterFunc(4*time.Second, func() { _ = os.Rename(path, path+".1") }) // the story shows it
		work(t, path, time.Time{}, "t")
	})
	_, text := tell(t, dir, "t")
	wantAll(t, text, ": accepted", "worker.jsonl.1] attempt 2 is sent", "worker.jsonl] attempt 2 gets end_turn")
	_, text = tell(t, path, "t")
	wantAll(t, text, "released from attempt 2 at 5 s", "add the other pieces")
}
