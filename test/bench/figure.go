package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// figure is one quantity, measured for Lifeboat and for what it is compared with.
type figure struct {
	Title   string   `json:"title"`
	Unit    string   `json:"unit"`
	Series  []series `json:"series"`
	Targets []target `json:"targets,omitempty"`
}

// compare adds a series, and a target for the first series over it.
func (f *figure) compare(other series, limit float64) {
	f.Series, f.Targets = append(f.Series, other), append(f.Targets, ratio(f.Series[0], other, limit))
}

// series is one contender's samples, in the order of the rounds.
type series struct {
	Name    string    `json:"name"`
	Ours    bool      `json:"lifeboat"`
	Samples []float64 `json:"samples"`
}

// add keeps four significant digits, which is more than any of these measurements has.
func (s *series) add(sample float64) { s.Samples = append(s.Samples, round(sample, 4)) }

func (s series) spread() spread {
	sorted := slices.Sorted(slices.Values(s.Samples))
	n := len(sorted)
	return spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}

type spread struct{ Median, Min, Max float64 }

func (s spread) String() string {
	return fmt.Sprintf("%s (%s to %s)", format(s.Median), format(s.Min), format(s.Max))
}

// target is a number that follows from a figure, and the most that it should be.
type target struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Limit float64 `json:"limit"`
}

func (t target) String() string {
	outcome := "met"
	if t.Value > t.Limit {
		outcome = "MISSED"
	}
	return fmt.Sprintf("%s: %s, at most %s: %s", t.Name, format(t.Value), format(t.Limit), outcome)
}

// ratio compares within each round and then takes the median, so that a slow
// spell of the machine weighs on both sides alike.
func ratio(ours, peer series, limit float64) target {
	var ratios series
	for i, sample := range ours.Samples {
		ratios.add(sample / peer.Samples[i])
	}
	return target{Name: ours.Name + " over " + peer.Name, Value: ratios.spread().Median, Limit: limit}
}

func round(value float64, digits int) float64 {
	if value == 0 {
		return 0
	}
	scale := math.Pow10(digits - 1 - int(math.Floor(math.Log10(math.Abs(value)))))
	return math.Round(value*scale) / scale
}

func format(value float64) string { return strconv.FormatFloat(round(value, 3), 'f', -1, 32) }
