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
	Method  method   `json:"method"`
	Figures []figure `json:"figures"`
	// took is known only in the run that measured the row.
	took time.Duration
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

// describeAll reports a miss and does not fail for it, as a busy machine can cause one.
func describeAll(engines []figure, saved []result) string {
	text := appendFigures([]byte("Each line is a median (least to most).\n"), "engines", engines)
	for _, r := range saved {
		text = fmt.Appendf(text, "\n== %s (%v): %s\n", r.Row, r.Method, r.Describe())
		text = appendFigures(text, r.Row, r.Figures)
	}
	return stats.Table(text)
}

func appendFigures(text []byte, row string, figures []figure) []byte {
	for _, f := range figures {
		text = fmt.Appendf(text, "\n[%s] %s, %s\n", row, f.Title, f.Unit)
		for _, s := range f.Series {
			text = fmt.Appendf(text, "  %s\t%v\t%d samples\n", s.Name, s.spread(), len(s.Samples))
		}
		for _, t := range f.Targets {
			text = fmt.Appendf(text, "  Target: %v\n", t)
		}
	}
	return text
}

// describeTimes says how long each row of this run took.
func describeTimes(measured []result) string {
	if len(measured) == 0 {
		return ""
	}
	text := []byte("\nROW\tTOOK\tMETHOD\n")
	var total time.Duration
	for _, r := range measured {
		text = fmt.Appendf(text, "%s\t%v\t%v\n", r.Row, r.took, r.Method)
		total += r.took
	}
	return stats.Table(fmt.Appendf(text, "in all\t%v\n", total))
}
