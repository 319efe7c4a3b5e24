package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const (
	pythonExample = repoScripts + "apps/python/charter.cue"
	nodeExample   = repoScripts + "apps/node/charter.cue"
)

func needExamples(b *testing.B) {
	if exec.Command("python3", "-c", "import boto3, fastapi, uvicorn").Run() != nil {
		b.Skip("it needs boto3, FastAPI and uvicorn")
	}
	if _, err := os.Stat(repoScripts + "node_modules"); err != nil {
		b.Skip("it needs npm ci in scripts")
	}
}

func BenchmarkProcessFixtures(b *testing.B) {
	needExamples(b)
	binary := built(b)
	for b.Loop() {
		slow, _ := timeTest(b, binary, "-c", pythonExample, "--speed", "1")
		fast, _ := timeTest(b, binary, "-c", pythonExample)
		b.ReportMetric(fast.Seconds(), "s/virtual")
		b.ReportMetric(float64(slow)/float64(fast), "×sooner")
	}
}

// BenchmarkProcessLoad has answers so short that the examples' allocation lets nearly every task through.
func BenchmarkProcessLoad(b *testing.B) {
	needExamples(b)
	binary := built(b)
	runtimes, _ := filepath.Abs(repoScripts + "testdata/runtimes")
	examples, _ := filepath.Abs(filepath.Dir(pythonExample))
	b.Setenv("PYTHONPATH", runtimes+string(os.PathListSeparator)+examples)
	for name, subject := range map[string][]string{
		"python":  {"-c", pythonExample},
		"node":    {"-c", nodeExample},
		"fastapi": {"-c", pythonExample, "--app", "uvicorn on_fastapi:app --port $PORT"},
	} {
		args := append([]string{
			"load", "--json", "--set", "service.refill=sliding",
			"--set", `workload={rate: 50, duration: "1h", mix: [{name: "note", input: 200, output: 20}]}`,
		}, subject...)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				start := time.Now()
				out, err := exec.Command(binary, args...).Output()
				took := time.Since(start)
				var result struct {
					Tasks     int
					ComputeNs time.Duration
				}
				if err != nil || json.Unmarshal(out, &result) != nil {
					b.Fatalf("%v\n%s", err, out)
				}
				b.ReportMetric(float64(time.Hour)/float64(took), "×real-time")
				b.ReportMetric(float64(took)/float64(result.ComputeNs)/float64(result.Tasks), "×its-own-computing")
			}
		})
	}
}
