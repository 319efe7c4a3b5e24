package isolate

import (
	"sync/atomic"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/run/process"
)

// fence keeps one copy offline. The inert Bedrock is in the copy's memory, so
// any call to AWS that arrives here comes from a client that ignores env.AWS.
type fence struct {
	*process.Fence
	firstCall atomic.Pointer[string]
}

func newFence() (f *fence, err error) {
	f = &fence{}
	called := func(what string) { f.firstCall.CompareAndSwap(nil, &what) }
	f.Fence, err = process.NewFence(process.Listen, bedrock.Refuser(called), called)
	return f, err
}

// judge fails a copy that called AWS, whatever its own result: its rules never saw the call.
func (f *fence) judge(site Site) error {
	what := f.firstCall.Load()
	if what != nil {
		return &Crash{Message: "the subject called " + *what + " without env.AWS, which breaks the binding rule. " +
			"The call was refused: build every client from env.AWS"}
	}
	for _, line := range f.Refusals("replace that service with a fake in memory") {
		site.t.Log(line)
	}
	return nil
}
