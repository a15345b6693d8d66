// Package stats sums up the samples of a measurement, and formats the outcome.
//
// An infinite sample stands for something that did not happen within its limit.
// It sorts last, so a trial that never finished still weighs on the median.
package stats

import (
	"fmt"
	"math"
	"slices"
)

// Spread is the median of some samples, with the least and the most.
type Spread[T ~float64] struct {
	Median T `json:"median"`
	Min    T `json:"min"`
	Max    T `json:"max"`
}

// SpreadOf needs at least one sample.
func SpreadOf[T ~float64](samples []T) Spread[T] {
	sorted := slices.Sorted(slices.Values(samples))
	n := len(sorted)
	return Spread[T]{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}

// String gives "median (least to most)", or a dash if nothing happened in any sample.
func (s Spread[T]) String() string {
	if !Finite(s.Min) {
		return Format(s.Min)
	}
	return fmt.Sprintf("%s (%s to %s)", Format(s.Median), Format(s.Min), Format(s.Max))
}

// Ratio divides each of our samples by the peer's of the same round, and then takes
// the median, so that a slow spell of the machine weighs on both sides alike.
func Ratio(ours, peer []float64) float64 {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / peer[i]
	}
	return SpreadOf(ratios).Median
}

// Finite reports whether a value is neither infinite nor NaN.
func Finite[T ~float64](value T) bool {
	return !math.IsInf(float64(value), 0) && !math.IsNaN(float64(value))
}
