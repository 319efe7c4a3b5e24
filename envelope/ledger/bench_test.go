package ledger_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// BenchmarkWrite sets the writer beside encoding/json, which adds no checksum.
func BenchmarkWrite(b *testing.B) {
	events, writer, encoder := sample()[1:8], ledger.NewWriter(io.Discard), json.NewEncoder(io.Discard)
	var own, plain time.Duration
	for b.Loop() {
		start := time.Now()
		for _, e := range events {
			_ = writer.Append(e)
		}
		middle := time.Now()
		for i := range events {
			_ = encoder.Encode(&events[i])
		}
		own, plain = own+middle.Sub(start), plain+time.Since(middle)
	}
	b.ReportMetric(float64(own)/float64(b.N), "ns/op")
	b.ReportMetric(float64(own)/float64(plain), "×json")
}

// BenchmarkFile appends one event, with the look at the path that finds a rotation.
func BenchmarkFile(b *testing.B) {
	file, err := ledger.OpenFile(filepath.Join(b.TempDir(), "ledger"), ledger.FileOptions{})
	must(b, err)
	event := sample()[3]
	for b.Loop() {
		_ = file.Append(event) // Close reports it
	}
	must(b, file.Close())
}

// BenchmarkDurable shows what concurrent appends gain by sharing a sync.
func BenchmarkDurable(b *testing.B) {
	for _, goroutines := range []int{1, 64} {
		b.Run(fmt.Sprintf("%dPerCPU", goroutines), func(b *testing.B) {
			file, err := ledger.OpenFile(filepath.Join(b.TempDir(), "ledger"), ledger.FileOptions{Durable: true})
			must(b, err)
			event := sample()[3]
			b.SetParallelism(goroutines)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					_ = file.Append(event) // Close reports it
				}
			})
			must(b, file.Close())
		})
	}
}

// BenchmarkReplay rebuilds tasks that came at 6,000 a minute.
func BenchmarkReplay(b *testing.B) {
	for _, tasks := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(tasks), func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "ledger")
			file, err := os.Create(path)
			must(b, err)
			buffer := bufio.NewWriter(file)
			writer, w := ledger.NewWriter(buffer), newWorker()
			for i := range tasks {
				w.accept("task-"+strconv.Itoa(i), float64(i)/100)
				for _, e := range w.events {
					must(b, writer.Append(e))
				}
				w.events = w.events[:0]
				clear(w.intakes)
			}
			must(b, errors.Join(buffer.Flush(), file.Close()))

			var memory runtime.MemStats
			for b.Loop() {
				seen := 0
				totals, err := ledger.Replay{Visit: func(*ledger.History) error {
					if seen++; seen == tasks*9/10 {
						runtime.GC()
						runtime.ReadMemStats(&memory)
					}
					return nil
				}}.Files(path)
				if err != nil || totals.Dispositions[ledger.Accepted] != tasks {
					b.Fatal(totals, err)
				}
			}
			b.ReportMetric(float64(memory.HeapAlloc)/1e6, "MB-held")
		})
	}
}
