package results_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"lifeboat.dev/lifeboat/test/results"
)

func TestASectionReplacesOnlyThatOfItsOwnScenario(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "report.txt")
	old := results.Origin{Commit: "0123456789abcdef", Tree: results.Clean, Machine: results.Machine{CPU: "Xeon", Cores: 2}}
	latest := results.Origin{Commit: "fedcba9876543210", Tree: results.Dirty, Machine: results.Machine{Cores: 4}}

	for _, section := range []results.Section{
		{Scenario: "loss-twice", Origin: old, Text: "1 == 1\n\nPASS\n"},
		{Scenario: "loss", Origin: old, Text: "2\n"},
		{Scenario: "alarms", Origin: old, Text: "3\n"},
		{Scenario: "loss", Origin: latest, Text: "\n4\n"},
	} {
		if err := section.Save(path); err != nil {
			t.Fatal(err)
		}
	}

	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	const want = `== loss-twice: commit 0123456789ab (tree clean), 2 cores of Xeon

1 == 1

PASS

== loss: commit fedcba987654 (tree dirty), 4 cores of an unknown processor

4

== alarms: commit 0123456789ab (tree clean), 2 cores of Xeon

3
`
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("the report differs (-want +got):\n%s", diff)
	}
}

func TestAFileThatIsNoReportIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "README.md")
	write(t, path, "# Lifeboat\n")

	saveErr := results.Section{Scenario: "loss"}.Save(path)
	_, loadErr := results.LoadJSON[[]int](path)

	if got, _ := os.ReadFile(path); saveErr == nil || loadErr == nil || string(got) != "# Lifeboat\n" {
		t.Errorf("saving gave %v and loading %v, and the file has %q; want two errors and no change", saveErr, loadErr, got)
	}
}
