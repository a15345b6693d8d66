package main

import (
	"fmt"
	"path/filepath"
	"slices"

	"k8s.io/utils/ptr"
)

// engineReport is what the chart needs of engines.json, which make test-engines writes.
type engineReport struct {
	LimitSeconds float64        `json:"limitSeconds"`
	Results      []engineResult `json:"results"`
}

type engineResult struct {
	Scenario string        `json:"scenario"`
	Trials   []engineTrial `json:"trials"`
}

// engineTrial has nil for what did not happen within the limit.
type engineTrial struct {
	Bound   *float64 `json:"bound"`
	Running *float64 `json:"running"`
}

func replacementBound(t engineTrial) *float64 { return t.Bound }
func tasksRunning(t engineTrial) *float64     { return t.Running }

type engineBar struct {
	scenario, label string
	ours            bool
}

var enginePanels = []struct {
	title string
	pick  func(engineTrial) *float64
	bars  []engineBar
}{
	{"Flink, 15 s heartbeat: death to replacement bound", replacementBound, []engineBar{
		{"flink-15s-quota-scheduler", "quota, scheduler", true}, {"flink-15s-quota-descheduler", "quota, descheduler", true}, {"flink-15s-no-quota", "no quota", false},
	}},
	{"Flink: death to all tasks running", tasksRunning, []engineBar{
		{"flink-quota-descheduler", "quota, descheduler", true}, {"flink-no-quota", "no quota", false}, {"flink-quota-no-help", "quota, no help", false},
	}},
	{"Spark: death to new executor bound", replacementBound, []engineBar{
		{"spark-quota-descheduler", "quota, descheduler", true}, {"spark-no-quota", "no quota", false}, {"spark-quota-no-help", "quota, no help", false},
	}},
}

// engineFigures returns none if the engines have not been measured.
func engineFigures(dir string) ([]figure, error) {
	report, err := loadJSON[engineReport](filepath.Join(dir, "engines.json"))
	var figures []figure
	for _, panel := range enginePanels {
		f, cutOff := figure{Title: panel.title, Unit: "s"}, false
		for _, bar := range panel.bars {
			if s := report.series(bar, panel.pick); len(s.Samples) > 0 {
				f.Series, cutOff = append(f.Series, s), cutOff || slices.Contains(s.Samples, report.LimitSeconds)
			}
		}
		if cutOff {
			f.Title += fmt.Sprintf(" (cut off at %gs)", report.LimitSeconds)
		}
		if len(f.Series) > 0 {
			figures = append(figures, f)
		}
	}
	return figures, err
}

func (r engineReport) series(bar engineBar, pick func(engineTrial) *float64) series {
	s := series{Name: bar.label, Ours: bar.ours}
	for _, result := range r.Results {
		if result.Scenario != bar.scenario {
			continue
		}
		for _, trial := range result.Trials {
			s.add(ptr.Deref(pick(trial), r.LimitSeconds))
		}
	}
	return s
}
