//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat.dev/lifeboat/internal/times"
)

const (
	// recordPeriod is the recorder's. A container may have run for that long after its last record.
	recordPeriod = 100 * time.Millisecond
	// stoppedAfter is how old a container's last record must be to show that it has stopped.
	stoppedAfter = 3 * time.Second
)

// run is the time for which one container has run.
type run struct {
	node       string
	start, end time.Time
}

// runs are those of a workload that has one replica, by their start.
type runs []run

// readRuns reads the records that a workload's containers have left in a directory.
func readRuns(dir string) (all runs, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		node, start, _ := strings.Cut(entry.Name(), "_")
		nanoseconds, err := strconv.ParseInt(start, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("the record %s: %w", entry.Name(), err)
		}
		all = append(all, run{node: node, start: time.Unix(0, nanoseconds), end: info.ModTime().Add(recordPeriod)})
	}
	slices.SortFunc(all, func(a, b run) int { return a.start.Compare(b.start) })
	return all, nil
}

// overlap returns for how long more than one container ran.
func (all runs) overlap() (total time.Duration) {
	var covered, counted time.Time // Until these times one container ran, and two did.
	for _, r := range all {
		if from, to := times.Max(r.start, counted), times.Min(r.end, covered); to.After(from) {
			total, counted = total+to.Sub(from), to
		}
		covered = times.Max(covered, r.end)
	}
	return total
}

// on and off return the runs on a node, and those on any other.
func (all runs) on(node string) runs {
	return slices.DeleteFunc(slices.Clone(all), func(r run) bool { return r.node != node })
}

func (all runs) off(node string) runs {
	return slices.DeleteFunc(slices.Clone(all), func(r run) bool { return r.node == node })
}

// end returns when the last of the containers was last known to run.
func (all runs) end() (end time.Time) {
	for _, r := range all {
		end = times.Max(end, r.end)
	}
	return end
}

func (all runs) stopped(now time.Time) bool { return now.Sub(all.end()) > stoppedAfter }
