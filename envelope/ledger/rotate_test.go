//go:build unix

package ledger_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// service is a worker that writes to a file.
type service struct {
	*worker
	t    *testing.T
	path string
	file *ledger.File
}

func newService(t *testing.T, path string) *service {
	file, err := ledger.OpenFile(path, ledger.FileOptions{})
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return &service{newWorker(), t, path, file}
}

func (s *service) flush() {
	s.t.Helper()
	for _, e := range s.events {
		must(s.t, s.file.Append(e))
	}
	s.events = nil
}

func (s *service) exit(second float64) {
	s.close(second)
	s.flush()
	must(s.t, s.file.Close())
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func wantReplay(t *testing.T, tasks, gaps int, files ...[]byte) {
	t.Helper()
	totals, err := ledger.Replay{}.Sources(sources(files...)...)
	must(t, err)
	want := fmt.Sprintf("%[1]d tasks, %[1]d attempted, %[1]d attempts, map[accepted:%[1]d], %d spent, 0 unknown", tasks, 5000*tasks)
	if got := summary(totals); got != want || len(totals.Partial) != gaps || len(totals.Unclosed) > 0 {
		t.Errorf("got  %s, partial %v, unclosed %v\nwant %s, %d partial", got, totals.Partial, totals.Unclosed, want, gaps)
	}
}

// Each rotator returns the piece that it took, and calls between where a service can get a write in.
var rotators = map[string]func(t *testing.T, path string, between func()) []byte{
	"rename": func(t *testing.T, path string, between func()) []byte {
		must(t, os.Rename(path, path+".1"))
		between()
		return read(t, path+".1")
	},
	"rename and create": func(t *testing.T, path string, between func()) []byte {
		must(t, errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, nil, 0o600)))
		between()
		return read(t, path+".1")
	},
	"rename and block": func(t *testing.T, path string, between func()) []byte {
		must(t, errors.Join(os.Rename(path, path+".1"), os.Mkdir(path, 0o700)))
		between()
		must(t, os.Remove(path))
		return read(t, path+".1")
	},
	"copy and delete": func(t *testing.T, path string, between func()) []byte {
		data := read(t, path)
		must(t, os.Remove(path))
		between()
		return data
	},
	"copy and truncate": func(t *testing.T, path string, between func()) []byte {
		data := read(t, path)
		between()
		must(t, os.Truncate(path, 0))
		return data
	},
	"truncate during a write": func(t *testing.T, path string, between func()) []byte {
		data := read(t, path)
		between()
		lines := bytes.SplitAfter(read(t, path), []byte("\n"))
		must(t, os.WriteFile(path, lines[len(lines)-2], 0o600))
		return data
	},
}

func TestRotationLosesNothing(t *testing.T) {
	for name, rotate := range rotators {
		t.Run(name, func(t *testing.T) {
			s := newService(t, filepath.Join(t.TempDir(), "ledger"))
			var pieces [][]byte
			for i := range 3 {
				id, second := fmt.Sprint("spans ", i), float64(10*i)
				s.take(id, second, second)
				s.send(id, 1, second)
				s.flush()
				pieces = append(pieces, rotate(t, s.path, func() {
					s.accept(fmt.Sprint("between ", i), second)
					s.flush()
				}))
				s.release(id, 1, second+3)
			}
			s.exit(30)
			restarted := newService(t, s.path)
			restarted.events[0].Time = at(40)
			restarted.accept("restarted", 40)
			restarted.exit(50)

			pieces = append(pieces, read(t, s.path))
			wantReplay(t, 7, 0, pieces...)
			slices.Reverse(pieces)
			wantReplay(t, 7, 0, pieces...)
			wantReplay(t, 7, 0, slices.Concat(pieces...))
		})
	}
}

func TestTruncationOfALongLedger(t *testing.T) {
	for between, gaps := range map[int]int{300: 0, 2000: 1} {
		s := newService(t, filepath.Join(t.TempDir(), "ledger"))
		tasks := 0
		work := func(n int) {
			for range n {
				tasks++
				s.accept(fmt.Sprint(tasks), float64(3*tasks))
			}
			s.flush()
		}
		work(2000)
		first := rotators["copy and truncate"](t, s.path, func() { work(between) })
		must(t, s.file.Close())
		rest := read(t, s.path)
		totals, err := ledger.Replay{}.Sources(sources(first, rest)...)
		must(t, err)
		if len(totals.Partial) != gaps || (totals.Attempts == tasks) != (gaps == 0) || len(rest) > 1<<20+1<<10 {
			t.Errorf("%d tasks in between: %s, partial %v, %d bytes repeated", between, summary(totals), totals.Partial, len(rest))
		}
	}
}

func TestAPieceIsReadAlone(t *testing.T) {
	s := newService(t, filepath.Join(t.TempDir(), "ledger"))
	s.take("spans", 0, 0)
	s.send("spans", 1, 0)
	s.flush()
	must(t, os.Remove(s.path))
	s.reply("spans", 1, 1)
	s.accept("whole", 2)
	s.exit(9)
	data := read(t, s.path)
	wantReplay(t, 1, 1, data)

	for i := range bytes.IndexByte(data, '\n') {
		damaged := slices.Clone(data)
		damaged[i] ^= 1
		if _, _, err := decode(damaged); err == nil || !strings.HasPrefix(err.Error(), "f:1: ") {
			t.Fatalf("byte %d of the header changed: got %v", i, err)
		}
		if _, torn, err := decode(data[:i]); err != nil || !torn {
			t.Fatalf("the header cut at %d: torn %t, error %v", i, torn, err)
		}
	}
}

func TestAPieceOfUncertainOriginIsRefused(t *testing.T) {
	s := newService(t, filepath.Join(t.TempDir(), "ledger"))
	s.accept("t", 0)
	s.flush()
	first := rotators["rename"](t, s.path, func() { s.exit(9) })
	twin := encode(t, sample()...)
	for want, files := range map[string][][]byte{
		"could continue":  {first, twin, read(t, s.path)},
		"does not follow": {twin, read(t, s.path)},
	} {
		if _, err := (ledger.Replay{}).Sources(sources(files...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALedgerThatCannotBeReplacedFails(t *testing.T) {
	dir := t.TempDir()
	s := newService(t, filepath.Join(dir, "ledger"))
	s.flush()
	must(t, os.RemoveAll(dir))
	if s.file.Append(sample()[3]) == nil {
		t.Error("a dispatch went to a deleted file")
	}
}

func TestEventsWithNoHeaderAreSetAside(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	lines := bytes.SplitAfter(encode(t, sample()...), []byte("\n"))
	must(t, os.WriteFile(path, slices.Concat(lines[4:]...), 0o600))
	s := newService(t, path)
	s.accept("restarted", 40)
	s.exit(50)
	aside, _ := filepath.Glob(path + ".headerless-*")
	if len(aside) != 1 {
		t.Fatalf("set aside: %v", aside)
	}
	wantReplay(t, 2, 0, slices.Concat(append(lines[:4], read(t, aside[0]))...), read(t, path))
}

func TestRotationAmongDurableAppends(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "ledger")
	file, err := ledger.OpenFile(path, ledger.FileOptions{Durable: true})
	must(t, err)
	must(t, file.Append(sample()[0]))
	var workers sync.WaitGroup
	for i := range 16 {
		workers.Go(func() {
			w := newWorker()
			w.accept(fmt.Sprint(i), 0)
			for j, e := range w.events[1:] {
				if j == i%7 {
					_ = os.Rename(path, fmt.Sprint(path, i)) // another may have just moved it
				}
				if err := file.Append(e); err != nil {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
	must(t, errors.Join(file.Append(ledger.Event{Kind: ledger.Close, Time: at(9)}), file.Close()))
	names, _ := filepath.Glob(path + "*")
	var pieces [][]byte
	for _, name := range names {
		pieces = append(pieces, read(t, name))
	}
	wantReplay(t, 16, 0, pieces...)
}
