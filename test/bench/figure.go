package main

import (
	"fmt"

	"lifeboat.dev/lifeboat/test/stats"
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
func (s *series) add(sample float64) { s.Samples = append(s.Samples, stats.Round(sample, 4)) }

func (s series) spread() stats.Spread[float64] { return stats.SpreadOf(s.Samples) }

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
	return fmt.Sprintf("%s: %s, at most %s: %s", t.Name, stats.Format(t.Value), stats.Format(t.Limit), outcome)
}

func ratio(ours, peer series, limit float64) target {
	return target{Name: ours.Name + " over " + peer.Name, Value: stats.Round(stats.Ratio(ours.Samples, peer.Samples), 4), Limit: limit}
}
