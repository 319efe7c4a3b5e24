package ledger

import (
	"encoding/json"
	"strconv"
	"time"
)

// appendEvent appends what encoding/json would, less the closing brace. It is
// spelt out because it runs several times on the path of every call.
func appendEvent(b []byte, e *Event) []byte {
	b = appendText(b, `{"kind":`, e.Kind)
	b = append(e.Time.UTC().AppendFormat(append(b, `,"time":"`...), time.RFC3339Nano), '"')
	b = appendSomeText(b, `,"task":`, e.Task)
	b = appendSomeNumber(b, `,"elapsedNs":`, e.Elapsed)
	b = appendSomeNumber(b, `,"call":`, e.Call)
	b = appendSomeNumber(b, `,"attempt":`, e.Attempt)
	b = appendSomeText(b, `,"layer":`, e.Layer)
	b = appendSomeNumber(b, `,"waitNs":`, e.Wait)
	b = appendSomeText(b, `,"reason":`, e.Reason)
	b = appendSomeText(b, `,"disposition":`, e.Disposition)
	if e.Terms != nil {
		terms, _ := json.Marshal(e.Terms) // it holds only strings and numbers
		b = append(append(b, `,"terms":`...), terms...)
	}
	if r := e.Request; r != nil {
		b = appendText(b, `,"request":{"revision":`, r.Revision)
		b = appendSomeText(b, `,"route":`, r.Route)
		b = appendNumber(b, `,"maxTokens":`, r.MaxTokens)
		b = appendNumber(b, `,"inputTokens":`, r.InputTokens)
		b = appendText(b, `,"inputSource":`, r.InputSource)
		b = append(appendNumber(b, `,"reserved":`, r.Reserved), '}')
	}
	if e.Response != nil {
		b = appendResponse(append(b, `,"response":`...), e.Response)
	}
	return b
}

func appendResponse(b []byte, r *Response) []byte {
	start := len(b)
	b = appendSomeNumber(b, `,"status":`, r.Status)
	b = appendSomeText(b, `,"error":`, r.Error)
	b = appendSomeText(b, `,"requestId":`, r.RequestID)
	b = appendSomeNumber(b, `,"retryAfterNs":`, r.RetryAfter)
	b = appendSomeText(b, `,"stopReason":`, r.StopReason)
	b = appendSomeNumber(b, `,"firstTokenNs":`, r.FirstToken)
	b = appendSomeNumber(b, `,"longestGapNs":`, r.LongestGap)
	b = appendIf(b, `,"usage":null`, r.Usage == nil)
	if u := r.Usage; u != nil {
		b = appendNumber(b, `,"usage":{"input":`, u.Input)
		b = appendNumber(b, `,"output":`, u.Output)
		b = appendSomeNumber(b, `,"cacheRead":`, u.CacheRead)
		b = appendSomeNumber(b, `,"cacheWrite":`, u.CacheWrite)
		b = append(appendNumber(b, `,"units":`, u.Units), '}')
	}
	b = appendIf(b, `,"late":true`, r.Late)
	b = appendIf(b, `,"final":true`, r.Final)
	b[start] = '{' // in place of the first field's comma
	return append(b, '}')
}

type integer interface{ ~int | ~int32 | ~int64 }

func appendNumber[N integer](b []byte, key string, n N) []byte {
	return strconv.AppendInt(append(b, key...), int64(n), 10)
}

func appendSomeNumber[N integer](b []byte, key string, n N) []byte {
	if n == 0 {
		return b
	}
	return appendNumber(b, key, n)
}

func appendText[S ~string](b []byte, key string, text S) []byte {
	b = append(b, key...)
	for i := range len(text) {
		if !plain[text[i]] {
			quoted, _ := json.Marshal(string(text)) // no string fails
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), text...), '"')
}

func appendSomeText[S ~string](b []byte, key string, text S) []byte {
	if text == "" {
		return b
	}
	return appendText(b, key, text)
}

func appendIf(b []byte, field string, set bool) []byte {
	if !set {
		return b
	}
	return append(b, field...)
}

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (set [256]bool) {
	for c := ' '; c <= '~'; c++ {
		set[c] = c != '"' && c != '\\' && c != '<' && c != '>' && c != '&'
	}
	return set
}()
