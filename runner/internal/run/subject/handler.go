package subject

import (
	"io"
	"net/http"
	"net/http/httptest"
)

// serverBuffer is what package http holds back of a response until it is flushed.
const serverBuffer = 4 << 10

// flushing passes a handler's response on when a server would.
type flushing struct {
	*httptest.ResponseRecorder
	reply *response
}

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.ResponseRecorder.Write(p)
	if f.Body.Len() > serverBuffer {
		f.Flush()
	}
	return n, err
}

func (f flushing) WriteString(s string) (int, error) { return f.Write([]byte(s)) }

func (f flushing) Flush() {
	f.ResponseRecorder.Flush()
	if f.reply.status == 0 {
		f.reply.begin(f.Code, f.Header())
	}
	_, _ = f.reply.Write(f.Body.Bytes())
	f.Body.Reset()
}

// serveInMemory returns an error if the handler breaks the connection.
func serveInMemory(handler http.Handler, request *http.Request, reply *response) (err error) {
	defer func() {
		switch p := recover(); p {
		case nil:
		case http.ErrAbortHandler:
			err = io.ErrUnexpectedEOF
		default:
			panic(p)
		}
	}()
	w := flushing{httptest.NewRecorder(), reply}
	handler.ServeHTTP(w, request)
	w.Flush()
	return nil
}
