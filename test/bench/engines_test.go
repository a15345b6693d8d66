package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheBacklogIsComparedWithNoBacklogAndItsControlIsCutOffAtItsOwnLimit(t *testing.T) {
	dir := t.TempDir()
	err := writeFile(dir, "engines.json", []byte(`{"limitSeconds": 400, "results": [
		{"scenario": "flink-15s-quota-scheduler", "trials": [{"bound": 15}]},
		{"scenario": "flink-15s-backlog", "trials": [{"bound": 18}]},
		{"scenario": "flink-15s-backlog-unreserved", "limitSeconds": 60, "trials": [{"bound": null}]}]}`))
	if err != nil {
		t.Fatal(err)
	}

	figures, err := engineFigures(dir)

	if err != nil || len(figures) != 2 {
		t.Fatalf("got %d figures and error %v; want the two that have these scenarios", len(figures), err)
	}
	want := figure{
		Title: "Flink, Jobs waiting: death to replacement bound (cut off at 60s)", Unit: "s",
		Series: []series{
			{Name: "backlog", Ours: true, Samples: []float64{18}},
			{Name: "no backlog", Ours: true, Samples: []float64{15}},
			{Name: "backlog, reserveFor: 0s", Samples: []float64{60}},
		},
		Targets: []target{{Name: "backlog after no backlog", Value: 3, Limit: 2}},
	}
	if diff := cmp.Diff(want, figures[1]); diff != "" {
		t.Errorf("the figure differs (-want +got):\n%s", diff)
	}
}

func TestScenariosOfDifferentRunsAreNotJudgedAgainstEachOther(t *testing.T) {
	dir := t.TempDir()
	err := writeFile(dir, "engines.json", []byte(`{"limitSeconds": 400, "results": [
		{"scenario": "flink-15s-quota-scheduler", "finished": "2001-01-01T00:00:00Z", "trials": [{"bound": 15}]},
		{"scenario": "flink-15s-backlog", "finished": "2002-01-01T00:00:00Z", "trials": [{"bound": 15}]}]}`))
	if err != nil {
		t.Fatal(err)
	}

	figures, err := engineFigures(dir)

	if err != nil || len(figures) != 2 || len(figures[1].Targets) > 0 {
		t.Errorf("got %+v and error %v; want two figures with no target", figures, err)
	}
}
