package awsdata

// aliases are the names in quotas that cannot be derived from a model's ID, as listed in the
// quota index of awslabs/bedrock-usage-analyzer. No rule could stand in for them: "Mistral Large"
// is the 2402 release, so dropping a date or a size would bind it to its successors too.
var aliases = map[string][]string{
	"meta.llama4-maverick-17b-instruct-v1:0": {"Llama 4 Maverick"},
	"meta.llama4-scout-17b-instruct-v1:0":    {"Llama 4 Scout"},
	"mistral.magistral-small-2509":           {"Magistral Small 1.2"},
	"mistral.ministral-3-3b-instruct":        {"Ministral 3B 3.0"},
	"mistral.ministral-3-8b-instruct":        {"Ministral 8B 3.0"},
	"mistral.ministral-3-14b-instruct":       {"Ministral 14B 3.0"},
	"mistral.mistral-7b-instruct-v0:2":       {"Mistral 7B Instruct"},
	"mistral.mistral-large-2402-v1:0":        {"Mistral Large"},
	"mistral.mistral-large-3-675b-instruct":  {"Mistral Large 3"},
	"mistral.mistral-small-2402-v1:0":        {"Mistral Small"},
	"mistral.mixtral-8x7b-instruct-v0:1":     {"Mixtral 8x7B Instruct", "Mixtral 8X7BB Instruct"},
	"mistral.pixtral-large-2502-v1:0":        {"Pixtral Large 25.02"},
	"mistral.voxtral-mini-3b-2507":           {"Voxtral Mini 1.0"},
	"mistral.voxtral-small-24b-2507":         {"Voxtral Small 1.0"},
	"nvidia.nemotron-super-3-120b":           {"Nemotron 3 Super 120B A12B"},
}
