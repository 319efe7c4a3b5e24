package process

import (
	"os"
	"slices"
	"strings"
)

// The keys that every offline run signs with. They belong to no account.
const (
	FakeKey    = "CUTOFFOFFLINEKEY0000"
	FakeSecret = "cutoff-offline-secret-that-opens-nothing"
)

// Environment is the host's, less every setting that could lead an AWS SDK off
// this machine, plus fake keys and the given variables.
func Environment(region string, variables map[string]string) []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(pair), "=")
		return strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AMAZON_") || strings.HasSuffix(name, "_PROXY")
	})
	env = append(env, "PYTHONUNBUFFERED=1", "AWS_REGION="+region, "AWS_DEFAULT_REGION="+region)
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	// The last value of a name wins.
	return append(env,
		"AWS_ACCESS_KEY_ID="+FakeKey, "AWS_SECRET_ACCESS_KEY="+FakeSecret, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull, "BOTO_CONFIG="+os.DevNull)
}
