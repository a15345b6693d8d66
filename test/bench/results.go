package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"lifeboat.dev/lifeboat/test/stats"
)

const resultsFile = "bench.json"

// result is one row's figures. It names its own machine, since rows can be run apart.
type result struct {
	Row      string    `json:"row"`
	Finished time.Time `json:"finished"`
	Machine  machine   `json:"machine"`
	Figures  []figure  `json:"figures"`
}

type machine struct {
	Platform string `json:"platform"`
	CPU      string `json:"cpu,omitempty"`
	Cores    int    `json:"cores"`
	Go       string `json:"go"`
}

func newResult(row string, figures []figure) result {
	m := machine{Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.NumCPU(), Go: runtime.Version()}
	if info, err := os.ReadFile("/proc/cpuinfo"); err == nil {
		if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
			m.CPU = string(match[1])
		}
	}
	return result{Row: row, Finished: time.Now().UTC().Truncate(time.Second), Machine: m, Figures: figures}
}

// loadJSON returns the zero value if there is no such file.
func loadJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return value, fmt.Errorf("reading %s: %w", path, err)
	}
	return value, nil
}

func loadResults(dir string) ([]result, error) {
	return loadJSON[[]result](filepath.Join(dir, resultsFile))
}

// saveResult replaces one row of the saved results.
func saveResult(dir string, latest result) error {
	results, err := loadResults(dir)
	if err != nil {
		return err
	}
	results = append(slices.DeleteFunc(results, func(r result) bool { return r.Row == latest.Row }), latest)
	order := rowNames()
	slices.SortFunc(results, func(a, b result) int { return slices.Index(order, a.Row) - slices.Index(order, b.Row) })
	data, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(dir, resultsFile, append(data, '\n'))
}

func writeFile(dir, name string, data []byte) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), data, 0o600)
}

// describe reports a miss and does not fail for it, as a busy machine can cause one.
func describe(results []result) string {
	text := []byte("Each line is a median (least to most).\n")
	for _, r := range results {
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
