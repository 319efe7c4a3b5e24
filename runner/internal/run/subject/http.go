package subject

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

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
	// Send reaches the service, unless that is a handler in memory.
	Send    func(*http.Request) (*http.Response, error)
	handler http.Handler
}

// ForHandler returns an HTTP that calls handler in memory. spec may be nil.
func ForHandler(handler http.Handler, spec *schema.HTTP) *HTTP {
	usual := &schema.HTTP{Path: "/", Method: http.MethodPost}
	return &HTTP{Spec: *cmp.Or(spec, usual), Base: "http://subject.invalid", handler: handler}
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
	reply := &response{spec: &h.Spec, emit: task.Emit, passOver: task.passOver}
	err = h.exchange(ctx, h.Spec.Method, path, payload, &fields, reply)
	return reply.result(err)
}

// Command returns a function that posts to path, or nil if there is no path.
// It reports to failed if the service does not take the command.
func (h *HTTP) Command(ctx context.Context, path string, failed func(error)) func() {
	if path == "" {
		return nil
	}
	return func() {
		ignore := func(string) {}
		reply := &response{spec: &h.Spec, emit: ignore, passOver: ignore}
		if err := h.exchange(ctx, http.MethodPost, path, nil, &Fields{}, reply); err != nil {
			failed(fmt.Errorf("POST %s: %w", path, err))
		} else if reply.status/100 != 2 {
			failed(fmt.Errorf("POST %s: HTTP %d", path, reply.status))
		}
	}
}

func (h *HTTP) exchange(ctx context.Context, method, path string, payload []byte, fields *Fields, reply *response) error {
	request, err := http.NewRequestWithContext(ctx, method, h.Base+path, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range h.Spec.Headers {
		request.Header.Set(name, fields.fill(value, func(s string) string { return s }))
	}
	if h.handler != nil {
		return serveInMemory(h.handler, request, reply)
	}
	sent, err := h.Send(request)
	if err != nil {
		return err
	}
	defer func() { _ = sent.Body.Close() }()
	reply.begin(sent.StatusCode, sent.Header)
	// An event is short, and the usual buffer is not.
	_, err = io.CopyBuffer(reply, io.LimitReader(sent.Body, MaxAnswer), make([]byte, 4<<10))
	return err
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
