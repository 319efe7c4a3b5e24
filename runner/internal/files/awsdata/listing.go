package awsdata

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

// ListedQuota is one entry of Service Quotas, under the API's own names.
type ListedQuota struct {
	ServiceCode, QuotaArn, QuotaCode, QuotaName string
	// Value is nil if the entry has none.
	Value       *float64
	ErrorReason *struct{ ErrorCode string }
}

// Listing is what Service Quotas returned, applied values and defaults alike.
type Listing struct {
	Quotas []ListedQuota
	// Incomplete says why entries may be missing, if any may be.
	Incomplete Notes
}

// Read adds the AWS CLI's JSON for list-service-quotas, get-service-quota or
// their counterparts for defaults.
func (l *Listing) Read(name string, r io.Reader) error {
	type page struct {
		Quotas    []ListedQuota
		Quota     *ListedQuota
		NextToken string
	}
	more := false
	err := readJSON(name, r, func(p *page, list []ListedQuota) error {
		switch {
		case p == nil:
			l.Incomplete.add("%s is a bare list, which may have been filtered and cannot show that it is whole: "+
				"export it with no --query", name)
		case p.Quota != nil:
			list = []ListedQuota{*p.Quota}
		case p.Quotas == nil:
			return errors.New(`found no "Quotas": want the output of aws service-quotas list-service-quotas --service-code bedrock`)
		default:
			list = p.Quotas
			more = p.NextToken != ""
		}
		for i, q := range list {
			q.QuotaCode = strings.TrimSpace(q.QuotaCode)
			if q.QuotaCode == "" {
				return fmt.Errorf("entry %d from here has no QuotaCode, which is what a quota is bound by: "+
					"export with no --query", i+1)
			}
			l.Quotas = append(l.Quotas, q)
		}
		return nil
	})
	if more {
		l.Incomplete.add("%s is incomplete: it ends with a NextToken. Export it without --max-items or --no-paginate",
			name)
	}
	return err
}

// scope gives the Region and account of the entry's ARN. A default has no account.
func (q *ListedQuota) scope() (region, account string, ok bool) {
	parsed, err := arn.Parse(strings.TrimSpace(q.QuotaArn))
	return parsed.Region, parsed.AccountID, err == nil
}
