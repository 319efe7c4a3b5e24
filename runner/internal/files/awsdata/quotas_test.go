package awsdata_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cutoff/cutoff/runner/internal/files/awsdata"
	"github.com/cutoff/cutoff/schema"
)

const sonnet = "anthropic.claude-sonnet-4-5-20250929-v1:0"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func code(i int) string { return fmt.Sprintf("L-%08d", i) }

// constructed gives the ith name the code i and the value 1,000 × i.
func constructed(names ...string) (l awsdata.Listing) {
	for i, name := range names {
		l.Quotas = append(l.Quotas, awsdata.ListedQuota{
			QuotaCode: code(i), QuotaName: name, Value: new(float64(1000 * i)), QuotaArn: "arn:aws:servicequotas:us-east-1:111122223333:bedrock/" + code(i),
		})
	}
	return l
}

func request(model string) awsdata.QuotaRequest {
	return awsdata.QuotaRequest{Target: schema.Target{Region: "us-east-1", Model: model}}
}

const (
	geographic = "Cross-region model inference tokens per minute for "
	onDemand   = "On-demand model inference tokens per minute for "
)

func TestEachRouteFindsItsOwnQuotaOrNone(t *testing.T) {
	listing := constructed(
		geographic+"Anthropic Claude Sonnet 4.5 V1", geographic+"Anthropic Claude Sonnet 4.5 V1 1M Context Length",
		"Global cross-region model inference tokens per minute for Anthropic Claude Sonnet 4.5 V1", geographic+"Anthropic Claude Sonnet 4 V1",
		geographic+"Anthropic Claude Sonnet 5.5", onDemand+"Anthropic Claude 3.5 Sonnet", onDemand+"Anthropic Claude 3.5 Sonnet V2",
		"Cross-Region InvokeModel tokens per minute for Meta Llama 3.1 70B Instruct ", onDemand+"Amazon Nova Pro",
		"On-Demand, latency-optimized model inference tokens per minute for Amazon Nova Pro V1", onDemand+"Cohere Command R Plus",
		onDemand+"OpenAI GPT OSS 120B", geographic+"Amazon Nova Lite", geographic+"Amazon Nova Lite V1", onDemand+"AI21 Labs Jamba 1.5 Large",
	)
	const arn = "arn:aws:bedrock:us-east-1:111122223333:"
	for model, want := range map[string]int{
		"us." + sonnet: 0, "in." + sonnet: 0, arn + "inference-profile/us-gov." + sonnet: 0, "global." + sonnet: 2, sonnet: -1,
		"eu.anthropic.claude-sonnet-4-20250514-v1:0": 3, "us.anthropic.claude-sonnet-5": -1, "us.anthropic.claude-sonnet-5-5": 4,
		"anthropic.claude-3-5-sonnet-20240620-v1:0": 5, "anthropic.claude-3-5-sonnet-20241022-v2:0": 6, "us.meta.llama3-1-70b-instruct-v1:0": 7,
		"amazon.nova-pro-v1:0": 8, "cohere.command-r-v1:0": -1, "cohere.command-r-plus-v1:0": 10, "openai.gpt-oss-120b-1:0": 11,
		"us.amazon.nova-lite-v1:0": -1, "ai21.jamba-1-5-large-v1:0": 14, arn + "application-inference-profile/abc": -1,
	} {
		quotas, err := awsdata.BindQuotas(listing, request(model))
		must(t, err)
		got := quotas.Bindings[0].Quota
		if want < 0 && (!got.Unknown() || quotas.Verified()) || want >= 0 && (got.Code != code(want) || *got.Value != int64(1000*want)) {
			t.Errorf("%s: want entry %d, got:\n%s", model, want, quotas.Report())
		}
	}
}

// The names are AWS's. Each is bound to its own model, and to no other when that is not listed.
func TestIrregularNames(t *testing.T) {
	names := map[string]string{
		"us.meta.llama4-maverick-17b-instruct-v1:0": geographic + "Meta Llama 4 Maverick V1",
		"us.meta.llama4-scout-17b-instruct-v1:0":    geographic + "Meta Llama 4 Scout V1",
		"us.mistral.pixtral-large-2502-v1:0":        geographic + "Mistral Pixtral Large 25.02 V1",
		"google.gemma-3-4b-it":                      onDemand + "Gemma 3 4B",
		"google.gemma-3-27b-it":                     onDemand + "Gemma 3 27B",
		"mistral.devstral-2-123b":                   onDemand + "Mistral Devstral 2 123b",
		"mistral.magistral-small-2509":              onDemand + "Magistral Small 1.2",
		"mistral.ministral-3-3b-instruct":           onDemand + "Ministral 3B 3.0",
		"mistral.ministral-3-8b-instruct":           onDemand + "Ministral 8B 3.0",
		"mistral.ministral-3-14b-instruct":          onDemand + "Ministral 14B 3.0",
		"mistral.mistral-7b-instruct-v0:2":          onDemand + "Mistral AI Mistral 7B Instruct",
		"mistral.mistral-large-2402-v1:0":           onDemand + "Mistral AI Mistral Large",
		"mistral.mistral-large-2407-v1:0":           onDemand + "Mistral Large 2407",
		"mistral.mistral-large-3-675b-instruct":     onDemand + "Mistral Large 3",
		"mistral.mistral-small-2402-v1:0":           onDemand + "Mistral AI Mistral Small",
		"mistral.mixtral-8x7b-instruct-v0:1":        onDemand + "Mistral AI Mixtral 8X7BB Instruct",
		"mistral.voxtral-mini-3b-2507":              onDemand + "Voxtral Mini 1.0",
		"mistral.voxtral-small-24b-2507":            onDemand + "Voxtral Small 1.0",
		"moonshotai.kimi-k2.5":                      onDemand + "Moonshot AI Kimi K2.5",
		"nvidia.nemotron-super-3-120b":              onDemand + "NVIDIA Nemotron 3 Super 120B A12B",
		"zai.glm-4.7":                               onDemand + "Z.ai GLM-4.7",
		"zai.glm-4.7-flash":                         onDemand + "Z.ai GLM-4.7 Flash",
		"zai.glm-5":                                 onDemand + "Z.ai GLM 5",
	}
	for model, own := range names {
		for _, name := range names {
			quotas, err := awsdata.BindQuotas(constructed(name), request(model))
			must(t, err)
			foreign := awsdata.Foreign(request(model).Target, "tpm", name)
			if quotas.Verified() != (name == own) || (foreign == "") != (name == own) {
				t.Errorf("%s, %q: foreign %q, and:\n%s", model, name, foreign, quotas.Report())
			}
		}
	}
}

func TestAnUnknownNameIsOfferedButNotBound(t *testing.T) {
	listing := constructed(onDemand+"NVIDIA Nemotron 3 Super 120B A12B", onDemand+"NVIDIA Nemotron Nano 2", onDemand+"Gemma 3 12B")
	quotas, err := awsdata.BindQuotas(listing, request("nvidia.nemotron-nano-9b-v2"))
	must(t, err)
	tpm := quotas.Bindings[0]
	if !tpm.Quota.Unknown() || len(tpm.Candidates) != 2 || tpm.Candidates[0].Code != code(1) {
		t.Error(quotas.Report())
	}
}

func TestBinding(t *testing.T) {
	type (
		L = *awsdata.Listing
		R = *awsdata.QuotaRequest
	)
	asDefault := func(q awsdata.ListedQuota) awsdata.ListedQuota {
		q.QuotaArn, q.Value = strings.Replace(q.QuotaArn, "111122223333", "", 1), new(9.0)
		return q
	}
	for want, change := range map[string]func(L, R){
		"tpm is 0, a real value":                 func(L, R) {},
		"passed over: L-00000001":                func(L, R) {},
		"rpm: left as the charter has it":        func(_ L, r R) { r.Current.RPM.None, r.Target.Model = true, "amazon.nova-pro-v1:0" },
		"L-00000000 = 9 (default)":               func(l L, _ R) { l.Quotas[0] = asDefault(l.Quotas[0]) },
		"L-00000000 = 0 (applied)":               func(l L, _ R) { l.Quotas = append([]awsdata.ListedQuota{asDefault(l.Quotas[0])}, l.Quotas...) },
		"= 9 (default), the only":                func(l L, r R) { l.Quotas[0], r.Source = asDefault(l.Quotas[0]), "applied" },
		"UNKNOWN: L-00000000 is listed with no":  func(l L, _ R) { l.Quotas[0].Value = nil },
		"UNKNOWN: L-99999999 is not in the list": func(_ L, r R) { r.Current.TPM.Code = "L-99999999" },
		"UNKNOWN: the charter's code is":         func(_ L, r R) { r.Current.TPM.Code = code(1) },
		"check that it governs the route":        func(_ L, r R) { r.Codes = map[string]string{"tpm": code(1)} },
		"so it cannot be tpm":                    func(_ L, r R) { r.Codes = map[string]string{"tpm": code(2)} },
		"--region eu-west-1":                     func(_ L, r R) { r.Target.Region = "eu-west-1" },
		"another account":                        func(_ L, r R) { r.Account = "444455556666" },
		"give --source":                          func(l L, _ R) { l.Quotas[0].QuotaArn = "" },
		"want a whole number":                    func(l L, _ R) { l.Quotas[0].Value = new(1.5) },
		"two applied values":                     func(l L, _ R) { l.Quotas[1].QuotaCode = code(0) },
		"does not show its routing": func(_ L, r R) {
			r.Target.Profile = "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/a"
		},
	} {
		listing, r := constructed(geographic+"Claude Sonnet 4.5", geographic+"Claude Sonnet 4.5 1M Context Length",
			"Cross-region model inference requests per minute for Claude Sonnet 4.5"), request("us."+sonnet)
		change(&listing, &r)
		quotas, err := awsdata.BindQuotas(listing, r)
		got := fmt.Sprint(err)
		if err == nil {
			got = quotas.Report()
		}
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestReadingListings(t *testing.T) {
	const entry = `{"QuotaCode": "L-00000000", "Value": 0.0}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("{\"Quotas\":\r\n[" + entry + "]}")
	must(t, err)
	for text, want := range map[string]string{
		utf16:                           "1 [] <nil>",
		`{"Quota":` + entry + `}`:       "1 [] <nil>",
		`[` + entry + `]`:               "1 [f is a bare list",
		`{"Quotas":[],"NextToken":"x"}`: "0 [f is incomplete",
		`{"Quotas":[],"NextToken":"x"} {"Quotas":[` + entry + `]}`: "1 [] <nil>",
		"{\"Quotas\":[\n" + entry:                                  "f:2: the JSON is cut short",
		"\n{\"Quotas\":[\n{\"Value\":\"1\"}]}":                     "f:3: Quotas.Value cannot be a JSON string",
		"QUOTAS\tTrue":                                             "f:1: not JSON",
		`{"Quotas":[{"Value":1}]}`:                                 "no QuotaCode",
		`{}`:                                                       `f:1: found no "Quotas"`,
		" ":                                                        "f: the file is empty",
	} {
		var listing awsdata.Listing
		err := listing.Read("f", strings.NewReader(text))
		if got := fmt.Sprint(len(listing.Quotas), " ", listing.Incomplete, " ", err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestAHostileNameStaysTextInEveryFormat(t *testing.T) {
	name := "tokens per minute\n\"}} \\(x) # // \u2028: <b>"
	r := request("us." + sonnet)
	r.Codes, r.Collected = map[string]string{"tpm": code(0)}, "2026-11-30"
	quotas, err := awsdata.BindQuotas(constructed(name, geographic+"Claude Sonnet 4.5 \ncharter: 1"), r)
	must(t, err)
	for file, rest := range map[string]string{
		"c.cue":  `charter: {task: {deadline: "15s", allowance: "6s"}, route: {region: "us-east-1", model: "m", maxTokens: 1, burndown: 1}}`,
		"c.yaml": "  task: {deadline: 15s, allowance: 6s}\n  route: {region: us-east-1, model: m, maxTokens: 1, burndown: 1}\n",
		"c.json": `,"task": {"deadline": "15s", "allowance": "6s"}, "route": {"region": "us-east-1", "model": "m", "maxTokens": 1, "burndown": 1}}}`,
	} {
		text, _, err := awsdata.Fragment{Path: "quotas", Settings: quotas.Settings()}.Render(file, quotas.Report())
		must(t, err)
		if file == "c.json" {
			text = strings.TrimSuffix(text, "  }\n}\n")
		}
		charter, err := schema.Parse(file, []byte(text+rest))
		if err != nil || charter.Quotas.TPM.Name != name || charter.Quotas.TPM.Collected != r.Collected {
			t.Errorf("%s: %v, from:\n%s", file, err, text)
		}
	}
}

func TestForeignNames(t *testing.T) {
	const own = geographic + "Anthropic Claude Sonnet 4.5 V1"
	for _, test := range []struct{ model, name, want string }{
		{"us." + sonnet, own, ""},
		{"us." + sonnet, own + " 1M Context Length", ""},
		{"us." + sonnet, "Tokens per minute", ""},
		{"arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/abc123", own, ""},
		{"mistral.mistral-large-2402-v1:0", onDemand + "Mistral Large", ""},
		{"mistral.mistral-large-2402-v1:0", onDemand + "Mistral Large 2407", "another model"},
		{"us.anthropic.claude-sonnet-4-20250514-v1:0", own, "another model"},
		{"us.amazon.nova-pro-v1:0", own, "another model"},
		{"global." + sonnet, own, "cross-region routes"},
		{"us." + sonnet, strings.Replace(own, "tokens", "requests", 1), "requests per minute"},
	} {
		if got := awsdata.Foreign(request(test.model).Target, "tpm", test.name); got != test.want {
			t.Errorf("%s, %q: got %q, want %q", test.model, test.name, got, test.want)
		}
	}
}

func TestListingOfAnotherAccountOrDayIsRefused(t *testing.T) {
	listing := constructed(geographic + "Anthropic Claude Sonnet 4.5 V1")
	profile := func(account string) awsdata.QuotaRequest {
		return request("arn:aws:bedrock:us-east-1:" + account + ":inference-profile/us." + sonnet)
	}
	future := profile("111122223333")
	_, err := awsdata.BindQuotas(listing, future)
	must(t, err)
	future.Collected = "2999-01-01"
	for want, r := range map[string]awsdata.QuotaRequest{"another account": profile("444455556666"), "in the future": future} {
		if _, err := awsdata.BindQuotas(listing, r); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
