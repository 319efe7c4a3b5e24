package bedrock

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
)

// Server is a handler on a loopback port.
type Server struct {
	URL    string
	server *http.Server
}

// Listen serves HTTP/1.1 and cleartext HTTP/2, which the JavaScript SDK needs, on one port.
func Listen(address string, handler http.Handler) (*Server, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	if !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address: the inert Bedrock checks no credentials, "+
			"and stays on this machine", host)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	return Serve(listener, handler), nil
}

// Serve is Listen on a listener that is already open.
func Serve(listener net.Listener, handler http.Handler) *Server {
	// It has no timeouts, which cost a request 4% more: every client is on this machine.
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }() // it ends only at Close
	return &Server{URL: "http://" + listener.Addr().String(), server: server}
}

// Close drops every connection.
func (s *Server) Close() { _ = s.server.Close() }
