//go:build unix

package runner_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestFullDiskUnderGoTest(t *testing.T) {
	dir := goApplication(t)
	binary := filepath.Join(t.TempDir(), "app.test")
	if out, err := goCommand(dir, "test", "-c", "-o", binary); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	run := func(blocks string) (string, error) {
		command := exec.Command("sh", "-c", `ulimit -f "$1"; exec "$0"`, binary, blocks)
		command.Dir = dir
		out, err := command.CombinedOutput()
		return string(out), err
	}
	if out, err := run("unlimited"); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	record := filepath.Join(dir, "cutoff-out", "record.json")
	passed := read(t, record)
	for _, blocks := range []string{"1", "20", "200"} {
		out, err := run(blocks)
		if err == nil || !strings.Contains(out, "file too large") || read(t, record) != passed {
			t.Fatalf("with %s blocks, want the earlier record and a failure, got %v:\n%s", blocks, err, out)
		}
	}
}
