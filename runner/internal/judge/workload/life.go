package workload

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/schema"
)

// meanTask is a task of the workload's mean sizes. prompt counts cached tokens, and offline is a share.
type meanTask struct{ prompt, output, offline float64 }

func (p *Plan) meanTask() (mean meanTask) {
	if p.trace != nil {
		rows := float64(p.trace.Len())
		for row := range p.trace.All() {
			mean.prompt += promptOf(row) / rows
			mean.output += float64(row.Output) / rows
		}
		return mean
	}
	// Each slice gets draws of its own, so that a rare and large one is not missed.
	random := rand.New(rand.NewPCG(1, 1))
	draws := max(1024/len(p.mix), 16)
	for i := range p.mix {
		slice := &p.mix[i]
		share := slice.Weight / p.weights[len(p.weights)-1]
		mean.prompt += share * float64(slice.Cache.Read+slice.Cache.Write)
		for range draws {
			mean.prompt += share * float64(size(&slice.Input, random)) / float64(draws)
			mean.output += share * float64(size(&slice.Output, random)) / float64(draws)
		}
		if slice.Class == "offline" {
			mean.offline += share
		}
	}
	return mean
}

// replyTime is the mean seconds of one reply, on the slower route and in the slowest phase.
func (p *Plan) replyTime(c *schema.Charter, task meanTask) float64 {
	on := func(l *schema.Latency, ceiling int32) float64 {
		if l == nil {
			return 1
		}
		median := l.Base.Seconds() + l.PerInputToken.Seconds()*task.prompt +
			l.PerOutputToken.Seconds()*min(task.output, float64(ceiling))
		return median * math.Exp(l.Spread*l.Spread/2)
	}
	reply := time.Millisecond.Seconds()
	for _, phase := range p.Phases {
		reply = max(reply, phase.Slowdown*on(c.Service.Latency, c.Route.MaxTokens))
	}
	if f := c.Route.Fallback; f != nil && f.Latency != nil {
		reply = max(reply, on(f.Latency, f.MaxTokens))
	}
	return reply
}

// life is the seconds that a task takes if each call needs all of its attempts, and nothing queues.
func life(c *schema.Charter, reply float64) float64 {
	r := c.Retry
	// The SDK's own first wait after a throttle.
	wait := time.Second
	for _, layer := range []envelope.Layer{r.App, r.Gateway.Layer, r.Worker} {
		if layer.Attempts > 1 {
			wait = max(wait, layer.Backoff.Duration)
		}
	}
	// An attempt that is refused takes no time, but one that times out does.
	failure := min(r.AttemptTimeout.Seconds(), reply)
	call := reply
	longest := max(wait, 20*time.Second)
	for range r.MaxAttempts - 1 {
		call += failure + wait.Seconds()
		wait = min(2*wait, longest)
	}
	return float64(c.Task.Calls)*call + c.Task.Validation.Seconds()
}
