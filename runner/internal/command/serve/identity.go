package serve

import (
	"encoding/xml"
	"errors"
	"net/http"

	"github.com/cutoff/cutoff/schema"
)

// maxForm is far more than a GetCallerIdentity request holds.
const maxForm = 4 << 10

// withIdentity answers STS GetCallerIdentity as the route's caller, and leaves the rest to next.
func withIdentity(next http.Handler, c *schema.Charter) (http.Handler, error) {
	for _, value := range []string{c.Route.Account, c.Route.Caller} {
		if value == "" || value == "UNKNOWN" {
			return nil, errors.New(c.File + ": route.account and route.caller are needed to answer for STS")
		}
	}
	answer, err := xml.Marshal(struct {
		XMLName xml.Name `xml:"https://sts.amazonaws.com/doc/2011-06-15/ GetCallerIdentityResponse"`
		Account string   `xml:"GetCallerIdentityResult>Account"`
		Arn     string   `xml:"GetCallerIdentityResult>Arn"`
		UserID  string   `xml:"GetCallerIdentityResult>UserId"`
	}{Account: c.Route.Account, Arn: c.Route.Caller, UserID: "REHEARSAL"})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			r.Body = http.MaxBytesReader(w, r.Body, maxForm)
			if r.FormValue("Action") == "GetCallerIdentity" {
				w.Header().Set("Content-Type", "text/xml")
				_, _ = w.Write(answer) // a client that has gone cannot be told
				return
			}
		}
		next.ServeHTTP(w, r)
	}), err
}
