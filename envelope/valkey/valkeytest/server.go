// Package valkeytest starts a real Valkey or Redis server on loopback for a test.
package valkeytest

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"
)

const host = "127.0.0.1"

// T is the part of testing.TB that a server needs.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	TempDir() string
}

// Server is a running server, which ends with its test.
type Server struct {
	URL string

	t       T
	address string
	command []string
	process *os.Process
	exited  chan struct{}
	client  valkeygo.Client
}

// Start runs valkey-server or redis-server from PATH, with no persistence unless
// settings add it. Without either it skips the test, or fails it if CI is set.
func Start(t T, settings ...string) *Server {
	t.Helper()
	program, err := exec.LookPath("valkey-server")
	if err != nil {
		program, err = exec.LookPath("redis-server")
	}
	if err != nil {
		missing := t.Skipf
		if os.Getenv("CI") != "" {
			missing = t.Fatalf
		}
		missing("neither valkey-server nor redis-server is on PATH")
	}
	port := FreePort(t)
	address := net.JoinHostPort(host, port)
	s := &Server{URL: "valkey://" + address, t: t, address: address}
	s.command = append([]string{
		program, "--bind", host, "--port", port, "--dir", t.TempDir(), "--save", "",
	}, settings...)
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t T) string {
	t.Helper()
	free, err := net.Listen("tcp", host+":0")
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer func() { _ = free.Close() }()
	_, port, _ := net.SplitHostPort(free.Addr().String())
	return port
}

// Kill ends the server without letting it save.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
	}
	if s.client != nil {
		s.client.Close()
	}
	s.process = nil
	s.client = nil
}

// Restart kills the server, and starts it again on the same port and files.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	var log bytes.Buffer
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Stdout = &log
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		s.t.Fatalf("%v", err)
	}
	exited := make(chan struct{})
	s.process = cmd.Process
	s.exited = exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	for giveUp := time.After(30 * time.Second); !s.connect(); {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-exited:
			s.t.Fatalf("the server ended:\n%s", &log)
		case <-giveUp:
			s.Kill()
			s.t.Fatalf("the server did not answer:\n%s", &log)
		}
	}
}

func (s *Server) connect() bool {
	client, err := valkeygo.NewClient(valkeygo.ClientOption{
		InitAddress: []string{s.address}, ForceSingleClient: true, DisableCache: true, DisableRetry: true,
	})
	if err == nil && client.Do(context.Background(), client.B().Ping().Build()).Error() == nil {
		s.client = client
	} else if client != nil {
		client.Close()
	}
	return s.client != nil
}

// Do runs a command, and fails the test on an error.
func (s *Server) Do(command ...string) valkeygo.ValkeyResult {
	s.t.Helper()
	result := s.client.Do(context.Background(), s.client.B().Arbitrary(command[0]).Args(command[1:]...).Build())
	if err := result.Error(); err != nil {
		s.t.Fatalf("%s: %v", command[0], err)
	}
	return result
}
