package main

import (
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"lifeboat.dev/lifeboat/test/results"
	"lifeboat.dev/lifeboat/test/stats"
)

func boundAfter(scenario string, bound stats.Seconds) result {
	return result{Scenario: scenario, Trials: []trial{{Bound: bound}}}
}

func TestARunReplacesOnlyItsOwnResults(t *testing.T) {
	o := options{output: t.TempDir()}
	there := setup{Origin: results.Origin{Commit: "old", Tree: results.Clean, Machine: results.Machine{CPU: "EPYC"}}, Versions: versions{Flink: "2.1"}}
	here := setup{Origin: results.Origin{Commit: "new", Tree: results.Dirty, Machine: results.Machine{CPU: "Xeon"}}, Versions: versions{Flink: "2.2"}}
	earlier := newReport(there, []result{boundAfter("flink-no-quota", 50), boundAfter("flink-15s-backlog", 30), boundAfter("spark-no-quota", stats.Never)})
	if err := earlier.save(o); err != nil {
		t.Fatal(err)
	}
	latest := newReport(here, []result{boundAfter("flink-15s-backlog", 15)})

	kept, err := loadKept(o.reportPath(), []scenario{{name: "flink-15s-backlog"}})

	if err != nil {
		t.Fatal(err)
	}
	want := []result{earlier.Results[0], latest.Results[0], earlier.Results[2]}
	if diff := cmp.Diff(want, latest.with(kept).Results, cmp.AllowUnexported(result{})); diff != "" {
		t.Errorf("the results differ (-want +got):\n%s", diff)
	}
	if kept[0].setup != there || latest.Results[0].setup != here {
		t.Errorf("the results name %+v and %+v, want each its own setup", kept[0].setup, latest.Results[0].setup)
	}
}

func TestAKeptResultKeepsTheDateOfItsOwnRun(t *testing.T) {
	o := options{output: t.TempDir()}
	const saved = `{"results": [
		{"scenario": "flink-no-quota", "finished": "2001-01-01T00:00:00Z"}, {"scenario": "spark-no-quota", "finished": "2002-01-01T00:00:00Z"}]}`
	if err := os.WriteFile(o.reportPath(), []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}

	kept, err := loadKept(o.reportPath(), nil)

	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range newReport(setup{}, nil).with(kept).Results {
		got = append(got, r.Finished.Format(time.DateOnly))
	}
	if diff := cmp.Diff([]string{"2001-01-01", "2002-01-01"}, got); diff != "" {
		t.Errorf("the dates differ (-want +got):\n%s", diff)
	}
}
