package objective

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBoundWithNoLossesIsClopperPearson(t *testing.T) {
	// For five degrees of freedom, t is 2.015 where z is 1.645.
	want := 1 - math.Pow(0.05, 1/(6000*1.6449*1.6449/2.0150/2.0150))
	if got := newSample(slices.Repeat([]Count{{Tasks: 1000, Accepted: 1000}}, 6)).mostLost(confidence); math.Abs(got/want-1) > 1e-3 {
		t.Errorf("got %g, want %g", got, want)
	}
	if got := newSample(make([]Count, 6)).mostLost(confidence); got != 1 {
		t.Errorf("with no tasks the bound is %g", got)
	}
}

func TestBoundCoversClusteredLosses(t *testing.T) {
	const trials, tasks, share = 1000, 2000, 0.01
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct{ seeds, cluster int }{{6, 1}, {6, 5}, {24, 1}, {24, 5}, {24, 20}} {
		below := 0
		for range trials {
			runs := make([]Count, c.seeds)
			for i := range runs {
				runs[i] = Count{Tasks: tasks, Accepted: tasks}
				for at := random.ExpFloat64(); at < tasks*share/float64(c.cluster); at += random.ExpFloat64() {
					runs[i].Accepted -= 1 + random.IntN(2*c.cluster-1)
				}
			}
			if newSample(runs).mostLost(confidence) < share {
				below++
			}
		}
		if t.Logf("%+v: %d of %d", c, below, trials); below > trials*65/1000 || below < trials/100 {
			t.Errorf("%+v: the bound was below the true share in %d of %d trials, want about 5%%", c, below, trials)
		}
	}
}
