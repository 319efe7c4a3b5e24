package valkey_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/envelope/valkey"
	"github.com/cutoff/cutoff/envelope/valkey/valkeytest"
)

// documentedUser adds the manual's user to the server, and returns its URL.
func documentedUser(t *testing.T, server *valkeytest.Server) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/fleet.md")
	is(t, err, nil)
	command := string(regexp.MustCompile(`(?m)^ACL SETUSER .*`).Find(page))
	server.Do(strings.Fields(strings.ReplaceAll(command, "summaries", name))...)
	return strings.Replace(server.URL, "//", "//worker:PASSWORD@", 1)
}

func TestDocumentedUserCanDoEverything(t *testing.T) {
	server := valkeytest.Start(t)
	server.URL = documentedUser(t, server) + "/1"
	useEveryScript(t, server)
}

func useEveryScript(t *testing.T, server *valkeytest.Server) {
	t.Helper()
	f := fleet{server, t, units(100), dial(t, server.URL, patient)}
	is(t, f.operator.Create(t.Context(), f.config), nil)
	w := f.join(patient)
	g := w.grant(claim("{other}", 60))
	w.spend(g, 10)
	w.release(g, nil)
	is(t, f.operator.Stop(t.Context()), nil)
	w.hears(true)
	f.balance(valkey.Balance{Stopped: true, Spent: 10, Free: left(90)})
	is(t, f.operator.Resume(t.Context()), nil)
	w.hears(false)
}

// Some commands run only as old tasks are deleted, which no short test reaches.
func TestDocumentedUserHasEveryCommandOfTheScripts(t *testing.T) {
	server := valkeytest.Start(t)
	documentedUser(t, server)
	user, err := server.Do("ACL", "GETUSER", "worker").AsMap()
	is(t, err, nil)
	commands := user["commands"]
	allowed, err := commands.ToString()
	is(t, err, nil)

	files, err := filepath.Glob("lua/*.lua")
	is(t, err, nil)
	for _, file := range files {
		source, err := os.ReadFile(file)
		is(t, err, nil)
		for _, call := range regexp.MustCompile(`call\('(\w+)'`).FindAllStringSubmatch(string(source), -1) {
			if !slices.Contains(strings.Fields(allowed), "+"+strings.ToLower(call[1])) {
				t.Errorf("%s calls %s, which the user may not", file, call[1])
			}
		}
	}
}
