package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/utils/ptr"
)

// engineReport is what the table and the chart need of engines.json, which make test-engines writes.
type engineReport struct {
	LimitSeconds float64        `json:"limitSeconds"`
	Results      []engineResult `json:"results"`
}

type engineResult struct {
	Scenario string `json:"scenario"`
	// Finished is the same for the scenarios of one run.
	Finished time.Time `json:"finished"`
	// LimitSeconds is set if the scenario has a shorter limit than the report.
	LimitSeconds float64       `json:"limitSeconds"`
	Trials       []engineTrial `json:"trials"`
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

type enginePanel struct {
	title string
	pick  func(engineTrial) *float64
	bars  []engineBar
	// within, if set, is how many seconds the first bar's median may exceed the second's.
	// That is judged only if they ran side by side.
	within float64
}

var enginePanels = []enginePanel{
	{title: "Flink, 15 s heartbeat: death to replacement bound", pick: replacementBound, bars: []engineBar{
		{"flink-15s-quota-scheduler", "quota, scheduler", true}, {"flink-15s-quota-descheduler", "quota, descheduler", true}, {"flink-15s-no-quota", "no quota", false},
	}},
	{title: "Flink, Jobs waiting: death to replacement bound", pick: replacementBound, within: 2, bars: []engineBar{
		{"flink-15s-backlog", "backlog", true}, {"flink-15s-quota-scheduler", "no backlog", true}, {"flink-15s-backlog-unreserved", "backlog, reserveFor: 0s", false},
	}},
	{title: "Flink: death to all tasks running", pick: tasksRunning, bars: []engineBar{
		{"flink-quota-descheduler", "quota, descheduler", true}, {"flink-no-quota", "no quota", false}, {"flink-quota-no-help", "quota, no help", false},
	}},
	{title: "Spark: death to new executor bound", pick: replacementBound, bars: []engineBar{
		{"spark-quota-descheduler", "quota, descheduler", true}, {"spark-no-quota", "no quota", false}, {"spark-quota-no-help", "quota, no help", false},
	}},
}

// engineFigures draws each panel from the report that has most of its scenarios, as reports
// may come from different machines. It leaves out the panels whose first scenario has not been measured.
func engineFigures(dir string) ([]figure, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "engines*.json"))
	if err != nil {
		return nil, err
	}
	reports := make([]engineReport, len(paths))
	for i, path := range paths {
		if reports[i], err = loadJSON[engineReport](path); err != nil {
			return nil, err
		}
	}
	var figures []figure
	for _, panel := range enginePanels {
		var best figure
		for _, report := range reports {
			if f := report.figure(panel); len(report.result(panel.bars[0]).Trials) > 0 && len(f.Series) > len(best.Series) {
				best = f
			}
		}
		if len(best.Series) > 0 {
			figures = append(figures, best)
		}
	}
	return figures, nil
}

func (r engineReport) figure(panel enginePanel) figure {
	f := figure{Title: panel.title, Unit: "s"}
	var cutOff float64
	for _, bar := range panel.bars {
		result, s := r.result(bar), series{Name: bar.label, Ours: bar.ours}
		limit := cmp.Or(result.LimitSeconds, r.LimitSeconds)
		for _, trial := range result.Trials {
			s.add(ptr.Deref(panel.pick(trial), limit))
		}
		if slices.Contains(s.Samples, limit) {
			cutOff = max(cutOff, limit)
		}
		if len(s.Samples) > 0 {
			f.Series = append(f.Series, s)
		}
	}
	if cutOff > 0 {
		f.Title += fmt.Sprintf(" (cut off at %gs)", cutOff)
	}
	first, second := r.result(panel.bars[0]), r.result(panel.bars[1])
	if panel.within > 0 && len(first.Trials) > 0 && len(second.Trials) > 0 && first.Finished.Equal(second.Finished) {
		ours, peer := f.Series[0], f.Series[1]
		f.Targets = []target{{Name: ours.Name + " after " + peer.Name, Value: ours.spread().Median - peer.spread().Median, Limit: panel.within}}
	}
	return f
}

// result has no trials if the bar's scenario has not been measured.
func (r engineReport) result(bar engineBar) engineResult {
	for _, result := range r.Results {
		if result.Scenario == bar.scenario {
			return result
		}
	}
	return engineResult{}
}
