package ledger_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// TestKilledWorkers runs itself as a worker, which says so after each dispatch that it has recorded.
func TestKilledWorkers(t *testing.T) {
	if path := os.Getenv("KILLED_LEDGER"); path != "" {
		dispatchForEver(t, path, os.Getenv("KILLED_ROUND"))
	}
	path, sent := filepath.Join(t.TempDir(), "ledger"), map[string]bool{}
	for round := range 8 {
		worker := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledWorkers$")
		worker.Env = append(os.Environ(), "KILLED_LEDGER="+path, fmt.Sprint("KILLED_ROUND=", round))
		output, err := worker.StdoutPipe()
		must(t, err)
		must(t, worker.Start())
		for lines, n := bufio.NewScanner(output), 0; lines.Scan(); n++ {
			if sent[lines.Text()] = true; n == round*3 {
				must(t, worker.Process.Kill())
			}
		}
		if worker.Wait() == nil {
			t.Fatal("the worker ended by itself")
		}
	}
	totals, err := ledger.Replay{Visit: func(h *ledger.History) error {
		if disposition, _ := h.Disposition(); disposition == ledger.Unresolved {
			delete(sent, h.ID)
		}
		return nil
	}}.Files(path)
	must(t, err)
	if len(sent) > 0 || totals.Attempts < 8 || totals.Unknown != 7000*int64(totals.Attempts) {
		t.Errorf("lost %v; got %s", sent, summary(totals))
	}
}

func dispatchForEver(t *testing.T, path, round string) {
	file, err := ledger.OpenFile(path, ledger.FileOptions{Durable: round < "4"})
	must(t, err)
	for i, w := 0, newWorker(); ; i++ {
		id := fmt.Sprint(round, "-", i)
		w.take(id, 0, 0)
		w.send(id, 1, 0)
		for _, e := range w.events {
			must(t, file.Append(e))
		}
		w.events = nil
		fmt.Println(id)
	}
}
