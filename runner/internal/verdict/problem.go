package verdict

import "fmt"

// Problem is a reason for a verdict other than pass.
type Problem struct {
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	// Fix is the command or the charter line that would clear it.
	Fix string `json:"fix,omitempty"`
}

func (p Problem) String() string {
	if p.Fix == "" {
		return fmt.Sprintf("%s: %s", p.Verdict, p.Message)
	}
	return fmt.Sprintf("%s: %s\n%s", p.Verdict, p.Message, p.Fix)
}

// Worst is the verdict that problems leave.
func Worst(problems []Problem) Verdict {
	worst := Pass
	for _, p := range problems {
		worst = worst.Worse(p.Verdict)
	}
	return worst
}
