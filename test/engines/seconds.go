package main

import (
	"encoding/json"
	"math"
	"strconv"
	"time"

	"lifeboat.dev/lifeboat/test/stats"
)

// seconds is a measured time. It is infinite for what did not happen, so that a
// trial that never recovered still weighs on the median.
type seconds float64

var never = seconds(math.Inf(1))

func between(start, end time.Time) seconds {
	if end.IsZero() {
		return never
	}
	return seconds(end.Sub(start).Seconds())
}

func (s seconds) happened() bool { return stats.Finite(s) }

func (s seconds) String() string { return stats.Format(s) }

// field is the form for a CSV file: empty for what did not happen.
func (s seconds) field() string {
	if !s.happened() {
		return ""
	}
	return strconv.FormatFloat(float64(s), 'f', 2, 64)
}

// MarshalJSON writes null for what did not happen.
func (s seconds) MarshalJSON() ([]byte, error) {
	if !s.happened() {
		return json.Marshal(nil)
	}
	return []byte(s.field()), nil
}

// UnmarshalJSON reads null as what did not happen.
func (s *seconds) UnmarshalJSON(data []byte) error {
	*s = never
	return json.Unmarshal(data, (*float64)(s)) // A null leaves the value as it is.
}

// spread sums up one measurement over a scenario's trials.
type spread = stats.Spread[seconds]

func spreadOf(trials []trial, pick func(trial) seconds) spread {
	values := make([]seconds, len(trials))
	for i, t := range trials {
		if values[i] = pick(t); !values[i].happened() {
			values[i] = never
		}
	}
	return stats.SpreadOf(values)
}
