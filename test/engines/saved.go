package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// loadKept returns the saved results of the scenarios that are not to run again.
// It fails if they were measured on another setup, since a report names only one.
func loadKept(path string, chosen []scenario, now setup) ([]result, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var saved report
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	kept := slices.DeleteFunc(saved.Results, func(r result) bool { return position(chosen, r) >= 0 || position(scenarios, r) < 0 })
	if len(kept) > 0 && saved.setup != now {
		return nil, fmt.Errorf("%s has other scenarios' results from %+v, and this run has %+v: remove the file, or name another --report", path, saved.setup, now)
	}
	for i := range kept {
		if kept[i].Finished.IsZero() { // A report of one run may have its date only at the top.
			kept[i].Finished = saved.Finished
		}
	}
	return kept, nil
}

// with adds the results of earlier runs as they are. Each thus keeps its
// comparison with the peer that ran beside it, under the same load.
func (r report) with(kept []result) report {
	r.Results = slices.Concat(r.Results, kept)
	slices.SortFunc(r.Results, func(a, b result) int { return position(scenarios, a) - position(scenarios, b) })
	return r
}

// position returns the index of a result's scenario, or -1.
func position(among []scenario, r result) int {
	return slices.IndexFunc(among, func(s scenario) bool { return s.name == r.Scenario })
}
