package process

import (
	"os"
	"regexp"
	"slices"
)

// The keys that every offline run signs with. They belong to no account.
const (
	FakeKey    = "CUTOFFOFFLINEKEY0000"
	FakeSecret = "cutoff-offline-secret-that-opens-nothing"
)

// hostSetting matches the variables that could hold a real key, or lead a client off this machine.
// Other BEDROCK_ names, such as BEDROCK_MODEL_ID, are an application's own.
var hostSetting = regexp.MustCompile(`(?i)^((AWS|AMAZON|ANTHROPIC)_|BEDROCK_\w*API_(BASE|KEY)=|[^=]*_PROXY=)`)

// Environment is the host's, less every setting that could lead a Bedrock client off
// this machine, plus fake keys and the given variables.
func Environment(region string, variables map[string]string) []string {
	env := slices.DeleteFunc(os.Environ(), hostSetting.MatchString)
	env = append(env, "PYTHONUNBUFFERED=1", "AWS_REGION="+region, "AWS_DEFAULT_REGION="+region)
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	// The last value of a name wins.
	return append(env,
		"AWS_ACCESS_KEY_ID="+FakeKey, "AWS_SECRET_ACCESS_KEY="+FakeSecret, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull, "BOTO_CONFIG="+os.DevNull)
}
