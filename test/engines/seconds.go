package main

import (
	"time"

	"lifeboat.dev/lifeboat/test/stats"
)

func between(start, end time.Time) stats.Seconds {
	if end.IsZero() {
		return stats.Never
	}
	return stats.Seconds(end.Sub(start).Seconds())
}

// spread sums up one measurement over a scenario's trials.
type spread = stats.Spread[stats.Seconds]

func spreadOf(trials []trial, pick func(trial) stats.Seconds) spread {
	values := make([]stats.Seconds, len(trials))
	for i, t := range trials {
		if values[i] = pick(t); !values[i].Happened() {
			values[i] = stats.Never
		}
	}
	return stats.SpreadOf(values)
}
