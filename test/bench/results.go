package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"lifeboat.dev/lifeboat/test/results"
	"lifeboat.dev/lifeboat/test/stats"
)

const resultsFile = "bench.json"

// result is one row's figures.
type result struct {
	Row      string    `json:"row"`
	Finished time.Time `json:"finished"`
	results.Origin
	Figures []figure `json:"figures"`
}

func loadResults(dir string) ([]result, error) {
	return results.LoadJSON[[]result](filepath.Join(dir, resultsFile))
}

// saveResult replaces one row of the saved results.
func saveResult(dir string, latest result) error {
	saved, err := loadResults(dir)
	if err != nil {
		return err
	}
	saved = append(slices.DeleteFunc(saved, func(r result) bool { return r.Row == latest.Row }), latest)
	order := rowNames()
	slices.SortFunc(saved, func(a, b result) int { return slices.Index(order, a.Row) - slices.Index(order, b.Row) })
	return results.SaveJSON(filepath.Join(dir, resultsFile), saved)
}

// describe reports a miss and does not fail for it, as a busy machine can cause one.
func describe(all []result) string {
	text := []byte("Each line is a median (least to most).\n")
	for _, r := range all {
		for _, f := range r.Figures {
			text = fmt.Appendf(text, "\n[%s] %s, %s\n", r.Row, f.Title, f.Unit)
			for _, s := range f.Series {
				text = fmt.Appendf(text, "  %s\t%v\t%d samples\n", s.Name, s.spread(), len(s.Samples))
			}
			for _, t := range f.Targets {
				text = fmt.Appendf(text, "  Target: %v\n", t)
			}
		}
	}
	return stats.Table(text)
}
