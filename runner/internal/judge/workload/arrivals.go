package workload

import (
	"iter"
	"math"
	"math/rand/v2"
	"sort"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/trace"
	"github.com/cutoff/cutoff/schema"
)

// Arrival is one task to offer.
type Arrival struct {
	// At is the time since the run began.
	At time.Duration
	// ID is t1, t2 and so on, or p2t1 for the first task of the second phase.
	ID           string
	Slice, Phase string
	// Input counts cache writes, and not cache reads. Output is what the model would write with no ceiling.
	Input, Output, CacheRead, CacheWrite int64
	// Invalid is set if the service is to refuse the input.
	Invalid bool
	Offline bool
}

// Arrivals yields the tasks in order of time. With one seed, a change of rate
// moves the same tasks closer together, so that two runs differ by little else.
func (p *Plan) Arrivals(seed uint64) iter.Seq[Arrival] {
	if p.trace != nil {
		return p.replayed
	}
	return func(yield func(Arrival) bool) {
		seeds := rand.New(rand.NewPCG(seed, 1))
		for i, phase := range p.Phases {
			gaps := stream(seeds)
			sizes := stream(seeds)
			number := 0
			for at := range phase.times(gaps) {
				number++
				a := p.draw(sizes)
				a.At = at
				a.ID = phase.id(i, number)
				a.Phase = phase.Name
				if !yield(p.uncached(a)) {
					return
				}
			}
		}
	}
}

func stream(seeds *rand.Rand) *rand.Rand {
	return rand.New(rand.NewPCG(seeds.Uint64(), seeds.Uint64()))
}

func (p Phase) id(index, number int) string {
	if p.Name == "" {
		return "t" + strconv.Itoa(number)
	}
	return "p" + strconv.Itoa(index+1) + "t" + strconv.Itoa(number)
}

// times maps a Poisson process of rate 1 through the inverse of the phase's expected count.
func (p Phase) times(gaps *rand.Rand) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		for range p.Burst {
			if !yield(p.Start) {
				return
			}
		}
		minutes := p.Duration.Minutes()
		slope := (p.RampTo - p.Rate) / minutes
		expected := (p.Rate + p.RampTo) / 2 * minutes
		for count := gaps.ExpFloat64(); count < expected; count += gaps.ExpFloat64() {
			// This root of rate×t + slope×t²/2 = count stays exact as the slope goes to 0.
			t := 2 * count / (p.Rate + math.Sqrt(max(p.Rate*p.Rate+2*slope*count, 0)))
			if !yield(min(p.Start+time.Duration(t*float64(time.Minute)), p.End()-1)) {
				return
			}
		}
	}
}

func (p *Plan) draw(random *rand.Rand) Arrival {
	slice := &p.mix[sort.SearchFloat64s(p.weights, random.Float64()*p.weights[len(p.weights)-1])]
	return Arrival{
		Slice: slice.Name, Input: size(&slice.Input, random) + slice.Cache.Write, Output: size(&slice.Output, random),
		CacheRead: slice.Cache.Read, CacheWrite: slice.Cache.Write, Invalid: random.Float64() < slice.Invalid,
		Offline: slice.Class == "offline",
	}
}

func size(s *schema.Size, random *rand.Rand) int64 {
	switch s.Kind {
	case "uniform":
		return s.Min + random.Int64N(s.Max-s.Min+1)
	case "empirical":
		return s.Values[random.IntN(len(s.Values))]
	case "lognormal":
		const z95 = 1.6448536269514722
		tokens := float64(s.Median) * math.Pow(float64(s.P95)/float64(s.Median), random.NormFloat64()/z95)
		if s.Max > 0 {
			tokens = min(tokens, float64(s.Max))
		}
		return max(int64(math.Round(min(tokens, trace.MaxTokens))), s.Min)
	}
	return s.Fixed
}

func (p *Plan) replayed(yield func(Arrival) bool) {
	index := 0
	number := 0
	for playing := range p.repeat {
		for row := range p.trace.All() {
			at := p.rowTime(playing, row.At)
			if at >= p.Duration {
				return
			}
			for at >= p.Phases[index].End() {
				index++
				number = 0
			}
			number++
			phase := &p.Phases[index]
			if !yield(p.uncached(Arrival{
				At: at, ID: phase.id(index, number), Slice: row.Name, Phase: phase.Name,
				Input: int64(row.Input + row.CacheWrite), Output: int64(row.Output), CacheRead: int64(row.CacheRead),
				CacheWrite: int64(row.CacheWrite),
			})) {
				return
			}
		}
	}
}

// uncached makes a route without caching pay for the whole prompt.
func (p *Plan) uncached(a Arrival) Arrival {
	if !p.caching {
		a.Input += a.CacheRead
		a.CacheRead = 0
		a.CacheWrite = 0
	}
	return a
}
