package trace_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// constructed makes a trace of Poisson arrivals with inputs up to 200,000 tokens.
func constructed(rows int, form string) string {
	random := rand.New(rand.NewPCG(1, 2))
	start := time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC)
	lines := make([]string, rows)
	var at time.Duration
	for i := range lines {
		at += time.Duration(random.ExpFloat64() * float64(100*time.Millisecond))
		input, output := 1+random.IntN(200_000), 1+random.IntN(2000)
		if form == "jsonl" {
			lines[i] = fmt.Sprintf(`{"timestamp": %d, "input_length": %d, "output_length": %d, "hash_ids": [0, 1, 2, 3]}`+"\n", at.Milliseconds(), input, output)
		} else {
			lines[i] = fmt.Sprintf("%s,%d,%d\r\n", start.Add(at).Format("2006-01-02 15:04:05.0000000"), input, output)
		}
	}
	if form == "jsonl" {
		return strings.Join(lines, "")
	}
	if form == "shuffled-csv" {
		random.Shuffle(rows, func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	}
	return "TIMESTAMP,ContextTokens,GeneratedTokens\r\n" + strings.Join(lines, "")
}

// BenchmarkRead's baseline splits the same CSV into cells and does nothing with them.
func BenchmarkRead(b *testing.B) {
	for _, rows := range []int{1000, 1_000_000} {
		for _, form := range []string{"baseline", "csv", "shuffled-csv", "jsonl"} {
			b.Run(fmt.Sprintf("%d/%s", rows, form), func(b *testing.B) {
				file := constructed(rows, form)
				b.ReportAllocs()
				for b.Loop() {
					if form == "baseline" {
						splitCells(b, file)
					} else if got := mustRead(b, file, options{}).Len(); got != rows {
						b.Fatalf("got %d rows, want %d", got, rows)
					}
				}
			})
		}
	}
}

func splitCells(b *testing.B, file string) {
	b.Helper()
	r := csv.NewReader(strings.NewReader(file))
	r.ReuseRecord = true
	for {
		if _, err := r.Read(); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			b.Fatal(err)
		}
	}
}
