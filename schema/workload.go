package schema

import "slices"

// Workload is the traffic that is offered under load. Any part may be absent,
// since flags can supply it.
type Workload struct {
	// Rate is in tasks a minute.
	Rate     float64  `json:"rate,omitempty"`
	Duration Duration `json:"duration,omitzero"`
	// RunsPerDay is 0 if the charter does not say how often the workload runs.
	RunsPerDay float64 `json:"runsPerDay,omitempty"`
	Mix        []Slice `json:"mix,omitempty"`
	Trace      *Trace  `json:"trace,omitempty"`
	Phases     []Phase `json:"phases,omitempty"`
}

// Slice is one kind of task in a mix.
type Slice struct {
	Name   string  `json:"name"`
	Weight float64 `json:"weight"`
	Input  Size    `json:"input"`
	Output Size    `json:"output"`
	// Class is "interactive" or "offline".
	Class string `json:"class"`
	Cache Cache  `json:"cache,omitzero"`
	// Invalid is the share of these tasks whose input the service refuses.
	Invalid float64 `json:"invalid"`
}

// Cache is the tokens that a request reads from and writes to the prompt cache.
type Cache struct {
	Read  int64 `json:"read"`
	Write int64 `json:"write"`
}

// Size is a number of tokens: Fixed if Kind is empty, else a distribution.
type Size struct {
	Fixed int64 `json:"-"`
	// Kind is "", "uniform", "lognormal" or "empirical".
	Kind string `json:"kind"`
	Min  int64  `json:"min,omitempty"`
	// Max is 0 for a log-normal with no upper cut.
	Max    int64   `json:"max,omitempty"`
	Median int64   `json:"median,omitempty"`
	P95    int64   `json:"p95,omitempty"`
	Values []int64 `json:"values,omitempty"`
}

// Typical returns the median size.
func (s Size) Typical() int64 {
	switch s.Kind {
	case "uniform":
		return (s.Min + s.Max) / 2
	case "lognormal":
		if s.Max > 0 && s.Median > s.Max {
			return s.Max
		}
		return max(s.Median, s.Min)
	case "empirical":
		return slices.Sorted(slices.Values(s.Values))[len(s.Values)/2]
	}
	return s.Fixed
}

// smallest returns a size that no draw is below.
func (s Size) smallest() int64 {
	if s.Kind == "empirical" {
		return slices.Min(s.Values)
	}
	return max(s.Fixed, s.Min)
}

// Trace names a file of recorded arrivals and sizes, and says how to read it.
type Trace struct {
	// File is empty if the other fields only serve a trace named on the command line.
	File       string       `json:"file,omitempty"`
	Scale      float64      `json:"scale"`
	Repeat     int          `json:"repeat"`
	Cut        bool         `json:"cut,omitempty"`
	Columns    TraceColumns `json:"columns,omitzero"`
	TimeUnit   string       `json:"timeUnit,omitempty"`
	TimeFormat string       `json:"timeFormat,omitempty"`
	Decimal    string       `json:"decimal,omitempty"`
	Model      string       `json:"model,omitempty"`
	Failed     string       `json:"failed,omitempty"`
	Cached     string       `json:"cached,omitempty"`
}

// TraceColumns names the columns of a trace that cannot be recognised.
type TraceColumns struct {
	Time       string `json:"time,omitempty"`
	Input      string `json:"input,omitempty"`
	Output     string `json:"output,omitempty"`
	CacheRead  string `json:"cacheRead,omitempty"`
	CacheWrite string `json:"cacheWrite,omitempty"`
	Name       string `json:"name,omitempty"`
	Model      string `json:"model,omitempty"`
}

// Traced reports whether a trace takes the place of the rate and the mix.
func (w *Workload) Traced() bool { return w.Trace != nil && w.Trace.File != "" }

// Phase is one stretch of a workload.
type Phase struct {
	Name     string   `json:"name"`
	Duration Duration `json:"duration"`
	// Rate is 0 for the workload's own rate, and RampTo is 0 for a steady one.
	Rate           float64 `json:"rate,omitempty"`
	RampTo         float64 `json:"rampTo,omitempty"`
	Burst          int     `json:"burst"`
	Slowdown       float64 `json:"slowdown"`
	CapacityErrors float64 `json:"capacityErrors"`
	Outage         bool    `json:"outage"`
}

// Objective is what a workload must achieve. A zero duration sets no bound.
type Objective struct {
	OnTime   float64          `json:"onTime"`
	Offline  OfflineObjective `json:"offline,omitzero"`
	QueueAge Duration         `json:"queueAge,omitzero"`
	Recovery Duration         `json:"recovery,omitzero"`
	// Lost and Replayed count tasks in one disturbance. nil sets no bound.
	Lost     *int `json:"lost,omitempty"`
	Replayed *int `json:"replayed,omitempty"`
}

// OfflineObjective is what differs for offline tasks. A zero share is that of the others.
type OfflineObjective struct {
	OnTime float64 `json:"onTime"`
}

// Steady reports whether the workload is one rate, and so stands for that rate kept up.
func (w *Workload) Steady() bool { return !w.Traced() && len(w.Phases) == 0 }

// OfflineShare is the expected share of tasks that are offline.
func (w *Workload) OfflineShare() float64 {
	if w.Traced() || len(w.Mix) == 0 {
		return 0
	}
	var offline, all float64
	for _, s := range w.Mix {
		all += s.Weight
		if s.Class == "offline" {
			offline += s.Weight
		}
	}
	return offline / all
}
