package calllog

import (
	"regexp"
	"strings"
)

var (
	timeout     = regexp.MustCompile(`(?i)timed?[ _-]?out|deadline|\b(408|504)\b`)
	failureWord = regexp.MustCompile(`(?i)fail|error|exception|throttl|cancel|abort|timed?[ _-]?out`)
)

// Failed reports whether an error, status, level or success column marks the current record.
func (r *Reader) Failed() bool {
	for field := errorCode; field <= success; field++ {
		if r.Text(field) != "" {
			return r.mark() >= 0
		}
	}
	return false
}

// mark returns the field that marks a failure, or -1.
func (r *Reader) mark() int {
	code := r.lower(errorCode)
	// LLMPerf's -100 marks an answer that was shorter than it asked for, but whole.
	if code == "-100" || code == "-100.0" {
		return -1
	}
	switch {
	case !isNothing(code):
		return errorCode
	case !isNothing(r.lower(errorText)):
		return errorText
	case r.codeFails():
		return statusCode
	case r.statusFails():
		return status
	}
	switch r.lower(level) {
	case "error", "fatal", "critical":
		return level
	}
	switch r.lower(success) {
	case "false", "f", "no", "0":
		return success
	}
	return -1
}

// codeFails allows for OpenTelemetry's codes, of which 0 is unset and 1 a success.
func (r *Reader) codeFails() bool {
	code := r.lower(statusCode)
	if code == "0" || code == "1" {
		return !strings.EqualFold(r.Column(statusCode), "status.code")
	}
	return !isSuccess(code)
}

// statusFails takes an unknown word for a failure, unless a status code has shown success.
func (r *Reader) statusFails() bool {
	word := r.lower(status)
	return !isSuccess(word) && (r.Text(statusCode) == "" || failureWord.MatchString(word))
}

func (r *Reader) lower(field int) string {
	return strings.ToLower(r.Text(field))
}

func isNothing(text string) bool {
	switch text {
	case "", "0", "0.0", "false", "no", "none", "null", "nan", "n/a", "na", "-":
		return true
	}
	return false
}

func isSuccess(status string) bool {
	switch strings.TrimPrefix(status, "status_code_") {
	case "", "200", "200.0", "200 ok", "ok", "success", "successful", "succeeded", "complete", "completed",
		"done", "unset":
		return true
	}
	return false
}

// TimedOut reports whether a failed record's error or status is that of a timeout.
func (r *Reader) TimedOut() bool {
	for _, field := range []int{errorCode, errorText, errorClass, statusCode, status, statusText} {
		if IsTimeout(r.Text(field)) {
			return true
		}
	}
	return false
}

// IsTimeout reports whether an error or a status is that of a timeout.
func IsTimeout(text string) bool { return timeout.MatchString(text) }

// FromCache reports whether the record is marked as answered from a cache, as by a gateway.
func (r *Reader) FromCache() bool {
	return isTrue(r.lower(cacheHit)) || isTrue(r.lower(cachedFlag))
}

func isTrue(text string) bool {
	switch text {
	case "true", "t", "yes", "1":
		return true
	}
	return false
}

// Wraps reports whether the record is a tracer's span around calls, which may repeat their tokens.
func (r *Reader) Wraps() bool {
	switch r.lower(operation) {
	case "invoke_agent", "create_agent", "invoke_workflow", "execute_tool", "agent", "chain", "tool", "retriever":
		return true
	}
	// Tracers write these in capitals. In lower case they may be a user's own labels.
	switch r.Text(spanType) {
	case "SPAN", "AGENT", "CHAIN", "TOOL", "RETRIEVER":
		return true
	}
	return false
}

// Unanswered reports whether the record's counts are not those of a whole call: it has
// no output, which is how a gateway logs a failure, or it failed and has no input.
func (r *Reader) Unanswered() bool {
	noInput := isZero(r.Text(Input)) && isZero(r.Text(cacheRead)) && isZero(r.Text(cacheWrite))
	return r.NoOutput() || noInput && r.Failed()
}

// NoOutput reports whether the record's output tokens are absent or 0.
func (r *Reader) NoOutput() bool { return isZero(r.Text(Output)) }

func isZero(count string) bool {
	if count == "" || count[0] >= '1' && count[0] <= '9' {
		return count == ""
	}
	return isNothing(strings.ToLower(count)) || strings.Trim(count, "0.,") == ""
}

// RefuseUnanswered makes an error that says why the record is [Reader.Unanswered], and gives the advice.
func (r *Reader) RefuseUnanswered(advice string) error {
	field := r.mark()
	if field < 0 {
		return r.Errorf("the row has no output tokens, so it is a failed call or no call at all: %s", advice)
	}
	return r.Errorf("column %q marks a failed call with no token counts: %s", r.Column(field), advice)
}
