package main

import (
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"lifeboat.dev/lifeboat/test/results"
)

func writeReport(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := results.WriteFile(filepath.Join(dir, name), []byte(content)); err != nil {
		t.Fatal(err)
	}
}

func TestTheBacklogIsComparedWithNoBacklogAndItsControlIsCutOffAtItsOwnLimit(t *testing.T) {
	dir := t.TempDir()
	writeReport(t, dir, "engines.json", `{"results": [
		{"scenario": "flink-15s-quota-scheduler", "trials": [{"bound": 15}]},
		{"scenario": "flink-15s-backlog", "trials": [{"bound": 18}]},
		{"scenario": "flink-15s-backlog-unreserved", "limitSeconds": 60, "trials": [{"bound": null}]}]}`)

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
	writeReport(t, dir, "engines.json", `{"results": [
		{"scenario": "flink-15s-quota-scheduler", "finished": "2001-01-01T00:00:00Z", "trials": [{"bound": 15}]},
		{"scenario": "flink-15s-backlog", "finished": "2002-01-01T00:00:00Z", "trials": [{"bound": 15}]}]}`)

	figures, err := engineFigures(dir)

	if err != nil || len(figures) != 2 || len(figures[1].Targets) > 0 {
		t.Errorf("got %+v and error %v; want two figures with no target", figures, err)
	}
}

func TestAReplacementIsComparedWithUnknownInTheSameDeath(t *testing.T) {
	dir := t.TempDir()
	writeReport(t, dir, "engines.json", `{"results": [
		{"scenario": "spark-quota-descheduler", "trials": [{"unknown": 40, "bound": 10}, {"unknown": 50, "bound": 20}, {"unknown": 48, "bound": 6}]},
		{"scenario": "flink-jobmanager-descheduler", "trials": [{"unknown": 40, "bound": 44}, {"unknown": 50, "bound": 51}]}]}`)

	figures, err := engineFigures(dir)

	if err != nil {
		t.Fatal(err)
	}
	var got []target
	for _, f := range figures {
		got = append(got, f.Targets...)
	}
	want := []target{
		{Name: "quota, descheduler over node Unknown", Value: 0.25, Limit: 0.5},
		{Name: "quota, descheduler after node Unknown, slowest trial", Value: 4, Limit: 3},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the targets differ (-want +got):\n%s", diff)
	}
}

func TestAPanelHasTheLatestResultsOfOneProcessor(t *testing.T) {
	dir := t.TempDir()
	writeReport(t, dir, "engines-again.json", `{"results": [
		{"scenario": "flink-quota-descheduler", "finished": "2002-01-01T00:00:00Z", "machine": {"cpu": "new"}, "trials": [{"running": 20}]}]}`)
	writeReport(t, dir, "engines.json", `{"results": [
		{"scenario": "flink-quota-descheduler", "finished": "2001-01-01T00:00:00Z", "machine": {"cpu": "old"}, "trials": [{"running": 30}]},
		{"scenario": "flink-no-quota", "finished": "2001-01-01T00:00:00Z", "machine": {"cpu": "old"}, "trials": [{"running": 60}]},
		{"scenario": "flink-quota-no-help", "finished": "2000-01-01T00:00:00Z", "machine": {"cpu": "new"}, "trials": [{"running": 300}]}]}`)

	figures, err := engineFigures(dir)

	if err != nil {
		t.Fatal(err)
	}
	want := []figure{{Title: "Flink: death to all tasks running", Unit: "s", Series: []series{
		{Name: "quota, descheduler", Ours: true, Samples: []float64{20}},
		{Name: "quota, no help", Samples: []float64{300}},
	}}}
	if diff := cmp.Diff(want, figures); diff != "" {
		t.Errorf("the figures differ (-want +got):\n%s", diff)
	}
}
