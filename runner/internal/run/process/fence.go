package process

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
)

// mostRefusals is how many are told of.
const mostRefusals = 5

// Fence is the loopback servers that stand between a child process and the network.
// It holds only a client that reads one of its variables. It is safe for concurrent use.
type Fence struct {
	// Variables lead clients to the servers.
	Variables map[string]string

	called  func(what string)
	servers []*bedrock.Server

	mu    sync.Mutex
	hosts []string
}

// Listen opens a port in the ordinary way.
func Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

// NewFence starts the servers, through listen. Calls to Bedrock Runtime go to runtime. Any other
// call to AWS is refused, and called is told of it first. The caller must Close the fence.
func NewFence(listen func(address string) (net.Listener, error), runtime http.Handler, called func(what string)) (*Fence, error) {
	f := &Fence{called: called, Variables: map[string]string{
		"NO_PROXY": loopback, "no_proxy": loopback,
		// Node ignores the proxy variables without this.
		"NODE_USE_ENV_PROXY": "1",
	}}
	for _, endpoint := range []struct {
		handler   http.Handler
		variables []string
	}{
		// AWS's SDKs, LiteLLM and Anthropic's SDKs each read only their own.
		{runtime, []string{
			"AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEDROCK_RUNTIME_ENDPOINT", "ANTHROPIC_BEDROCK_BASE_URL",
		}},
		{bedrock.Refuser(called), []string{"AWS_ENDPOINT_URL", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"}},
		{bedrock.Proxy(f.refused), []string{"HTTPS_PROXY", "https_proxy"}},
	} {
		listener, err := listen("127.0.0.1:0")
		if err != nil {
			f.Close()
			return nil, err
		}
		server := bedrock.Serve(listener, endpoint.handler)
		f.servers = append(f.servers, server)
		for _, name := range endpoint.variables {
			f.Variables[name] = server.URL
		}
	}
	return f, nil
}

func (f *Fence) refused(host string) {
	if bedrock.IsAWS(host) {
		f.called("the AWS host " + host)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.hosts) < mostRefusals && !slices.Contains(f.hosts, host) {
		f.hosts = append(f.hosts, host)
	}
}

// Refusals has a line for each of the first hosts that the proxy refused.
// advice says how to reach one that is not AWS's.
func (f *Fence) Refusals(advice string) (lines []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, host := range f.hosts {
		remedy := advice
		if bedrock.IsAWS(host) {
			remedy = "the client must take its endpoint from the environment"
		}
		lines = append(lines, fmt.Sprintf("cutoff refused a connection to %s: %s", host, remedy))
	}
	return lines
}

// Close ends the servers.
func (f *Fence) Close() {
	for _, server := range f.servers {
		server.Close()
	}
}
