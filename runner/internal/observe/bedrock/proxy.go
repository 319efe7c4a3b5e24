package bedrock

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

// awsDomains hold the endpoints of every partition, as botocore's partitions.json lists them.
// All of the top-level domain aws is Amazon's.
var awsDomains = []string{
	"amazonaws.com", "aws", "amazonaws.com.cn", "amazonwebservices.com.cn", "amazonaws.eu", "amazonwebservices.eu",
	"c2s.ic.gov", "aws.ic.gov", "sc2s.sgov.gov", "aws.scloud",
	"cloud.adc-e.uk", "cloud-aws.adc-e.uk", "csp.hci.ic.gov", "aws.hci.ic.gov",
}

// IsAWS reports whether a host, in lower case, is in one of AWS's domains.
func IsAWS(host string) bool {
	return slices.ContainsFunc(awsDomains, func(domain string) bool { return strings.HasSuffix("."+host, "."+domain) })
}

// EndsAWS reports whether the name of some AWS host could end with text, which is in lower case.
func EndsAWS(text string) bool {
	return IsAWS(text) || slices.ContainsFunc(awsDomains, func(domain string) bool {
		return strings.HasSuffix(domain, text)
	})
}

// Proxy is an HTTP proxy that has no means of opening a connection. It tells
// refused of each host that it is asked for, in lower case, before it answers.
func Proxy(refused func(host string)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		const longestName = 253
		host := strings.TrimSuffix(strings.ToLower(request.URL.Hostname()), ".")
		if host != "" {
			refused(host[max(len(host)-longestName, 0):])
		}

		// Of a refused tunnel, clients show only the status line, whose words net/http does not let a handler set.
		connection, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = io.WriteString(connection,
			"HTTP/1.1 403 cutoff keeps this run offline\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
		_ = connection.Close()
	})
}
