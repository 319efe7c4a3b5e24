package envelope_test

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openFile(t *testing.T, path string) *ledger.File {
	file, err := ledger.OpenFile(path, ledger.FileOptions{})
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// leaveStopped releases a task and stops, with room for one attempt more.
func leaveStopped(t *testing.T, b *bench) (*envelope.Envelope, envelope.Task) {
	b.config.Allocation.Units = new(int64(5200))
	e, released := b.open(t), task("released")
	_ = wantEnding(t, e, released, "accepted")
	must(t, e.Stop(t.Context()))
	b.config.Revision = "r2"
	return e, released
}

func wantAllKept(t *testing.T, b *bench, e *envelope.Envelope, released envelope.Task) {
	t.Helper()
	_ = wantEnding(t, e, task("stopped"), "declined stop")
	must(t, e.Resume(t.Context()))
	if err := wantEnding(t, e, released, "accepted"); !errors.Is(err, envelope.ErrAlreadyReleased) {
		t.Errorf("a redelivery got %v", err)
	}
	_ = wantEnding(t, e, task("fits"), "accepted")
	_ = wantEnding(t, e, task("too many"), "declined allocation")
	if b.sends != 2 {
		t.Errorf("%d sends, want 2", b.sends)
	}
}

func TestSuccessorTakesOver(t *testing.T) {
	for name, shared := range map[string]func(*testing.T) envelope.Options{
		"store":  func(*testing.T) envelope.Options { return envelope.Options{Store: envelope.NewMemoryStore()} },
		"writer": func(*testing.T) envelope.Options { return envelope.Options{Ledger: ledger.NewWriter(io.Discard)} },
		"file": func(t *testing.T) envelope.Options {
			return envelope.Options{Ledger: openFile(t, filepath.Join(t.TempDir(), "ledger"))}
		},
	} {
		for _, closed := range []string{"before", "after"} {
			t.Run(name+"/closed "+closed, func(t *testing.T) {
				bubble(t, func(t *testing.T, b *bench) {
					b.options = shared(t)
					old, released := leaveStopped(t, b)
					if closed == "before" {
						must(t, old.Close())
					}
					next := b.open(t)
					must(t, old.Close())
					wantAllKept(t, b, next, released)
				})
			})
		}
	}
}

func TestSuccessorOnAReopenedFileTakesOver(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		path := filepath.Join(t.TempDir(), "ledger")
		file := openFile(t, path)
		b.options.Ledger = file
		old, released := leaveStopped(t, b)
		must(t, errors.Join(old.Close(), file.Close()))
		b.options.Ledger = openFile(t, path)
		wantAllKept(t, b, b.open(t), released)
	})
}

func TestUnrelatedEnvelopesShareNothing(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		file := openFile(t, filepath.Join(t.TempDir(), "ledger"))
		for _, options := range []envelope.Options{
			{}, {}, {Ledger: b}, {Ledger: b},
			{Ledger: ledger.NewWriter(io.Discard)}, {Ledger: ledger.NewWriter(io.Discard)},
			{Ledger: file}, {Ledger: file, Store: envelope.NewMemoryStore()},
			{Ledger: openFile(t, filepath.Join(t.TempDir(), "ledger"))},
		} {
			b.options = options
			leaveStopped(t, b)
		}
	})
}

func TestAStoreServesOneRouteAtATime(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.options.Store = envelope.NewMemoryStore()
		old := b.open(t)
		b.config.Route.Model = "other"
		if _, err := envelope.New(b.aws, b.config, b.options); err == nil {
			t.Error("two routes share an allocation")
		}
		must(t, old.Close())
		b.open(t)
	})
}

func TestClosedSuccessorGivesTheLimitsBack(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.options.Store = envelope.NewMemoryStore()
		b.config.Allocation.Units = new(int64(10))
		old := b.open(t)
		b.config.Allocation.Units = new(int64(8_000_000))
		must(t, b.open(t).Close())
		_ = wantEnding(t, old, task("too large"), "declined allocation")
	})
}

func TestRefusedEnvelopeLeavesNoEvent(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		var written strings.Builder
		b.options.Ledger = ledger.NewWriter(&written)
		b.open(t)
		before := written.String()
		b.config.Route.Model = "other"
		if _, err := envelope.New(b.aws, b.config, b.options); err == nil || written.String() != before {
			t.Errorf("got %v, and the ledger %s", err, &written)
		}
	})
}
