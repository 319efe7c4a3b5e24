package bedrock

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// MaxBody is the largest request body that is read.
const MaxBody = 25 << 20

// mostDiscarded is how much of a larger one is waited for, so that it can be answered.
const mostDiscarded = 1 << 30

// Do answers a request in memory. It is the SDK's HTTP client in offline runs,
// and has no means of opening a connection.
func (b *Bedrock) Do(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	r, err := b.handle(request)
	if err != nil {
		return nil, err
	}
	header := make(http.Header, 4)
	r.setHeaders(header)
	reply := &http.Response{
		StatusCode: r.status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header, Request: request,
	}
	if r.streaming != nil {
		reply.Body = b.newStreamBody(request.Context(), r.streaming)
		reply.ContentLength = -1
	} else {
		reply.Body = io.NopCloser(bytes.NewReader(r.body))
		reply.ContentLength = int64(len(r.body))
	}
	return reply, nil
}

// ServeHTTP answers a request from a socket.
func (b *Bedrock) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r, err := b.handle(request)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.write(w)
	if r.streaming != nil {
		b.writeStream(request.Context(), w, r.streaming)
	}
}

// Refuser answers every request as one for another service, and first tells called what it was for.
func Refuser(called func(what string)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, service := signedFor(request.Header)
		called(nameCall(request, service))
		// An idle connection would keep a client's virtual clock from moving.
		w.Header().Set("Connection", "close")
		r := denied()
		r.write(w)
	})
}

// Called records a call to AWS that was refused before it could reach b.
func (b *Bedrock) Called(what string) { b.observeCall(context.Background(), wire.Foreign, what) }

func (r *response) write(w http.ResponseWriter) {
	header := w.Header()
	r.setHeaders(header)
	// A real date would look like clock skew to a client on a virtual clock.
	header["Date"] = nil
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // a client that has gone cannot be told
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// splitPath gives no model for a path that is not /model/MODEL/OPERATION.
func splitPath(u *url.URL) (model, operation string) {
	// The model is one escaped segment, and an ARN has slashes of its own.
	rest, isModel := strings.CutPrefix(cmp.Or(u.RawPath, u.Path), "/model/")
	_, operation, _ = strings.Cut(rest, "/")
	model, isWhole := strings.CutSuffix(strings.TrimPrefix(u.Path, "/model/"), "/"+operation)
	if !isModel || !isWhole {
		return "", ""
	}
	return model, operation
}

// operations gives the name in a log of each that is served, by the end of its path.
var operations = map[string]string{
	"converse":                    "",
	"converse-stream":             wire.ConverseStream,
	"invoke":                      wire.InvokeModel,
	"invoke-with-response-stream": wire.InvokeStream,
	"count-tokens":                "",
}

func (b *Bedrock) handle(request *http.Request) (response, error) {
	model, operation := splitPath(request.URL)
	name, served := operations[operation]
	region, service := signedFor(request.Header)
	switch {
	case strings.HasPrefix(request.URL.Path, "/openai/"), strings.HasPrefix(request.URL.Path, "/anthropic/"):
		return b.notModelled(request, "an OpenAI- or Anthropic-style path"), nil
	case model == "" || request.Method != http.MethodPost || request.Body == nil:
		return b.foreign(request, service), nil
	case operation == "invoke-with-bidirectional-stream":
		return b.notModelled(request, "a bidirectional stream"), nil
	case !served:
		return b.foreign(request, service), nil
	}

	c := &incoming{Request: wire.Request{Operation: name, Region: region, Model: model[:min(len(model), 2048)]}}
	c.readHeaders(request.Header)
	c.findRoute(b.config.Routes)
	err := b.read(c, request, operation)
	if what, is := errors.AsType[unmodelled](err); is {
		return b.notModelled(request, string(what)), nil
	}
	if err != nil {
		return response{}, err
	}
	if operation == "count-tokens" {
		c.checkCountable()
		if c.invalid != "" {
			return failure(http.StatusBadRequest, "ValidationException", c.invalid), nil
		}
		return response{status: http.StatusOK, body: fmt.Appendf(nil, `{"inputTokens":%d}`, c.Input)}, nil
	}

	c.checkCeiling(b.config.Routes)
	ctx := request.Context()
	if c.task == "" {
		c.task = b.attribute(ctx)
	}
	x, err := b.throughGateway(ctx, c)
	if err != nil {
		return response{}, err
	}
	return x.response(), nil
}

func (b *Bedrock) read(c *incoming, request *http.Request, operation string) error {
	var err error = &http.MaxBytesError{}
	body := buffers.Get().(*bytes.Buffer)
	body.Reset()
	if request.ContentLength <= MaxBody {
		_, err = body.ReadFrom(http.MaxBytesReader(nil, request.Body, MaxBody))
	}
	if err == nil {
		err = b.parse(c, body.Bytes(), request.Header, operation)
	} else if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		c.refuse("The request body is larger than cutoff's limit of %d MiB.", MaxBody>>20)
		// Most clients read no reply until they have sent all, and would see only a broken connection.
		_, err = io.Copy(io.Discard, io.LimitReader(request.Body, mostDiscarded))
	}
	if body.Cap() <= pooledBody {
		buffers.Put(body)
	}
	return err
}

func (b *Bedrock) parse(c *incoming, body []byte, header http.Header, operation string) (err error) {
	nested := operation == "count-tokens"
	switch {
	case c.Operation == wire.InvokeModel || c.Operation == wire.InvokeStream:
		body, err = c.translate(body, header, b.config.Routes)
	case nested && fastjson.Exists(body, "input", "invokeModel", "body"):
		// What is not base64 is refused as not being JSON.
		body, _ = base64.StdEncoding.AppendDecode(nil, fastjson.GetBytes(body, "input", "invokeModel", "body"))
		body, err = c.translate(body, header, b.config.Routes)
		nested = false
	}
	if err == nil {
		c.readBody(body, &b.config, &b.answer, nested)
	}
	return err
}

func (b *Bedrock) attribute(ctx context.Context) string {
	if b.config.Attribute == nil {
		return ""
	}
	return b.config.Attribute(ctx)
}

func (b *Bedrock) notModelled(request *http.Request, operation string) response {
	b.observeCall(request.Context(), wire.Unmodelled, operation)
	return failure(http.StatusBadRequest, "ValidationException", "cutoff does not model "+operation+
		". It serves Converse and InvokeModel, with their streams, and CountTokens. InvokeModel takes the formats of "+
		"Claude, Nova, Llama, OpenAI chat, and Titan and Cohere embeddings.")
}

func (b *Bedrock) foreign(request *http.Request, service string) response {
	b.observeCall(request.Context(), wire.Foreign, nameCall(request, service))
	return denied()
}

func nameCall(request *http.Request, service string) string {
	if service == "" {
		return fmt.Sprintf("%.10s %.40q with no signature", request.Method, request.URL.Path)
	}
	return "the AWS service " + service[:min(len(service), 64)]
}

func denied() response {
	return failure(http.StatusForbidden, "AccessDeniedException",
		"cutoff serves POST /model/{modelId}/converse and /invoke, their streams and /count-tokens only, "+
			"and refuses every other call.")
}

func (b *Bedrock) observeCall(ctx context.Context, kind wire.Kind, operation string) {
	task := b.attribute(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.config.Observe(&wire.Event{Kind: kind, Task: task, Request: &wire.Request{Operation: operation}})
}
