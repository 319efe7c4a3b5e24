package bedrock

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// content is the part of a reply that observers do not get.
type content struct {
	text, tool string
	message    string
	vectors    [][]float32
	// usage is what a whole reply would report.
	usage *wire.Usage
	// firstToken is the part of latency that comes before the first text.
	firstToken, latency time.Duration
}

// response is a reply in its wire form.
type response struct {
	status     int
	errorType  string
	requestID  string
	retryAfter time.Duration
	body       []byte
	// usage and latency are set if the headers tell them, as InvokeModel's do.
	usage     *wire.Usage
	latency   time.Duration
	embedding bool
	// streaming is set, in place of body, if frames follow the headers.
	streaming *exchange
}

// messages follows what users have reported. The wording is no contract of AWS's.
var messages = map[string]string{
	"ThrottlingException":         "Too many tokens, please wait before trying again.",
	"ModelNotReadyException":      "Model is not ready to serve inference requests. Wait and try your request again.",
	"ServiceUnavailableException": "Too many connections, please wait before trying again.",
	"InternalServerException":     "The server encountered an internal error while processing the request.",
	"ModelTimeoutException":       "Model has timed out in processing the request. Try your request again.",
	"UnrecognizedClientException": "The security token included in the request is invalid.",
}

var (
	jsonType   = []string{"application/json"}
	streamType = []string{"application/vnd.amazon.eventstream"}
)

func (r *response) setHeaders(header http.Header) {
	header["Content-Type"] = jsonType
	if x := r.streaming; x != nil {
		header["Content-Type"] = streamType
		if x.request.dialect != nil {
			header["X-Amzn-Bedrock-Content-Type"] = jsonType
		}
	}
	if r.requestID != "" {
		header["X-Amzn-Requestid"] = []string{r.requestID}
	}
	if r.errorType != "" {
		header["X-Amzn-Errortype"] = []string{r.errorType + ":http://internal.amazon.com/coral/com.amazon.bedrock/"}
	}
	if r.retryAfter > 0 {
		header["Retry-After"] = []string{strconv.FormatFloat(r.retryAfter.Seconds(), 'f', -1, 64)}
	}
	if r.usage == nil {
		return
	}
	set := func(name string, n int64) { header["X-Amzn-Bedrock-"+name] = []string{strconv.FormatInt(n, 10)} }
	set("Invocation-Latency", r.latency.Milliseconds())
	set("Input-Token-Count", r.usage.Input)
	if !r.embedding {
		set("Output-Token-Count", r.usage.Output)
	}
	if r.usage.CacheRead+r.usage.CacheWrite > 0 {
		set("Cache-Read-Input-Token-Count", r.usage.CacheRead)
		set("Cache-Write-Input-Token-Count", r.usage.CacheWrite)
	}
}

// failure is an error reply. One whose kind is not a native type goes untyped.
func failure(status int, kind, message string) response {
	r := response{status: status}
	if _, native := wire.Errors[kind]; native {
		r.errorType = kind
	}
	if message == "" {
		message = messages[kind]
		if message == "" {
			message = http.StatusText(status)
		}
	}
	r.body = appendString([]byte(`{"message":`), message)
	switch kind {
	case "ModelErrorException":
		r.body = append(r.body, `,"originalStatusCode":500,"resourceName":"model"`...)
	case "ModelStreamErrorException":
		r.body = append(r.body, `,"originalStatusCode":500,"originalMessage":"The model failed."`...)
	}
	r.body = append(r.body, '}')
	return r
}

func (x *exchange) response() response {
	r := response{status: http.StatusOK}
	switch {
	case x.stream != nil:
		r.streaming = x
	case x.reply.Error != "":
		r = failure(x.reply.Status, x.reply.Error, x.content.message)
	case x.request.dialect == nil:
		r.body = x.successBody()
	default:
		r.body = x.encodeForModel(x.request.dialect.reply(x))
		r.embedding = x.request.Embedding
		r.usage = x.reply.Usage
		r.latency = x.content.latency
	}
	r.requestID = x.requestID()
	r.retryAfter = x.reply.RetryAfter
	return r
}

// id names a part of a reply.
func (x *exchange) id(prefix string) string { return prefix + strconv.Itoa(x.Number) }

func total(u *wire.Usage) int64 { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

func (x *exchange) successBody() []byte {
	b := make([]byte, 0, 256+len(x.content.text))
	b = append(b, `{"output":{"message":{"role":"assistant","content":[`...)
	if x.content.tool == "" {
		b = appendString(append(b, `{"text":`...), x.content.text)
	} else {
		b = strconv.AppendInt(append(b, `{"toolUse":{"toolUseId":"tooluse_`...), int64(x.Number), 10)
		b = appendString(append(b, `","name":`...), x.content.tool)
		b = append(append(append(b, `,"input":`...), x.content.text...), '}')
	}
	b = appendString(append(b, `}]}},"stopReason":`...), x.reply.StopReason)
	return append(x.appendUsage(append(b, ',')), '}')
}

// appendUsage adds the two fields with which Converse ends a reply, and ConverseStream a stream.
func (x *exchange) appendUsage(b []byte) []byte {
	u := x.content.usage
	number := func(key string, n int64) { b = strconv.AppendInt(append(b, key...), n, 10) }
	number(`"usage":{"inputTokens":`, u.Input)
	number(`,"outputTokens":`, u.Output)
	number(`,"totalTokens":`, total(u))
	if u.CacheRead+u.CacheWrite > 0 {
		number(`,"cacheReadInputTokens":`, u.CacheRead)
		number(`,"cacheWriteInputTokens":`, u.CacheWrite)
	}
	number(`},"metrics":{"latencyMs":`, x.content.latency.Milliseconds())
	return append(b, '}')
}

// requestID has the shape of a UUID, and is the same whenever the run is repeated.
func (x *exchange) requestID() string {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:8], x.random.Uint64())
	binary.BigEndian.PutUint64(raw[8:], x.random.Uint64())
	var id [36]byte
	hex.Encode(id[:32], raw[:])
	for i, at := range [...]int{8, 13, 18, 23} {
		id[32+i] = id[at]
		id[at] = '-'
	}
	return string(id[:])
}

func appendString(b []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(b, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // a string always marshals
	return append(b, quoted...)
}
