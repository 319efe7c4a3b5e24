package verdict

import "fmt"

// Finding is a reason for a verdict other than pass.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	// Line and Command place it in a script. Line is 0 for one on the run as a whole.
	Line    int    `json:"line,omitempty"`
	Command string `json:"command,omitempty"`
	Task    string `json:"task,omitempty"`
	Message string `json:"message"`
	// Fix is the command or the charter line that would clear it.
	Fix string `json:"fix,omitempty"`
	// Waivable is set if a script could not bring its situation about.
	Waivable bool `json:"waivable,omitempty"`
}

// Findingf returns a finding that has only a message.
func Findingf(outcome Verdict, format string, args ...any) Finding {
	return Finding{Verdict: outcome, Message: fmt.Sprintf(format, args...)}
}

func (f Finding) String() string {
	if f.Fix == "" {
		return fmt.Sprintf("%s: %s", f.Verdict, f.Message)
	}
	return fmt.Sprintf("%s: %s\n%s", f.Verdict, f.Message, f.Fix)
}

// Lines puts each finding into words.
func Lines(findings []Finding) (lines []string) {
	for _, f := range findings {
		lines = append(lines, f.String())
	}
	return lines
}

// Worst is the verdict that findings leave.
func Worst(findings []Finding) Verdict {
	worst := Pass
	for _, f := range findings {
		worst = worst.Worse(f.Verdict)
	}
	return worst
}

// Check sets one threshold beside what was observed.
type Check struct {
	Name      string  `json:"name"`
	Verdict   Verdict `json:"verdict"`
	Threshold string  `json:"threshold"`
	Observed  string  `json:"observed"`
	// Fix is the line or the command that would clear it.
	Fix string `json:"fix,omitempty"`
	// OfLoad is set if less load might meet it.
	OfLoad bool `json:"ofLoad,omitempty"`
}
