package main

import (
	"slices"

	"lifeboat.dev/lifeboat/test/results"
)

// loadKept returns the saved results of the scenarios that are not to run again.
func loadKept(path string, chosen []scenario) ([]result, error) {
	saved, err := results.LoadJSON[report](path)
	return slices.DeleteFunc(saved.Results, func(r result) bool { return position(chosen, r) >= 0 || position(scenarios, r) < 0 }), err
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
