package evidence

import (
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/release/record"
)

const (
	ownModule = "github.com/cutoff/cutoff"
	// unreleased is the version of a build from a checkout, which cannot be compared.
	unreleased = "(devel)"
)

// sdkModules decide how a call is sent and retried.
var sdkModules = []string{
	"github.com/aws/aws-sdk-go-v2",
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime",
	"github.com/aws/smithy-go",
}

// ToolVersion is that of cutoff in this binary.
func ToolVersion() string {
	if version := builtWith(ownModule); version != "" && !strings.Contains(version, "+") &&
		!module.IsPseudoVersion(version) {
		return version
	}
	return unreleased
}

func builtWith(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == path && m.Replace == nil {
				return m.Version
			}
		}
	}
	return ""
}

// addSDK binds the SDK of a subject in Go. That of a process is known only from the wire.
func (b *Binding) addSDK(t tree) error {
	switch {
	case b.Subject.Kind == "go":
		return b.addGoModules(t)
	case !b.Subject.IsProcess():
		b.add(record.SDKInput+sdkModules[0], "v"+aws.SDKVersion, record.Measured)
		for _, path := range sdkModules[1:] {
			b.add(record.SDKInput+path, builtWith(path), record.Measured)
		}
		b.add(record.ToolInput, ToolVersion(), record.Measured)
	}
	return nil
}

// addGoModules reads the application's go.mod, since the gate's own binary may have another SDK.
func (b *Binding) addGoModules(t tree) error {
	path := t.path(t.join(b.Subject.Module, "go.mod"))
	if !exists(path) {
		return nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	file, err := modfile.Parse(path, data, nil)
	if err != nil {
		return err
	}
	for _, required := range file.Require {
		name := required.Mod.Path
		version := required.Mod.Version
		for _, replace := range file.Replace {
			if replace.Old.Path == name {
				version += ", replaced by " + private.Reference(replace.New.String())
			}
		}
		if name == ownModule || slices.Contains(sdkModules, name) {
			b.add(record.SDKInput+name, version, record.Measured)
		}
	}
	return nil
}
