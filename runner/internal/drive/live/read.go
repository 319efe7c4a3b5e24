package live

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	metrictypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	quotatypes "github.com/aws/aws-sdk-go-v2/service/servicequotas/types"

	"github.com/cutoff/cutoff/runner/internal/files/awsdata"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

const (
	requestTimeout = 30 * time.Second
	maxPages       = 1000
	// metricsDelay is how long CloudWatch is assumed to need for a minute's data.
	metricsDelay = 5 * time.Minute
)

// Reading is what read authority collected. It changes no verdict of an exercise.
type Reading struct {
	// Verdict is unverified if anything is missing.
	Verdict verdict.Verdict     `json:"verdict"`
	Basis   string              `json:"basis"`
	Quotas  *awsdata.Quotas     `json:"quotas,omitempty"`
	Metrics *awsdata.Comparison `json:"metrics,omitempty"`
	Notes   []string            `json:"notes"`

	charter *schema.Charter
	aws     aws.Config
	folder  string
}

// PlanRead checks the charter's read authority, and says what [Read] would ask for.
func PlanRead(c *schema.Charter, folder string) (string, error) {
	if err := mayRead(c); err != nil {
		return "", err
	}
	g := c.Exercise.Read
	text := fmt.Sprintf("As %q in account %s, read the Bedrock quotas in %s", g.Caller, g.Account, g.Region)
	if exists(folder, exercise.ManifestFile) {
		text += " and the CloudWatch metrics for the exercise's window"
	}
	return text + ", and save them in " + folder + ". No inference is requested.", nil
}

// Read collects quotas, and metrics for any exercise in the folder. It requests no inference.
func Read(ctx context.Context, c *schema.Charter, folder string) (*Reading, error) {
	if err := mayRead(c); err != nil {
		return nil, err
	}
	mask, err := private.NewMask(c)
	if err != nil {
		return nil, err
	}
	route := func(c *schema.Charter) [3]string {
		return [3]string{c.Route.WireModel(), c.Route.Region, c.Route.Account}
	}
	var result *exercise.Result
	switch m, err := exercise.ReadManifest(folder); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case route(m.Charter) != route(mask.Charter):
		return nil, fmt.Errorf("the exercise in %s was on another route than the charter's", folder)
	default:
		result, err = m.Judge(folder)
		if err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	connection, err := connect(ctx, c, c.Exercise.Read, true)
	if err != nil {
		return nil, err
	}
	r := newReading(c, connection, folder)
	r.quotas(ctx)
	if result != nil && result.Used.Calls > 0 {
		r.metrics(ctx, result)
	}
	return r, nil
}

func newReading(c *schema.Charter, connection *connection, folder string) *Reading {
	return &Reading{
		Verdict: verdict.Pass,
		Basis:   exercise.BasisOf(c.Exercise),
		Notes:   []string{},
		charter: c,
		aws:     connection.aws,
		folder:  folder,
	}
}

func (r *Reading) partial(format string, args ...any) {
	r.Verdict = verdict.Unverified
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// request bounds one call, with its retries, by the end of the authority.
func (r *Reading) request(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(requestTimeout, time.Until(r.charter.Exercise.Expires)))
}

// save writes a file that cutoff import reads, and gives it to read as that would.
func (r *Reading) save(name string, data []byte, read func(string, io.Reader) error) {
	if r.Basis == exercise.Rehearsal {
		name = exercise.Rehearsal + "-" + name
	}
	path := filepath.Join(r.folder, name)
	if err := errors.Join(writeFile(path, data), read(path, bytes.NewReader(data))); err != nil {
		r.partial("%v", err)
	}
}

// collect saves every page. If one fails, the last that came still has its token, which marks the file as incomplete.
func (r *Reading) collect(
	ctx context.Context, name string, read func(string, io.Reader) error, fetch func(ctx context.Context, token *string) (page any, next *string, err error),
) {
	var pages bytes.Buffer
	var token *string
	for range maxPages {
		ctx, cancel := r.request(ctx)
		page, next, err := fetch(ctx, token)
		cancel()
		if err == nil {
			err = json.NewEncoder(&pages).Encode(page)
		}
		if err != nil {
			r.partial("%s is partial or missing: %v", name, err)
			break
		}
		if aws.ToString(next) == "" || aws.ToString(next) == aws.ToString(token) {
			break
		}
		token = next
	}
	if pages.Len() > 0 {
		r.save(name, pages.Bytes(), read)
	}
}

// quotas returns the charter's quotas, each lowered to any applied value that is less.
func (r *Reading) quotas(ctx context.Context) schema.Quotas {
	c := r.charter
	client := servicequotas.NewFromConfig(r.aws)
	var listing awsdata.Listing
	page := func(quotas []quotatypes.ServiceQuota, next *string) (any, *string, error) {
		return map[string]any{"Quotas": append([]quotatypes.ServiceQuota{}, quotas...), "NextToken": next}, next, nil
	}
	r.collect(ctx, "quotas.json", listing.Read, func(ctx context.Context, token *string) (any, *string, error) {
		out, err := client.ListServiceQuotas(ctx, &servicequotas.ListServiceQuotasInput{
			ServiceCode: new("bedrock"),
			MaxResults:  new(int32(100)),
			NextToken:   token,
		})
		if err != nil {
			return nil, nil, err
		}
		return page(out.Quotas, out.NextToken)
	})
	r.collect(ctx, "default-quotas.json", listing.Read, func(ctx context.Context, token *string) (any, *string, error) {
		out, err := client.ListAWSDefaultServiceQuotas(ctx, &servicequotas.ListAWSDefaultServiceQuotasInput{
			ServiceCode: new("bedrock"),
			MaxResults:  new(int32(100)),
			NextToken:   token,
		})
		if err != nil {
			return nil, nil, err
		}
		return page(out.Quotas, out.NextToken)
	})
	if r.Verdict != verdict.Pass {
		listing.Incomplete = append(listing.Incomplete, "not every page was read")
	}

	lowest := c.Quotas
	var err error
	r.Quotas, err = awsdata.BindQuotas(listing, awsdata.QuotaRequest{
		Target:    c.Route.Target,
		Account:   c.Route.Account,
		Current:   c.Quotas,
		Collected: text.Stamp(time.Now()),
	})
	if err != nil {
		r.partial("the quotas cannot be bound to the route: %v", err)
		return lowest
	} else if !r.Quotas.Verified() {
		r.Verdict = verdict.Unverified
	}
	for i, quota := range []*schema.Quota{&lowest.TPM, &lowest.RPM, &lowest.Daily} {
		if read := r.Quotas.Bindings[i].Quota; read.Source == "applied" &&
			(quota.Value == nil || *read.Value < *quota.Value) {
			*quota = read
		}
	}
	return lowest
}

// count sizes each approved file, or else one synthetic prompt, before any deadline is running.
func (r *Reading) count(ctx context.Context, prompts *corpus, sample workload.Arrival) {
	// CountTokens takes the base model, never a profile.
	model := r.charter.Route.Model
	if !slices.Contains(r.charter.Exercise.Read.Models, model) {
		r.Notes = append(r.Notes,
			fmt.Sprintf("no tokens were counted, since exercise.read.models does not list the base model %s", model))
		return
	}
	client := bedrockruntime.NewFromConfig(r.aws)
	count := func(text string) int64 {
		ctx, cancel := r.request(ctx)
		defer cancel()
		out, err := client.CountTokens(ctx, &bedrockruntime.CountTokensInput{ModelId: &model,
			Input: &types.CountTokensInputMemberConverse{Value: types.ConverseTokensRequest{
				Messages: []types.Message{{
					Role:    types.ConversationRoleUser,
					Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: text}},
				}},
			}}})
		if err != nil {
			r.partial("CountTokens failed, so uncounted sizes are estimates: %v", err)
			return 0
		}
		return int64(max(aws.ToInt32(out.InputTokens), 0))
	}
	if prompts.files == nil {
		text, declared := prompts.prompt("sample", 0, sample)
		if counted := count(text); counted > 0 {
			r.Notes = append(r.Notes, fmt.Sprintf("CountTokens gives %d for a synthetic prompt of %d tokens",
				counted, declared))
		}
		return
	}
	for i := range prompts.files {
		f := &prompts.files[i]
		f.counted = count(f.text)
		if f.counted == 0 {
			return
		}
	}
	r.Notes = append(r.Notes, fmt.Sprintf("CountTokens sized all %d files of the corpus", len(prompts.files)))
}

func (r *Reading) metrics(ctx context.Context, result *exercise.Result) {
	model := r.charter.Route.WireModel()
	query := cloudwatch.GetMetricDataInput{
		StartTime: new(result.Start.Truncate(time.Minute)),
		EndTime:   new(result.End.Truncate(time.Minute).Add(time.Minute)),
	}
	for _, name := range awsdata.MetricNames() {
		query.MetricDataQueries = append(query.MetricDataQueries,
			metrictypes.MetricDataQuery{Id: new(strings.ToLower(name)), MetricStat: &metrictypes.MetricStat{
				Period: new(int32(60)), Stat: new("Sum"),
				Metric: &metrictypes.Metric{
					Namespace:  new("AWS/Bedrock"),
					MetricName: &name,
					Dimensions: []metrictypes.Dimension{{
						Name:  new("ModelId"),
						Value: new(awsdata.MetricModelID(model)),
					}},
				},
			}})
	}
	var metrics awsdata.Metrics
	data, _ := json.Marshal(query) // it is plain data
	r.save("metrics-query.json", data, metrics.ReadQuery)
	client := cloudwatch.NewFromConfig(r.aws)
	r.collect(ctx, "metrics.json", metrics.Read, func(ctx context.Context, token *string) (any, *string, error) {
		query.NextToken = token
		out, err := client.GetMetricData(ctx, &query)
		if err != nil {
			return nil, nil, err
		}
		results := append([]metrictypes.MetricDataResult{}, out.MetricDataResults...)
		return map[string]any{
			"MetricDataResults": results,
			"Messages":          out.Messages,
			"NextToken":         out.NextToken,
		}, out.NextToken, nil
	})
	if ready := query.EndTime.Add(metricsDelay); time.Now().Before(ready) {
		metrics.Incomplete = append(metrics.Incomplete,
			"the latest data may not have arrived: run cutoff live --read --yes after "+text.Stamp(ready))
	}
	var err error
	r.Metrics, err = awsdata.CompareMetrics(&metrics, []string{filepath.Join(r.folder, exercise.LedgerFile)},
		awsdata.CompareOptions{Model: model})
	if err != nil {
		r.partial("the metrics cannot be compared with the ledger: %v", err)
	} else if !r.Metrics.Complete {
		r.Verdict = verdict.Unverified
	}
}
