package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"lifeboat.dev/lifeboat/test/results"
	"lifeboat.dev/lifeboat/test/stats"
)

// report is the content of engines.json.
type report struct {
	Results []result `json:"results"`
}

// result is one scenario's trials, and their summary.
type result struct {
	Scenario string `json:"scenario"`
	// Finished is when the scenario's run ended, since scenarios can be run apart.
	Finished time.Time `json:"finished"`
	setup
	LimitSeconds      float64 `json:"limitSeconds"`
	Seed              uint64  `json:"seed,omitempty"`
	Recovered         int     `json:"recovered"`
	CountedFailures   int     `json:"countedFailures"`
	BacklogBound      int     `json:"backlogBound,omitempty"`
	Unknown           spread  `json:"unknown,omitzero"`
	Bound             spread  `json:"bound"`
	BoundAfterUnknown spread  `json:"boundAfterUnknown"`
	Running           spread  `json:"running"`

	// These compare medians. They are null unless both scenarios have one from the same run.
	Peer           string        `json:"peer,omitempty"`
	BoundAfterPeer stats.Seconds `json:"boundAfterPeer"`
	RunningRatio   *float64      `json:"runningRatio"`

	Trials  []trial `json:"trials"`
	stuck   bool
	backlog backlog
}

func newReport(setup setup, measured []result) report {
	finished := time.Now().UTC().Truncate(time.Second)
	for i := range measured {
		measured[i].Finished, measured[i].setup = finished, setup
		measured[i].summarize()
	}
	for i := range measured {
		measured[i].compare(measured)
	}
	return report{Results: measured}
}

func (r *result) summarize() {
	for _, t := range r.Trials {
		r.CountedFailures += t.CountedFailures
		r.BacklogBound = max(r.BacklogBound, t.BacklogBound)
		if t.Running.Happened() {
			r.Recovered++
		}
	}
	r.Unknown = spreadOf(r.Trials, func(t trial) stats.Seconds { return t.Unknown })
	r.Bound = spreadOf(r.Trials, func(t trial) stats.Seconds { return t.Bound })
	r.BoundAfterUnknown = spreadOf(r.Trials, func(t trial) stats.Seconds { return t.Bound - t.Unknown })
	r.Running = spreadOf(r.Trials, func(t trial) stats.Seconds { return t.Running })
}

func (r *result) compare(all []result) {
	r.BoundAfterPeer = stats.Never
	i := slices.IndexFunc(all, func(other result) bool { return other.Scenario == r.Peer })
	if i < 0 {
		return
	}
	peer := all[i]
	r.BoundAfterPeer = r.Bound.Median - peer.Bound.Median
	if r.Running.Median.Happened() && peer.Running.Median.Happened() {
		ratio := math.Round(float64(r.Running.Median/peer.Running.Median)*100) / 100
		r.RunningRatio = &ratio
	}
}

// check fails the run for what no busy machine can excuse. Times are reported,
// not judged.
func (r report) check() error {
	var errs []error
	for _, result := range r.Results {
		if !result.stuck && (result.Recovered < len(result.Trials) || result.CountedFailures > 0) {
			errs = append(errs, fmt.Errorf("%s recovered %d times of %d, and its engine counted %d failures",
				result.Scenario, result.Recovered, len(result.Trials), result.CountedFailures))
		}
		for _, t := range result.Trials {
			if t.Running.Happened() && t.Restored < t.Checkpoint {
				errs = append(errs, fmt.Errorf("%s had completed checkpoint %d, and resumed from %d", result.Scenario, t.Checkpoint, t.Restored))
			}
		}
		if result.backlog == keptOut && result.BacklogBound > 0 {
			errs = append(errs, fmt.Errorf("%s lost its room to the backlog", result.Scenario))
		}
		if result.backlog == letIn && result.BacklogBound == 0 {
			errs = append(errs, fmt.Errorf("%s kept its room with no reservation, so the backlog proves nothing", result.Scenario))
		}
	}
	return errors.Join(errs...)
}

func (r report) String() string {
	text := []byte("\nSeconds from the node's death: median (least to most). A dash is \"not within the limit\", or does not apply.\n\n")
	text = append(text, "SCENARIO\tLIMIT\tRECOVERED\tUNKNOWN\tREPLACEMENT BOUND\tAFTER UNKNOWN\tAFTER PEER\tALL TASKS RUN\tTIMES PEER\tCOUNTED FAILURES\tBACKLOG BOUND\n"...)
	for _, result := range r.Results {
		ratio := "-"
		if result.RunningRatio != nil {
			ratio = fmt.Sprintf("%.2f", *result.RunningRatio)
		}
		text = fmt.Appendf(text, "%s\t%g\t%d of %d\t%v\t%v\t%v\t%v\t%v\t%s\t%d\t%d\n",
			result.Scenario, result.LimitSeconds, result.Recovered, len(result.Trials),
			result.Unknown, result.Bound, result.BoundAfterUnknown, result.BoundAfterPeer, result.Running, ratio, result.CountedFailures, result.BacklogBound)
	}
	return stats.Table(text)
}

func (r report) save(o options) error {
	var table bytes.Buffer
	if err := csv.NewWriter(&table).WriteAll(r.rows()); err != nil {
		return err
	}
	return errors.Join(
		results.SaveJSON(o.reportPath(), r),
		os.WriteFile(filepath.Join(o.output, "engines.csv"), table.Bytes(), 0o600),
	)
}

func (r report) rows() [][]string {
	rows := [][]string{{"scenario", "trial", "unknown", "tainted", "first_bound", "bound", "running", "counted_failures", "load", "backlog_bound", "checkpoint", "restored"}}
	for _, result := range r.Results {
		for i, t := range result.Trials {
			rows = append(rows, []string{
				result.Scenario, strconv.Itoa(i + 1), t.Unknown.Field(), t.Tainted.Field(), t.FirstBound.Field(), t.Bound.Field(),
				t.Running.Field(), strconv.Itoa(t.CountedFailures), fmt.Sprint(t.Load), strconv.Itoa(t.BacklogBound),
				strconv.Itoa(t.Checkpoint), strconv.Itoa(t.Restored),
			})
		}
	}
	return rows
}
