package subject

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/schema"
)

// MaxAnswer is the most that is read of one answer from an application.
const MaxAnswer = 16 << 20

// Fields are a task as a program in any language is given it.
type Fields struct {
	Task       string `json:"task"`
	Prompt     string `json:"prompt"`
	Input      int64  `json:"input"`
	DeadlineMs int64  `json:"deadlineMs"`
	Model      string `json:"model"`
	MaxTokens  int32  `json:"maxTokens"`
}

// Fields describes the task with the time that is left.
func (t Task) Fields() Fields {
	route := t.charter.Route
	left := time.Until(t.Cutoff)
	return Fields{t.ID, t.Prompt, t.InputTokens, max(left.Milliseconds(), 0), route.WireModel(), route.MaxTokens}
}

// HTTP gives tasks to an HTTP service as the charter describes.
type HTTP struct {
	Spec schema.HTTP
	Base string
	Send func(*http.Request) (*http.Response, error)
}

// ForHandler returns an HTTP that calls handler in memory. spec may be nil.
func ForHandler(handler http.Handler, spec *schema.HTTP) *HTTP {
	return &HTTP{Spec: *cmp.Or(spec, &schema.HTTP{Path: "/", Method: http.MethodPost}),
		Base: "http://subject.invalid",
		Send: func(request *http.Request) (*http.Response, error) {
			recorder := httptest.NewRecorder()
			handler.ServeHTTP(recorder, request)
			return recorder.Result(), nil
		}}
}

// KnowsIntake reports whether the service is told how much of the deadline is left.
func (h *HTTP) KnowsIntake() bool { return h.Spec.Tells("{deadlineMs}") }

// Do posts a task. A 2xx response that holds a result is a release.
func (h *HTTP) Do(ctx context.Context, task Task) (string, error) {
	fields := task.Fields()
	var body any = fields
	if h.Spec.Body != nil {
		body = fields.fillJSON(h.Spec.Body)
	}
	payload, err := json.Marshal(body)
	if err != nil {
		return "", err
	}
	path := fields.fill(h.Spec.Path, func(s string) string {
		return strings.ReplaceAll(url.QueryEscape(s), "+", "%20")
	})
	status, reply, err := h.exchange(ctx, h.Spec.Method, path, payload, &fields)
	if err != nil {
		return "", err
	}

	root, _ := fastjson.ParseBytes(reply) // nil, and so without fields, if the reply is not JSON
	at := func(path string) *fastjson.Value { return root.Get(strings.Split(path, ".")...) }
	switch {
	case h.Spec.Degraded != "" && at(h.Spec.Degraded).GetBool():
		return "", ErrDegraded
	case status/100 != 2:
		return "", &Failure{
			Reason:  string(root.GetStringBytes("reason")),
			Message: fmt.Sprintf("HTTP %d: %.300s", status, reply),
		}
	case h.Spec.Result == "":
		return string(reply), nil
	}
	switch result := at(h.Spec.Result); {
	case result == nil || result.Type() == fastjson.TypeNull:
		return "", &Failure{Message: fmt.Sprintf("HTTP %d with nothing at %q (subject.http.result): %.300s",
			status, h.Spec.Result, reply)}
	case result.Type() == fastjson.TypeString:
		return string(result.GetStringBytes()), nil
	default:
		return result.String(), nil
	}
}

// Command returns a function that posts to path, or nil if there is no path.
// It reports to failed if the service does not take the command.
func (h *HTTP) Command(ctx context.Context, path string, failed func(error)) func() {
	if path == "" {
		return nil
	}
	return func() {
		if status, _, err := h.exchange(ctx, http.MethodPost, path, nil, &Fields{}); err != nil {
			failed(fmt.Errorf("POST %s: %w", path, err))
		} else if status/100 != 2 {
			failed(fmt.Errorf("POST %s: HTTP %d", path, status))
		}
	}
}

func (h *HTTP) exchange(
	ctx context.Context, method, path string, payload []byte, fields *Fields,
) (status int, reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, h.Base+path, bytes.NewReader(payload))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range h.Spec.Headers {
		request.Header.Set(name, fields.fill(value, func(s string) string { return s }))
	}
	response, err := h.Send(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err = io.ReadAll(io.LimitReader(response.Body, MaxAnswer))
	return response.StatusCode, reply, err
}

func (f *Fields) fill(template string, escape func(string) string) string {
	if !strings.Contains(template, "{") {
		return template
	}
	return strings.NewReplacer(
		"{task}", escape(f.Task), "{prompt}", escape(f.Prompt), "{model}", escape(f.Model),
		"{input}", strconv.FormatInt(f.Input, 10),
		"{deadlineMs}", strconv.FormatInt(f.DeadlineMs, 10),
		"{maxTokens}", strconv.Itoa(int(f.MaxTokens)),
	).Replace(template)
}

// fillJSON fills the strings in a template. One that is only a number's placeholder becomes that number.
func (f *Fields) fillJSON(template any) any {
	switch template := template.(type) {
	case string:
		filled := f.fill(template, func(s string) string { return s })
		if template == "{input}" || template == "{deadlineMs}" || template == "{maxTokens}" {
			return json.Number(filled)
		}
		return filled
	case []any:
		filled := make([]any, len(template))
		for i, element := range template {
			filled[i] = f.fillJSON(element)
		}
		return filled
	case map[string]any:
		filled := make(map[string]any, len(template))
		for key, value := range template {
			filled[key] = f.fillJSON(value)
		}
		return filled
	}
	return template
}
