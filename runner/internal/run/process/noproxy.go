package process

import (
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/schema"
)

// loopback is the NO_PROXY of every child.
const loopback = "localhost,127.0.0.1,::1"

// hostName leaves out wildcards, ports and ranges, which each client reads in its own way.
// Its last label starts with a letter, or it could match a port.
var hostName = regexp.MustCompile(`^\.?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$`)

// isNoProxy ignores case, as Python does.
func isNoProxy(name string) bool { return strings.EqualFold(name, "NO_PROXY") }

// NoProxy gives a program's NO_PROXY: loopback, and the hosts that its subject.env
// lets through. It refuses any entry that could let an AWS host through too.
func NoProxy(env map[string]string) (string, error) {
	hosts := []string{loopback}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !isNoProxy(name) {
			continue
		}
		for host := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(env[name], ",", " "))) {
			if !hostName.MatchString(host) && net.ParseIP(host) == nil {
				return "", fmt.Errorf("subject.env.%s: %q is not a host's name or address: "+
					"give no wildcard, port or range", name, host)
			}
			// Some clients match the end of a name even within a label, so "s.com" covers amazonaws.com.
			if bedrock.EndsAWS(host) {
				return "", fmt.Errorf("subject.env.%s: %q would let the application reach AWS", name, host)
			}
			hosts = append(hosts, host)
		}
	}
	return strings.Join(hosts, ","), nil
}

// otherHost gives a host that subject.env lets the program reach and that is not this machine, if there is one.
func otherHost(env map[string]string) string {
	hosts, _ := NoProxy(env) // a run refuses it
	for host := range strings.SplitSeq(hosts, ",") {
		if host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return host
		}
	}
	return ""
}

// WhyRealTime says what keeps a program from a virtual clock before it has run, if anything does.
func WhyRealTime(app *schema.Subject) string {
	if err := canTrace(); err != nil {
		return err.Error()
	}
	if host := otherHost(app.Env); host != "" {
		return "subject.env.NO_PROXY lets the app reach " + host
	}
	return ""
}
