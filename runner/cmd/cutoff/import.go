package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/awsdata"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

func init() { commands = append(commands, (*cli).importCommand) }

// importer is what the kinds of import share.
type importer struct {
	*cli
	write, fallback bool
	run             string
	// charter is nil, and route zero, if the import needs no charter and found none.
	charter *schema.Charter
	route   schema.NamedRoute
}

func (c *cli) importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import",
		Short: "Turn exported quotas, timings and metrics into evidence",
		Long:  "Turn exported quotas, timings and metrics into evidence. The charter is never rewritten.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name what to import: quotas, latency or metrics")
		},
	}
	im := &importer{cli: c}
	for _, kind := range []*cobra.Command{im.quotasCommand(), im.latencyCommand(), im.metricsCommand()} {
		kind.Args = cobra.MinimumNArgs(1)
		kind.PreRunE = func(*cobra.Command, []string) error { return im.load(kind.Name() == "quotas") }
		c.charterFlags(kind)
		c.jsonFlag(kind)
		kind.Flags().BoolVar(&im.write, "write", false, "also write the result to a new file beside the charter")
		kind.Flags().BoolVar(&im.fallback, "fallback", false, "import for the fallback route")
		command.AddCommand(kind)
	}
	return command
}

func (im *importer) load(needed bool) (err error) {
	if !needed && !im.write && !im.fallback && im.spec.Charter == "" && im.spec.Set == nil {
		if found, _ := filepath.Glob("charter.*"); found == nil {
			return nil
		}
	}
	im.charter, err = im.spec.Load()
	if err != nil {
		return err
	}
	routes := im.charter.Routes()
	name := ledger.MainRoute
	if im.fallback {
		name = ledger.FallbackRoute
	}
	i := slices.Index(im.charter.RouteNames(), name)
	if i < 0 {
		return errors.New("--fallback: the charter has no route.fallback")
	}
	im.route = routes[i]
	return nil
}

func (im *importer) quotasCommand() *cobra.Command {
	var request awsdata.QuotaRequest
	var tpm, rpm, daily string
	command := &cobra.Command{
		Use:   "quotas FILE...",
		Short: "Bind the route's quotas from a Service Quotas listing",
		Long: "Bind the route's quotas from a Service Quotas listing. A FILE of - is standard input.\n\n" +
			"It exits with 3 if the listing is incomplete, or does not give the tokens a minute.",
		Example: "  aws service-quotas list-service-quotas --service-code bedrock --output json > quotas.json\n  " +
			"cutoff import quotas quotas.json",
		RunE: func(_ *cobra.Command, files []string) error {
			var listing awsdata.Listing
			if err := readEach(listing.Read, files...); err != nil {
				return err
			}
			request.Target = im.route.Target
			request.Account = im.charter.Route.Account
			request.Current = im.route.Quotas
			request.Codes = map[string]string{"tpm": tpm, "rpm": rpm, "daily": daily}
			quotas, err := awsdata.BindQuotas(listing, request)
			if err != nil {
				return err
			} else if !quotas.Verified() {
				im.verdict = verdict.Unverified
			}
			return im.emit("quotas", quotas, awsdata.Fragment{Path: im.route.QuotasField, Settings: quotas.Settings()})
		},
	}
	flags := command.Flags()
	flags.StringVar(&tpm, "tpm", "", "bind tokens a minute to the quota `CODE`")
	flags.StringVar(&rpm, "rpm", "", "bind requests a minute to the quota `CODE`")
	flags.StringVar(&daily, "daily", "", "bind tokens a day to the quota `CODE`")
	flags.StringVar(&request.Source, "source", "", "take the values to be of the `KIND` applied or default; "+
		"one whose ARN has no account stays a default (default: as each ARN shows)")
	flags.StringVar(&request.Collected, "collected", "", "the `DATE` on which the listing was read, such as 2026-11-30")
	return command
}

func (im *importer) latencyCommand() *cobra.Command {
	var format awsdata.SampleFormat
	command := &cobra.Command{
		Use:   "latency FILE...",
		Short: "Fit the service's latency to timing samples or a ledger",
		Long: "Fit the service's latency to timing samples or a ledger.\n\n" +
			"A FILE is CSV or JSON with a latency and output tokens for each reply, a ledger, or a folder of ledgers.",
		RunE: func(_ *cobra.Command, files []string) error {
			samples, err := awsdata.ReadSamples(files, os.Stdin, format, awsdata.SampleRoute{
				Charter: im.charter,
				Route:   im.route,
				Run:     im.run,
			})
			if err != nil {
				return err
			}
			fit, err := awsdata.FitLatency(samples, im.route.MaxTokens)
			if err != nil {
				return err
			}
			path := strings.TrimSuffix(im.route.LatencyField, ".latency")
			fragment := awsdata.Fragment{
				Path:     cmp.Or(path, "service"),
				Settings: []awsdata.Setting{{Field: "latency", Value: fit.Latency}},
			}
			return im.emit("latency", fit, fragment)
		},
	}
	flags := command.Flags()
	flags.StringVar(&format.Model, "model", "", "use the rows of the model `ID` (default: the route's)")
	flags.StringVar(&format.LatencyColumn, "latency-column", "", "the `NAME` of the column of latencies")
	flags.StringVar(&format.FirstTokenColumn, "first-token-column", "", "the `COLUMN` of the time to the first token, or none")
	flags.StringVar(&format.OutputColumn, "output-column", "", "the `NAME` of the column of output tokens")
	flags.StringVar(&format.InputColumn, "input-column", "", "the `NAME` of the column of input tokens")
	flags.StringVar(&format.ModelColumn, "model-column", "", "the `NAME` of the column of models")
	flags.StringVar(&format.CacheReadColumn, "cache-read-column", "",
		"the `NAME` of the column of tokens read from the cache, or none")
	flags.StringVar(&format.CacheWriteColumn, "cache-write-column", "",
		"the `NAME` of the column of tokens written to the cache, or none")
	flags.StringVar(&format.Cached, "cached", "", "`WHERE` cached tokens are counted, if the file does not show it: "+
		"inside the input's count, beside it, or reads-inside")
	flags.StringVar(&format.Unit, "unit", "",
		"the `UNIT` of latencies, if their column does not name it: s, ms, us or ns")
	flags.StringVar(&format.Decimal, "decimal", "", "the decimal `MARK`, . or a comma, if the file leaves it in doubt")
	flags.StringVar(&im.run, "run", "", "use the run called `NAME`, in a folder that has several")
	return command
}

func (im *importer) metricsCommand() *cobra.Command {
	var ledgers string
	var queries []string
	var options awsdata.CompareOptions
	command := &cobra.Command{
		Use:   "metrics FILE... --ledger PATH",
		Short: "Set CloudWatch metrics beside a ledger, and explain the differences",
		Long: "Set CloudWatch metrics beside a ledger, and explain the differences.\n\n" +
			"It exits with 3 if the metrics are incomplete or cover none of the ledger. A difference is no failure.",
		Example: "  cutoff import metrics metrics.json --query query.json --ledger /var/log/summaries",
		RunE: func(_ *cobra.Command, files []string) error {
			var metrics awsdata.Metrics
			if err := errors.Join(readEach(metrics.Read, files...),
				readEach(metrics.ReadQuery, queries...)); err != nil {
				return err
			}
			run, skipped, err := logs.FindOne(ledgers, im.run)
			if err != nil {
				return err
			}
			options.Model = im.route.WireModel()
			options.Route = im.route.Name
			comparison, err := awsdata.CompareMetrics(&metrics, run.Ledgers, options)
			if err != nil {
				return err
			}
			comparison.Notes = append(comparison.Notes, skipped...)
			if !comparison.Complete {
				im.verdict = verdict.Unverified
			}
			data, err := json.MarshalIndent(comparison, "", "  ")
			if err == nil {
				err = im.save("metrics.json", string(data)+"\n")
			}
			if err != nil {
				return err
			}
			return im.print(comparison, nil, comparison.Report())
		},
	}
	flags := command.Flags()
	flags.StringVar(&ledgers, "ledger", "", "the `PATH` of a ledger, or of a folder of workers' ledgers")
	flags.StringArrayVar(&queries, "query", nil,
		"the `FILE` of queries that get-metric-data was given; may be repeated")
	flags.DurationVar(&options.Period, "period", 0,
		"the metrics' period, a `DURATION` such as 300s, if there is no query")
	flags.StringVar(&im.run, "run", "", "use the run called `NAME`, in a folder that has several")
	_ = command.MarkFlagRequired("ledger")
	return command
}

func readEach(read func(string, io.Reader) error, files ...string) error {
	return awsdata.ReadEach(files, os.Stdin, read)
}

// emit prints a charter's fragment, once it is known to be valid in the charter.
func (im *importer) emit(kind string, result interface{ Report() string }, fragment awsdata.Fragment) error {
	file := "charter.cue"
	if im.charter != nil {
		if _, err := im.charter.Set(fragment.Assignments()...); err != nil {
			return err
		}
		file = im.charter.File
	}
	text, report, err := fragment.Render(file,
		result.Report()+"Put these fields in the charter, in place of any that it has.\n")
	if err == nil {
		err = im.save(kind+filepath.Ext(file), text)
	}
	if err != nil {
		return err
	}
	if report != "" && !im.json {
		_, _ = io.WriteString(im.stderr, report) // as for any note
	}
	return im.print(result, fragment.Assignments(), text)
}

func (im *importer) save(suffix, text string) error {
	if !im.write {
		return nil
	}
	if im.fallback {
		suffix = "fallback." + suffix
	}
	path, err := awsdata.WriteBeside(im.charter.File, suffix, text)
	if err == nil {
		im.note("Wrote %s", path)
	}
	return err
}

func (im *importer) print(result any, set []string, text string) error {
	if im.json {
		return im.printJSON(struct {
			Verdict verdict.Verdict `json:"verdict"`
			Set     []string        `json:"set,omitempty"`
			Result  any             `json:"result"`
		}{im.verdict, set, result})
	}
	_, err := fmt.Fprint(im.stdout, text)
	return err
}
