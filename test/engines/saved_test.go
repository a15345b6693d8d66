package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func boundAfter(scenario string, bound seconds) result {
	return result{Scenario: scenario, Trials: []trial{{Bound: bound}}}
}

func TestARunReplacesOnlyItsOwnResults(t *testing.T) {
	o, same := options{output: t.TempDir()}, setup{LimitSeconds: 400}
	earlier := newReport(same, []result{boundAfter("flink-no-quota", 50), boundAfter("flink-15s-backlog", 30), boundAfter("spark-no-quota", never)})
	if err := earlier.save(o); err != nil {
		t.Fatal(err)
	}
	latest := newReport(same, []result{boundAfter("flink-15s-backlog", 15)})

	kept, err := loadKept(o.reportPath(), []scenario{{name: "flink-15s-backlog"}}, same)

	if err != nil {
		t.Fatal(err)
	}
	want := []result{earlier.Results[0], latest.Results[0], earlier.Results[2]}
	if diff := cmp.Diff(want, latest.with(kept).Results, cmp.AllowUnexported(result{})); diff != "" {
		t.Errorf("the results differ (-want +got):\n%s", diff)
	}
}

func TestAKeptResultKeepsTheDateOfItsOwnRun(t *testing.T) {
	o := options{output: t.TempDir()}
	const saved = `{"finished": "2002-01-01T00:00:00Z", "results": [
		{"scenario": "flink-no-quota", "finished": "2001-01-01T00:00:00Z"}, {"scenario": "spark-no-quota"}]}`
	if err := os.WriteFile(o.reportPath(), []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}

	kept, err := loadKept(o.reportPath(), nil, setup{})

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

func TestResultsOfAnotherSetupCanBeReplacedButNotKept(t *testing.T) {
	o, other := options{output: t.TempDir()}, setup{Machine: machine{Cores: 64}}
	if err := newReport(setup{}, []result{boundAfter("flink-no-quota", 50)}).save(o); err != nil {
		t.Fatal(err)
	}

	if _, err := loadKept(o.reportPath(), []scenario{{name: "flink-no-quota"}}, other); err != nil {
		t.Errorf("replacing them: %v", err)
	}
	if _, err := loadKept(o.reportPath(), []scenario{{name: "spark-no-quota"}}, other); err == nil || !strings.Contains(err.Error(), "--report") {
		t.Errorf("keeping them gave %v; want advice to name another --report", err)
	}
}
