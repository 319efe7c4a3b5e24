package sweep_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The trace's first minutes are quiet, and would pass at a mean rate that its burst cannot.
func TestCutTraceIsSweptWhole(t *testing.T) {
	rows := []string{"timestamp,input_tokens,output_tokens"}
	for i := range 200 {
		second := min(i*60, 590+i/20)
		rows = append(rows, fmt.Sprintf("2027-01-01T00:%02d:%02dZ,2000,600", second/60, second%60))
	}
	path := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(path, []byte(strings.Join(rows, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	rate := func(cut ...string) float64 {
		set := append([]string{fmt.Sprintf("workload={trace: file: %q}", path), quota("rpm", 60)}, cut...)
		r := run(t, loose(t, set...), quick)
		if r.Rate == nil {
			t.Fatalf("%v: %s", cut, text(r))
		}
		return *r.Rate
	}
	whole := rate()
	for _, cut := range []string{"workload.duration=2m", `workload.phases=[{name: "start", duration: "2m"}]`} {
		if got := rate(cut); got > whole*1.05 {
			t.Errorf("%s: %g tasks a minute, where the whole trace allows %g", cut, got, whole)
		}
	}
}
